package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
)

var _ = It("a background job in an isolated task builds something that the agent then uses", func() {
	s := cluster.Space(harness.BuilderModel())
	s.ApplyWorkflow(harness.Builder)
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	Expect(s.Task("wf-check").Status.Output).To(Equal(harness.BuilderResult))
	Expect(harness.List(s, &corev1.PersistentVolumeClaimList{}).Items).To(BeEmpty())
})
