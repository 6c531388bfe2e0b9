package pods_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/pods"
)

var _ = Describe("A job beside its agent", func() {
	type amounts = map[string]v1alpha1.Text
	node := &corev1.Node{Name: "small"}
	node.Status.Allocatable = corev1.ResourceList{
		"cpu": resource.MustParse("4"), "memory": resource.MustParse("8Gi"), "example.com/gpu": resource.MustParse("2"),
	}
	fit := func(resources v1alpha1.Resources) (corev1.ResourceRequirements, error) {
		template, err := pods.Config{}.Job(pods.Options{Settings: v1alpha1.PodSettings{Resources: resources}})
		Expect(err).NotTo(HaveOccurred())
		err = pods.FitBesideAgent(&template.Spec, node)
		return template.Spec.Containers[0].Resources, err
	}

	It("keeps the requests that fit twice, and all its limits", func() {
		fitted, err := fit(v1alpha1.Resources{Requests: amounts{"cpu": "1"},
			Limits: amounts{"memory": "6Gi", "example.com/gpu": "1"}})
		Expect(err).NotTo(HaveOccurred())
		Expect(fitted.Requests.Cpu().String()).To(Equal("1"))
		Expect(fitted.Requests.Memory().String()).To(Equal("64Mi"))
		Expect(fitted.Limits.Memory().String()).To(Equal("6Gi"))
	})

	It("is refused for devices that the node does not have twice", func() {
		_, err := fit(v1alpha1.Resources{Limits: amounts{"example.com/gpu": "2"}})
		Expect(err).To(MatchError(ContainSubstring("needs 2 of example.com/gpu beside its agent")))
	})
})

var _ = DescribeTable("A Pod that cannot be scheduled is held back by its volume", func(message string, held bool) {
	pod := &corev1.Pod{}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: "False", Message: message}}
	Expect(pods.HeldBackByVolume(pod)).To(Equal(held))
},
	Entry("if another node would do", "1 Insufficient cpu, 2 node(s) didn't match PersistentVolume's node affinity", true),
	Entry("in an older scheduler's words", "1 Insufficient cpu, 2 node(s) had volume node affinity conflict", true),
	Entry("but not if no node matches", "3 node(s) didn't match Pod's node affinity/selector", false),
	Entry("and not in a full cluster", "3 Insufficient memory", false))
