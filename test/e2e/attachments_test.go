package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var _ = It("An image and long output outlast the Pod of an agent that has no workspace", func() {
	gate := scripted.NewGate()
	paused := scripted.Reply{Searches: []scripted.Search{{Query: "camera", Open: true}}, Stop: scripted.PauseTurn}
	s := cluster.Space(harness.CameraModel(paused.Behind(gate)))
	s.ApplyWorkflow(s.CameraWorkflow())
	Eventually(gate.Reached).Should(Equal(1))
	first := s.Owner("wf-look")
	s.DeletePod(first)
	Eventually(s.Owner).WithArguments("wf-look").ShouldNot(Equal(first))
	gate.Open()
	Expect(s.AwaitWorkflow("wf", v1alpha1.Completed).Status.Workspace).To(BeEmpty())
	s.ExpectCameraSeen()
	Expect(s.Model.Count()).To(Equal(4))
})
