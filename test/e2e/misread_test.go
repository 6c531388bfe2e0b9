package e2e

import (
	"os/exec"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("Text that YAML changes", func() {
	var p plugin
	send := func(document string, verb ...string) (string, error) {
		cmd := exec.Command("kubectl", append(verb, "--namespace", p.Name, "-f", "-")...)
		cmd.Stdin = strings.NewReader(document)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	flow := func(name, inputs, description string) string {
		return manifest("AgentWorkflow", name,
			"inputs: {"+inputs+"}, agents: [{name: a}], tasks: [{name: a, description: "+description+"}]")
	}
	refusal := func(name string) string {
		GinkgoHelper()
		status := p.AwaitWorkflow(name, v1alpha1.Failed).Status
		Expect(status.Reason).To(Equal("InvalidSpec"))
		return status.Message
	}
	BeforeEach(func() { p = plugin{cluster.Space(scripted.Always(scripted.Say("Done.")))} })

	It("is refused as a bare fraction, however kubectl sends it, and kept once it is quoted", func() {
		for name, verb := range map[string]string{"a": "apply", "b": "apply --server-side", "c": "create"} {
			Expect(send(flow(name, "release: 1.20", "Go."), strings.Fields(verb)...)).Error().To(Succeed())
			Expect(refusal(name)).To(MatchRegexp(`spec.inputs.release .*quote it`))
		}
		job := manifest("BackgroundJob", "job", "command: echo $V, env: [{name: V, value: 3.10}]")
		task := manifest("AgentTask", "task", "description: Go., agent: {env: [{name: V, value: [3.10]}]}")
		Expect(send(job+task, "apply")).Error().To(Succeed())
		Expect(p.AwaitTask("task", v1alpha1.Failed).Status.Message).To(HaveSuffix("quote it"))
		Eventually(func() string { return harness.Get(p.Space, "job", &v1alpha1.BackgroundJob{}).Status.Message }).
			Should(HaveSuffix("quote it"))
		Expect(p.Model.Count()).To(BeZero())

		Expect(send(flow("a", `release: "1.20"`, "Go."), "apply")).Error().To(Succeed())
		p.AwaitWorkflow("a", v1alpha1.Completed)
		Expect(p.Requests("\n1.20\n")).To(HaveLen(1))
	})

	It("is refused after a comma in braces, also in an edit", func() {
		const prose = "Read the file, then fix it"
		Expect(send(flow("a", "", prose), "apply")).Error().To(Succeed())
		Expect(refusal("a")).To(And(ContainSubstring(`"then fix it"`), ContainSubstring("comma")))
		for _, verb := range []string{"apply --server-side", "create"} {
			out, err := send(flow("b", "", prose), strings.Fields(verb)...)
			Expect(err).To(HaveOccurred())
			Expect(out).To(ContainSubstring("then fix it"))
		}
		Expect(send(flow("c", "topic: Ropes, knots", "Go."), "apply", "--server-side")).Error().To(Succeed())
		Expect(refusal("c")).To(And(ContainSubstring(`"knots"`), ContainSubstring("comma")))
		Expect(p.Model.Count()).To(BeZero())
		Expect(send(flow("c", "topic: Ropes", "Go."), "apply", "--server-side")).Error().To(Succeed())
		p.AwaitWorkflow("c", v1alpha1.Completed)

		Expect(send(flow("a", "", "Read the file"), "apply")).Error().To(Succeed())
		p.AwaitWorkflow("a", v1alpha1.Completed)
		Expect(send(flow("a", "", prose), "apply")).Error().To(Succeed())
		Expect(refusal("a")).To(ContainSubstring("comma"))

		By("until the plugin applies the mended file")
		Eventually(p.start(flow("a", "", `"`+prose+`"`), "run", "-f", "-")).Should(gexec.Exit(0))
		Expect(p.Requests(prose)).To(HaveLen(1))
	})

	It("is refused by the plugin, which keeps a fraction that loses nothing", func() {
		run := p.start(flow("a", "country: NO", "Go."), "run", "-f", "-")
		Eventually(run).Should(gexec.Exit(1))
		Expect(run.Err).To(gbytes.Say("reads NO as the boolean false; quote it"))
		Expect(p.Workflow("a").UID).To(BeEmpty())

		Eventually(p.start(flow("a", "ratio: 0.5, steps: [1, 2.5]", "Go."), "run", "-f", "-")).Should(gexec.Exit(0))
		Expect(p.Requests("\n0.5\n")).To(HaveLen(1))
		Expect(p.Requests("\n[1,2.5]\n")).To(HaveLen(1))
	})
})
