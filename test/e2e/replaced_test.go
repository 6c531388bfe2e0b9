package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("kubectl belay run, when its object changes", func() {
	var p plugin
	var gate *scripted.Gate
	review := func(pr string) string {
		return manifest("AgentWorkflow", "wf",
			`inputs: {pr: "`+pr+`"}, agents: [{name: a}], tasks: [{name: review, description: Review.}]`)
	}
	BeforeEach(func() {
		gate = scripted.NewGate()
		p = plugin{cluster.Space(scripted.Route(
			scripted.When("\n7\n", scripted.Say("Of 7.").Behind(gate)),
			scripted.When("\n8\n", scripted.Say("Of 8."))))}
	})

	It("fails once a later run has replaced its spec", func() {
		first := p.start(review("7"), "run", "-f", "-")
		p.AwaitTask("wf-review", v1alpha1.Running)
		second := p.start(review("8"), "run", "-f", "-")
		Eventually(second).Should(gexec.Exit(0))
		Expect(second.Out).To(gbytes.Say("Of 8."))
		Eventually(first).Should(gexec.Exit())
		Expect(first.Out.Contents()).To(BeEmpty())
		Expect(first.ExitCode()).To(Equal(1))
		Expect(first.Err).To(gbytes.Say("the spec of agentworkflow/wf was replaced"))
	})

	It("fails for an object that was deleted and made again while it waited for another", func() {
		run := p.start(manifest("AgentTask", "gate", "description: Go., human: true")+review("7"), "run", "-f", "-")
		p.AwaitTask("wf-review", v1alpha1.Running)
		Expect(kubectl(p.Space, "delete", "agentworkflow", "wf")).Error().To(Succeed())
		p.Apply(review("8"))
		p.AwaitWorkflow("wf", v1alpha1.Completed)
		p.prints("approve", "gate")
		Eventually(run).Should(gexec.Exit())
		Expect(run.Out).NotTo(gbytes.Say("Of 8."))
		Expect(run.ExitCode()).To(Equal(1))
		Expect(run.Err).To(gbytes.Say("agentworkflow/wf was deleted"))
	})

	It("follows on when the work is only steered", func() {
		run := p.start(review("7"), "run", "-f", "-")
		p.AwaitTask("wf-review", v1alpha1.Running)
		p.Patch(p.Workflow("wf"), "spec: {suspend: true, budget: {tokens: 100000}, timeout: 1h}")
		Eventually(run.Err).Should(gbytes.Say("Suspended"))
		p.prints("resume", "wf")
		gate.Open()
		Eventually(run).Should(gexec.Exit(0))
		Expect(run.Out).To(gbytes.Say("Of 7."))
	})

	It("does not take a job's output for that of other settings", func() {
		job := func(value string) string {
			return manifest("BackgroundJob", "job", "command: echo $V, env: [{name: V, value: "+value+"}]")
		}
		for range 2 {
			Eventually(p.start(job("old"), "run", "-f", "-")).Should(And(gexec.Exit(0), gbytes.Say("old")))
		}
		run := p.start(job("new"), "run", "-f", "-")
		Eventually(run).Should(gexec.Exit())
		Expect(run.Out.Contents()).To(BeEmpty())
		Expect(run.Err).To(gbytes.Say("has started with another spec"))
	})
})
