package integration

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("What a failing command printed", func() {
	const printBoth = `echo FAIL Test$((6*7)); echo warning $((7*8)) >&2; `
	both := And(ContainSubstring("Standard output:\nFAIL Test42"), ContainSubstring("Standard error:\nwarning 56"))
	workflow := func(script, settings, event string) string {
		return `
agents: [{name: model}, {name: tester, ` + program(script) + `}]
tasks:
- {name: test, agent: tester, description: Test., ` + settings + `}
- {name: mend, agent: model, description: Mend., onDemand: true}
transitions: [{from: test, event: ` + event + `, to: mend}]`
	}

	DescribeTable("reaches the model that the failure leads to", func(ending, settings, event, cause string) {
		s := local.Space(done)
		s.ApplyWorkflow(workflow(printBoth+ending, settings, event))
		s.AwaitTask("wf-mend", v1alpha1.Completed)
		Expect(s.Requests("Mend.")[0].Prompt()).To(And(ContainSubstring(cause), both))
	},
		Entry("after an exit code", "exit 1", "", "failed", "CommandFailed"),
		Entry("after the last retry", "exit 1", "retries: 1, retryBackoff: 10ms", "failed", "RetryLimitExceeded"),
		Entry("after a timeout", "sleep 600", "timeout: 4s", "timeout", "Timeout"),
		Entry("when it does not fit the schema", "", "outputSchema: {type: object}", "failed", "InvalidOutput"),
		Entry("when it has no outcome", "", "outcomes: [good]", "failed", "InvalidOutcome"),
	)

	It("is shortened in the middle of each stream, and TaskOutput reads what is left out", func() {
		read := scripted.Use("TaskOutput", scripted.Args{"task_id": "test", "offset": 40000})
		s := local.Space(scripted.Turns(read, scripted.Say("Done.")))
		s.ApplyWorkflow(workflow(`seq 400000; seq 500000 600000 >&2; exit 1`, "", "failed"))
		s.AwaitTask("wf-mend", v1alpha1.Completed)
		last := s.Requests("Mend.")[1]
		Expect(last.Prompt()).To(MatchRegexp(
			`(?s)output:\n1\n.*left out.*\n400000\n\nStandard error:\n500000\n.*left out.*\n600000\n.*TaskOutput`))
		Expect(last.Prompt()).NotTo(ContainSubstring("\n10000\n"))
		Expect(last.Result()).To(ContainSubstring("\n10000\n"))
	})

	It("reaches the agent that created the task", func() {
		s := local.Space(scripted.Turns(
			scripted.Use("TaskCreate", scripted.Args{"subject": "Test.", "agent": "tester"}),
			scripted.Use("TaskOutput", scripted.Args{"task_id": "1"}),
			scripted.Say("Done.")))
		s.ApplyWorkflow(`
agents: [{name: lead, tools: [TaskCreate], delegatesTo: [tester]}, {name: tester, ` + program(printBoth+"exit 1") + `}]
tasks: [{name: lead, agent: lead, description: Lead.}]`)
		s.AwaitWorkflow("wf", v1alpha1.Failed)
		Expect(s.Requests("Lead.")[2].Result()).To(both)
	})
})

var _ = It("A command that exits with 0 and prints nothing completes, and what follows it runs", func() {
	s := local.Space(done)
	s.ApplyWorkflow(`
agents: [{name: model}, {name: silent, command: ["true"]}]
tasks:
- {name: check, agent: silent, description: Check.}
- {name: next, agent: model, description: Next., blockedBy: [check]}`)
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	Expect(s.Task("wf-check").Status.Output).To(BeEmpty())
})
