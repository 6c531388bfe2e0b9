package harness

import (
	"context"
	"path/filepath"
	"runtime"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Root returns a path in the checkout.
func Root(path string) string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(here, "../../..", path)
}

// Signal sends a signal to all the processes of a Pod's first container on the real cluster, from
// outside, so that Kubernetes learns of it only as it would of a crash.
func (c *Cluster) Signal(namespace, name, signal string) {
	GinkgoHelper()
	var pod corev1.Pod
	Eventually(func(g Gomega) {
		g.Expect(c.Client.Get(context.Background(), client.ObjectKey{Namespace: namespace, Name: name}, &pod)).To(Succeed())
		g.Expect(pod.Status.ContainerStatuses).To(HaveExactElements(HaveField("State.Running", Not(BeNil()))))
	}).Should(Succeed())
	Hack("signal", signal, pod.Status.ContainerStatuses[0].ContainerID)
}

// Managers returns the manager Pods of the real cluster.
func (c *Cluster) Managers() []corev1.Pod {
	GinkgoHelper()
	var list corev1.PodList
	Expect(c.Client.List(context.Background(), &list, client.InNamespace("belay-system"),
		client.MatchingLabels{"app.kubernetes.io/component": "manager"})).To(Succeed())
	return list.Items
}
