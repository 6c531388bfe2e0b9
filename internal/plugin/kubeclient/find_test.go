package kubeclient_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
)

var _ = Describe("A reference", func() {
	BeforeEach(func() {
		root := workflow("")
		addRound(root, "a", "1", "phase: Completed")
		addRound(root, "a", "2", "phase: Completed, superseded: true")
		apply(v1alpha1.KindJob, "wf", "command: date")
	})

	DescribeTable("finds", func(ref string, kinds kubeclient.Kinds, name string) {
		Expect(must(c.Find(ctx, ref, kinds)).GetName()).To(Equal(name))
	},
		Entry("the one kind that has the name", "wf", kubeclient.WorkflowsOrTasks, "wf"),
		Entry("a kind as kubectl spells it", "AgentTasks.belay.dev/wf-a2", kubeclient.AllKinds, "wf-a2"),
		Entry("the round that stands, which need not be the last", "wf/a", kubeclient.Tasks, "wf-a1"),
	)

	DescribeTable("is refused with what to write instead", func(ref string, kinds kubeclient.Kinds, advice string) {
		Expect(c.Find(ctx, ref, kinds)).Error().To(MatchError(ContainSubstring(advice)))
	},
		Entry("if it fits two objects", "wf", kubeclient.AllKinds, "write agentworkflow/wf or backgroundjob/wf"),
		Entry("if a task is wanted", "wf", kubeclient.Tasks, "as in wf/TASK"),
		Entry("if the kind does not fit", "backgroundjob/wf", kubeclient.Tasks, "is not an AgentTask"),
		Entry("if the task is misspelt", "wf/x", kubeclient.Tasks, "its tasks are a, b"),
		Entry("if the task has no round", "wf/b", kubeclient.Tasks, "has no AgentTask yet"),
	)
})
