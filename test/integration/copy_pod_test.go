package integration

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/streaming/pkg/httpstream/wsstream"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/agent-runner/workspace"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

// routeCopyPods stands in for the kubelet of the Pods that "cp" starts, since envtest has none to exec into.
func routeCopyPods(routes *http.ServeMux, apiServer http.Handler) {
	const pod = "GET /api/v1/namespaces/{namespace}/pods/{name}"
	routes.HandleFunc(pod, func(w http.ResponseWriter, r *http.Request) {
		defer GinkgoRecover()
		if strings.HasPrefix(r.PathValue("name"), "belay-cp-") {
			startCopyPod(r.Context(), podOf(r))
		}
		apiServer.ServeHTTP(w, r)
	})
	routes.HandleFunc(pod+"/exec", execPack)
}

func podOf(r *http.Request) *corev1.Pod {
	pod := &corev1.Pod{}
	key := client.ObjectKey{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
	Expect(local.Client.Get(r.Context(), key, pod)).To(Succeed())
	return pod
}

func startCopyPod(ctx context.Context, pod *corev1.Pod) {
	unchanged := client.MergeFrom(pod.DeepCopy())
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: pods.Container, State: running}}
	Expect(local.Client.Status().Patch(ctx, pod, unchanged)).To(Succeed())
}

// execPack runs the runner's command "pack" on the folder that stands for the Pod's claim.
func execPack(w http.ResponseWriter, r *http.Request) {
	defer GinkgoRecover()
	pod := podOf(r)
	var dir string
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			dir = local.Kubelet.Workspace(pod.Namespace, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	command := r.URL.Query()["command"]
	Expect(command).To(HaveExactElements(pods.Program, "pack", HavePrefix(protocol.WorkspaceDir)))
	path := dir + strings.TrimPrefix(command[2], protocol.WorkspaceDir)

	channels := []wsstream.ChannelType{
		wsstream.IgnoreChannel, wsstream.WriteChannel, wsstream.WriteChannel, wsstream.WriteChannel,
	}
	connection := wsstream.NewConn(map[string]wsstream.ChannelProtocolConfig{
		remotecommand.StreamProtocolV5Name: {Binary: true, Channels: channels},
	})
	_, streams, err := connection.Open(w, r)
	Expect(err).NotTo(HaveOccurred())
	defer func() { _ = connection.Close() }()

	status := metav1.Status{Status: metav1.StatusSuccess}
	if err := workspace.Pack(streams[remotecommand.StreamStdOut], dir, path); err != nil {
		status = metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
	}
	_ = json.NewEncoder(streams[remotecommand.StreamErr]).Encode(status) // The plugin may have hung up.
}
