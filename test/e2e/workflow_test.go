package e2e

import (
	"context"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

func finish(outcome, output string) scripted.Reply {
	return scripted.Use("Finish", scripted.Args{"outcome": outcome, "output": output})
}

func write(path, content string) scripted.Reply {
	return scripted.Use("Write", scripted.Args{"file_path": path, "content": content})
}

var _ = Describe("A workflow", func() {
	It("runs a diamond's middle in parallel and in order, on one volume", func() {
		middle := scripted.NewGate()
		s := cluster.Space(scripted.Route(
			scripted.When("Do top.", bash("echo top > log"), scripted.Say("top is ready")),
			scripted.When("Do left.", bash("echo side >> log").Behind(middle), scripted.Say("left is ready")),
			scripted.When("Do right.", bash("echo side >> log").Behind(middle), scripted.Say("right is ready")),
			scripted.Case{Script: echo("cat log")}))
		s.ApplyWorkflow(`
agents: [{name: worker, tools: [Bash]}]
tasks:
- {name: top, description: Do top.}
- {name: left, description: Do left., blockedBy: [top]}
- {name: right, description: Do right., blockedBy: [top]}
- {name: bottom, description: Do bottom., blockedBy: [left, right]}`)

		Eventually(middle.Reached).Should(Equal(2))
		Eventually(table(s, "agenttasks")).Should(And(
			MatchRegexp(`NAME +PHASE +SUPERSEDED +BLOCKED BY +OUTCOME +ATTEMPT +TOKENS +AGE +SUBJECT +MESSAGE`),
			MatchRegexp(`wf-top +Completed +1 +\d+ `), MatchRegexp(`wf-left +Running`), MatchRegexp(`wf-right +Running`),
			MatchRegexp(`wf-bottom +Blocked +wf-left,wf-right .*waiting for its blockers`)))
		Expect(s.Requests("Do bottom.")).To(BeEmpty())
		middle.Open()

		_, err := kubectl(s, "wait", "agentworkflow/wf", "--for=condition=Ready", "--timeout=90s")
		Expect(err).NotTo(HaveOccurred())
		Expect(s.Task("wf-bottom").Status.Output).To(HavePrefix("top\nside\nside"))
		Expect(s.Requests("Do bottom.")[0].Prompt()).To(And(ContainSubstring("left is ready"), ContainSubstring("right is ready")))
		Eventually(s.Reasons("wf")).Should(Equal([]string{"Running", "Completed"}))
		Expect(s.Reasons("wf-bottom")()).To(Equal([]string{"Blocked", "Running", "Completed"}))
		Eventually(s.Pods).Should(BeEmpty())
	})

	It("sends the sample's report back to its writer with the review", func() {
		s := cluster.Space(scripted.Route(
			scripted.When("Collect material", write("notes.md", "sources"), scripted.Say("Notes are in notes.md.")),
			scripted.Case{Match: []string{"Write the report.", "Add a summary."}, Script: scripted.Turns(write("report.md", "long"), scripted.Say("Second draft."))},
			scripted.When("Write the report.", write("report.md", "short"), scripted.Say("First draft.")),
			scripted.When("Second draft.", finish("approved", "Good.")),
			scripted.When("First draft.", finish("needs-fix", "Add a summary."))))
		sample, err := os.ReadFile(harness.Root("config/samples/report.yaml"))
		Expect(err).NotTo(HaveOccurred())
		s.Apply(string(sample))

		Expect(s.AwaitWorkflow("report", v1alpha1.Completed).Status.Usage.Calls).To(BeEquivalentTo(8))
		Expect(s.Phases()).To(HaveLen(5))
		Expect(s.Task("report-review").Status).To(And(HaveField("Outcome", "needs-fix"), HaveField("Superseded", true)))
		Expect(s.Task("report-review-r2").Status.Outcome).To(Equal("approved"))
		Expect(s.Requests("Add a summary.")[0].Prompt()).To(And(ContainSubstring("multi-agent orchestration"),
			ContainSubstring("Notes are in notes.md."), ContainSubstring("First draft.")))
	})

	It("has a task that is applied before its blocker wait for it", func() {
		s := cluster.Space(scripted.Route(scripted.When("Summarise.", scripted.Say("Short.")), scripted.When("Investigate.", scripted.Say("Findings."))))
		s.Apply(`{kind: AgentTask, metadata: {name: summarise}, spec: {description: Summarise., blockedBy: [investigate], agent: {}}}`)
		Eventually(table(s, "agenttasks")).Should(MatchRegexp(`summarise +Blocked +investigate .*does not exist yet`))
		Expect(s.Pods()).To(BeEmpty())

		s.Apply(`{kind: AgentTask, metadata: {name: investigate}, spec: {description: Investigate., agent: {}}}`)
		s.AwaitTask("summarise", v1alpha1.Completed)
		Expect(s.Requests("Summarise.")).To(HaveExactElements(HaveField("Prompt()", ContainSubstring("Findings."))))
		Expect(harness.List(s, &corev1.PersistentVolumeClaimList{}).Items).To(BeEmpty())
	})

	It("takes its Pods, volume and journal with it when it is deleted", func(ctx context.Context) {
		s := cluster.Space(scripted.Turns(bash("sleep 600")))
		s.ApplyWorkflow(`
agents: [{name: worker, tools: [Bash]}]
tasks: [{name: a, description: Sleep.}]`)
		Eventually(s.Model.Count).Should(Equal(1))
		workflow := s.AwaitWorkflow("wf", v1alpha1.Running)
		Expect(s.History(workflow.UID)).NotTo(BeEmpty())

		Expect(s.Client.Delete(ctx, workflow)).To(Succeed())
		Eventually(func(g Gomega) {
			g.Expect(s.Pods()).To(BeEmpty())
			g.Expect(s.Phases()).To(BeEmpty())
			g.Expect(harness.List(s, &corev1.PersistentVolumeClaimList{}).Items).To(BeEmpty())
		}).Should(Succeed())
		_, err := s.History(workflow.UID)
		Expect(err).To(MatchError(ContainSubstring("could not find the requested resource")))
	})
})
