package integration

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

var _ = DescribeTable("A Write over a file that changed during the task's own command", func(other, result string) {
	gate := scripted.NewGate()
	s := local.Space(scripted.Route(
		scripted.Case{Match: []string{"Write."}, Script: scripted.Turns(
			scripted.Use("Bash", scripted.Args{"command": "echo made >f"}).Behind(gate),
			scripted.Use("Write", scripted.Args{"file_path": "f", "content": "written"}),
			scripted.Say("Done."))},
		scripted.When("Other.", scripted.Say("Done.").Behind(gate)),
		scripted.When("Start.", scripted.Say("Done."))))
	s.ApplyWorkflow(`
agents: [{name: coder, tools: [Bash, Write]}]
tasks:
- {name: start, description: Start.}
- {name: a, description: Write., blockedBy: [start]}
- {name: b, description: Other., blockedBy: [` + other + `]}`)
	Eventually(s.Requests).WithArguments("Write.").ShouldNot(BeEmpty())
	if other == "start" {
		Eventually(gate.Reached).Should(Equal(2))
	}
	gate.Open()
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	Expect(s.Requests("Write.")[2].Result()).To(ContainSubstring(result))
},
	Entry("goes through if tasks run one after another", "a", "Wrote 7 bytes"),
	Entry("is refused if another task ran meanwhile", "start", "not seen"),
)
