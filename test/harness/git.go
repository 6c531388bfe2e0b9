package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/test/gitserver"
)

// AddGitSecret makes the Secret "git", with the login of the tests' Git servers.
func (s *Space) AddGitSecret() {
	GinkgoHelper()
	s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: git}, stringData: {username: %s, password: %s}}`,
		gitserver.User, gitserver.Password))
}

// mountGitSecret returns a folder with the keys of a Pod's Git Secret. It does not exist for a Pod that has none.
func (k *Kubelet) mountGitSecret(ctx context.Context, pod *corev1.Pod) (dir string, err error) {
	dir = filepath.Join(k.dir, pod.Namespace, "secrets", string(pod.UID))
	for _, volume := range pod.Spec.Volumes {
		if volume.Name != "git" {
			continue
		}
		var secret corev1.Secret
		key := client.ObjectKey{Namespace: pod.Namespace, Name: volume.Secret.SecretName}
		if err := k.cluster.Client.Get(ctx, key, &secret); err != nil {
			return "", err
		}
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return "", err
		}
		for name, value := range secret.Data {
			if err := os.WriteFile(filepath.Join(dir, name), value, 0o600); err != nil {
				return "", err
			}
		}
	}
	return dir, nil
}
