package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("A failed workflow", func() {
	var p plugin
	BeforeEach(func() { p = plugin{cluster.Space(scripted.Always(scripted.Say("Done.")))} })

	It("of commands with no descriptions shows its output as far as it came", func() {
		p.ApplyWorkflow(`
workspace: {retention: 7d}
agents:
- {name: builder, command: [echo, built]}
- {name: tester, command: [sh, -c, "echo FAIL TestSum; exit 1"]}
tasks:
- {name: build, agent: builder}
- {name: test, agent: tester, blockedBy: [build]}`)
		p.AwaitWorkflow("wf", v1alpha1.Failed)
		output := p.start("", "output", "wf")
		Eventually(output).Should(gexec.Exit(1))
		Expect(output.Out).To(gbytes.Say(`(?s)==> wf-build <==\nbuilt\n==> wf-test <==\nFailed .*FAIL TestSum`))
		Expect(output.Err).To(gbytes.Say("agentworkflow/wf did not succeed: it is Failed"))
	})

	It("that was invalid from the start refuses a retry with the cause", func() {
		p.ApplyWorkflow("tasks: [{name: a, description: Go., human: true, blockedBy: [typo]}]")
		p.AwaitWorkflow("wf", v1alpha1.Failed)
		Expect(p.refuses("retry", "wf")).To(MatchRegexp(`refused the retry: .*blocked by "typo"`))
	})
})
