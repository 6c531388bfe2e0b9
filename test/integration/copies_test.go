package integration

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
)

var _ = It("A background job in an isolated task works on a copy, as its tool's description says", func() {
	s := local.Space(harness.BuilderModel())
	local.RunJobs(s)
	s.ApplyWorkflow(harness.Builder)
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	Expect(s.Task("wf-check").Status.Output).To(Equal(harness.BuilderResult))
	Expect(string(s.Model.Calls()[0].Body)).To(ContainSubstring("on a copy of the workspace"))
})

var _ = It("A Pod's next isolated task keeps the files that are the same, and nothing else of the last", func() {
	s := local.Space(done)
	s.ApplyWorkflow(`
workspace: {isolated: true, exclude: [cache]}
agents:
- name: a
  command:
  - sh
  - -ec
  - |
    case $BELAY_TASK in
    first) echo same >kept; ls -i kept >inode; mkdir cache;;
    failing) rm inode; touch left-over; exit 1;;
    last) ls -i kept | cmp - inode; ls;;
    esac
tasks: [{name: first}, {name: failing, blockedBy: [first]}, {name: last, onDemand: true}]
transitions: [{from: failing, event: failed, to: last}]`)
	Expect(s.AwaitTask("wf-last", v1alpha1.Completed).Status.Output).To(Equal("inode\nkept"))
})
