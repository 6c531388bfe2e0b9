package e2e

import (
	"os/exec"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/statelog"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("Changing a workflow's course", func() {
	It("adds a supplement for an incomplete result, and never deploys what was rejected", func() {
		s := cluster.Space(scripted.Route(scripted.When("Check.", finish("incomplete", "No prices.")), scripted.When("Supply.", scripted.Say("Prices."))))
		s.ApplyWorkflow(`
agents: [{name: a}]
tasks:
- {name: check, description: Check., outcomes: [complete, incomplete]}
- {name: supplement, description: Supply., onDemand: true}
- {name: approve, description: "Ship it?", human: true, blockedBy: [check, supplement]}
- {name: deploy, description: Deploy., blockedBy: [approve]}
transitions: [{from: check, event: incomplete, to: supplement}]`)
		Eventually(table(s, "agentworkflows")).Should(MatchRegexp(`wf +WaitingInput .*wf-approve: Ship it\?`))
		Expect(s.Requests("Supply.")[0].Prompt()).To(ContainSubstring("No prices."))
		Eventually(s.Pods).Should(BeEmpty())

		s.Patch(s.Task("wf-approve"), `spec: {answer: {outcome: rejected, text: Not today.}}`)
		Expect(s.AwaitWorkflow("wf", v1alpha1.Failed).Status.Message).To(ContainSubstring(`"approve" ended with "rejected"`))
		Expect(s.Task("wf-deploy").Status.Phase).To(Equal(v1alpha1.Skipped))
		Expect(s.Model.Count()).To(Equal(2))
	})

	It("reruns only the task whose prompt is edited", func() {
		s := cluster.Space(scripted.Turns(scripted.Say("Done.")))
		const spec = "agents: [{name: a}]\ntasks: [{name: first, description: First.}, {name: last, description: Last., blockedBy: [first]}]"
		s.ApplyWorkflow(spec)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		s.ApplyWorkflow(strings.Replace(spec, "Last.", "Last but better.", 1))
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Phases()).To(And(HaveLen(3), HaveKeyWithValue("wf-last-r2", v1alpha1.Completed)))
		Expect(s.Model.Count()).To(Equal(3))
	})

	It("rewinds files and results, to a task and to a turn, and history keeps every path", func() {
		step := func(second string) scripted.Script {
			return scripted.Route(
				scripted.When("Base.", bash("git init -q . && echo base > file"), scripted.Say("based")),
				scripted.When("Change.", bash("echo one >> file"), bash(second), scripted.Say("changed")),
				scripted.Case{Script: echo("cat file; ls -A")})
		}
		s := cluster.Space(step("echo wrong >> file; touch junk; rm -rf .git"))
		s.ApplyWorkflow(`
agents: [{name: a, tools: [Bash]}]
tasks:
- {name: base, description: Base.}
- {name: change, description: Change., blockedBy: [base]}
- {name: show, description: Show., blockedBy: [change]}`)
		workflow := s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(strings.Fields(s.Task("wf-show").Status.Output)).To(Equal([]string{"base", "one", "wrong", "file", "junk"}))

		s.Model.SetScript(step("echo right >> file"))
		Expect(s.Ask("wf", v1alpha1.ActionRewind, "change", 2)).To(BeEmpty())
		Expect(strings.Fields(s.AwaitTask("wf-show-r2", v1alpha1.Completed).Status.Output)).To(Equal([]string{"base", "one", "right", ".git", "file"}))
		Expect(s.Task("wf-change-r2").Status.Usage.Calls).To(BeEquivalentTo(2), "turn 1 is not paid for again")

		s.Model.SetScript(step("echo again >> file"))
		Expect(s.Ask("wf", v1alpha1.ActionRewind, "change", 0)).To(BeEmpty())
		Expect(strings.Fields(s.AwaitTask("wf-show-r3", v1alpha1.Completed).Status.Output)).To(Equal([]string{"base", "one", "again", ".git", "file"}))
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Requests("Base.")).To(HaveLen(2))

		records, err := s.History(workflow.UID)
		Expect(err).NotTo(HaveOccurred())
		log, err := statelog.ReadAll(records)
		Expect(err).NotTo(HaveOccurred())
		state, err := plan.Reduce(log)
		Expect(err).NotTo(HaveOccurred())
		Expect(state.Rounds).To(HaveLen(7))
		for _, round := range state.Rounds {
			Expect(s.Task(round.Name).Status).To(And(HaveField("Phase", round.Phase),
				HaveField("Output", round.Result.Output), HaveField("Superseded", round.Retirement.Abandoned)))
		}
	})

	// The marker finds the commands among this machine's processes, which include the cluster's.
	running := func(marker string) func() string {
		return func() string {
			out, _ := exec.Command("pgrep", "--count", "--full", "^"+marker).Output()
			return strings.TrimSpace(string(out))
		}
	}

	It("leaves no process, Pod or Job when it is cancelled", func() {
		s := cluster.Space(nil)
		sleep := "exec -a " + s.Name + " sleep 600"
		s.Model.SetScript(scripted.Route(scripted.When("Make the child.", bash(sleep)), scripted.When("Work.",
			scripted.Use("Bash", scripted.Args{"command": sleep, "run_in_background": true}),
			create("child"), scripted.Use("TaskOutput", scripted.Args{"task_id": "1", "timeout": 1}),
			bash("setsid bash -c '"+sleep+"' & "+sleep))))
		s.ApplyWorkflow("agents: [{name: a, tools: [Bash, TaskCreate]}]\ntasks: [{name: a, description: Work.}, {name: b, description: Later., blockedBy: [a]}]")
		Eventually(running(s.Name)).Should(Equal("4"))

		s.Patch(s.Workflow("wf"), "spec: {cancel: true}")
		s.AwaitWorkflow("wf", v1alpha1.Cancelled)
		Expect(s.Phases()).To(And(HaveLen(3), HaveEach(v1alpha1.Cancelled)))
		Eventually(running(s.Name)).Should(Equal("0"))
		Eventually(s.Pods).Should(BeEmpty())
		Eventually(func() []batchv1.Job { return harness.List(s, &batchv1.JobList{}).Items }).Should(BeEmpty())
	})

	It("stops a running tool while it is suspended, and then goes on", func() {
		s := cluster.Space(nil)
		s.Model.SetScript(echo("exec -a " + s.Name + " sleep 600"))
		s.ApplyWorkflow(oneShellTask)
		Eventually(running(s.Name)).Should(Equal("1"))
		s.Patch(s.Workflow("wf"), "spec: {suspend: true}")
		s.AwaitWorkflow("wf", v1alpha1.Suspended)
		Eventually(running(s.Name)).Should(Equal("0"))
		Eventually(s.Pods).Should(BeEmpty())

		s.Patch(s.Workflow("wf"), "spec: {suspend: null}")
		Expect(s.AwaitTask("wf-a", v1alpha1.Completed).Status.Output).To(ContainSubstring("interrupted"))
		Eventually(s.Reasons("wf-a")).Should(Equal([]string{"Running", "Suspended", "Running", "ToolInterrupted", "Completed"}))
	})
})
