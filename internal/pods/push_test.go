package pods_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/pods"
)

var _ = It("The Pod that pushes has the Git Secret and an agent's variables, and not its image", func() {
	settings := v1alpha1.PodSettings{Image: "theirs", Env: []v1alpha1.EnvVar{{Name: "HTTPS_PROXY", Value: "proxy"}}}
	git := &v1alpha1.GitSource{SecretRef: &corev1.LocalObjectReference{Name: "login"}}
	template, err := pods.Config{RunnerImage: "ours"}.Runner(pods.Options{Settings: settings, PushTo: git})
	Expect(err).NotTo(HaveOccurred())
	Expect(template.Spec.InitContainers).To(BeEmpty())
	Expect(template.Spec.Containers).To(HaveExactElements(And(HaveField("Image", "ours"),
		HaveField("Command", ConsistOf(pods.PushProgram)), HaveField("Env", ContainElement(HaveField("Value", "proxy"))))))
	Expect(template.Spec.Volumes).To(
		ContainElement(HaveField("Secret", Equal(&corev1.SecretVolumeSource{SecretName: "login"}))))
})
