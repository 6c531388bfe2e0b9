package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// plugin runs "kubectl belay" in a Space, through the real kubectl.
type plugin struct{ *harness.Space }

func (p plugin) start(stdin string, args ...string) *gexec.Session {
	GinkgoHelper()
	cmd := exec.Command("kubectl", append([]string{"belay", "--namespace", p.Name}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	session, err := gexec.Start(cmd, nil, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { session.Kill() })
	return session
}

// prints returns the standard output of a command that must succeed.
func (p plugin) prints(args ...string) string {
	GinkgoHelper()
	session := p.start("", args...)
	Eventually(session).Should(gexec.Exit())
	Expect(session.ExitCode()).To(BeZero(), string(session.Err.Contents()))
	return string(session.Out.Contents())
}

// refuses returns the standard error of a command that must fail.
func (p plugin) refuses(args ...string) string {
	GinkgoHelper()
	session := p.start("", args...)
	Eventually(session).Should(gexec.Exit())
	Expect(session.ExitCode()).To(Equal(1), string(session.Out.Contents()))
	return string(session.Err.Contents())
}

func manifest(kind, name, spec string) string {
	return "---\n{apiVersion: belay.dev/v1alpha1, kind: " + kind + ", metadata: {name: " + name + "}, spec: {" + spec + "}}\n"
}

var _ = Describe("kubectl belay", func() {
	It("runs a file to its whole result, harmlessly, and exits by the outcome", func() {
		long := "\x1b[2J" + strings.Repeat("long ", 1000)
		p := plugin{cluster.Space(scripted.Route(scripted.When("Last.", scripted.Say(long)), scripted.When("First.", scripted.Say("first")),
			scripted.When("Break.", scripted.Fail(401, "bad key"))))}
		flow := func(last string) string {
			return manifest("AgentWorkflow", "wf", "agents: [{name: a}], tasks: [{name: first, description: First.}, {name: last, description: "+last+", blockedBy: [first]}]")
		}
		run := p.start(flow("Last."), "run", "-f", "-")
		Eventually(run).Should(gexec.Exit(0))
		Expect(string(run.Out.Contents())).To(Equal(`\u001b` + long[1:] + "\n"))
		Expect(run.Err).To(gbytes.Say(`agentworkflow/wf +✓ Completed`))
		Expect(p.prints("output", "wf/last", "--raw")).To(Equal(long))
		for _, line := range []string{"status wf", "status wf -o json", "history wf --full", "logs wf/last", "graph wf", "output wf"} {
			Expect(p.prints(strings.Fields(line)...)).To(And(Not(BeEmpty()), Not(ContainSubstring("\x1b"))), line)
		}

		By("not taking the old result for that of an edit")
		run = p.start(flow("Break."), "run", "-f", "-")
		Eventually(run).Should(gexec.Exit(1))
		Expect(run.Out.Contents()).To(BeEmpty())
		Expect(run.Err).To(gbytes.Say(`kubectl belay logs agenttask/wf-last-r2\nerror: agentworkflow/wf is Failed .*bad key`))
		Expect(p.prints("logs", "agenttask/wf-last-r2")).To(MatchRegexp(`── Failed: .*bad key`))
		Expect(p.refuses("output", "wf/last")).To(ContainSubstring("has no output, since it is Failed"))
		Expect(p.Requests("First.")).To(HaveLen(1))

		By("applying nothing of files with a fault")
		run = p.start(manifest("AgentTask", "fine", "description: First., agent: {}")+manifest("AgentTask", "bad", "descr: x"), "run", "-f", "-")
		Eventually(run).Should(gexec.Exit(1))
		Expect(p.Task("fine").UID).To(BeEmpty())
	})

	It("runs what kubectl apply has made, without the fields that the file has lost, and makes names", func() {
		p := plugin{cluster.Space(scripted.Always(scripted.Say("Done.")))}
		apply := exec.Command("kubectl", "apply", "--namespace", p.Name, "-f", "-")
		apply.Stdin = strings.NewReader(manifest("AgentTask", "held", "description: Go., agent: {}, suspend: true"))
		Expect(apply.Run()).To(Succeed())
		fresh := strings.Replace(manifest("AgentTask", "each-", "description: Go., agent: {}"), "name:", "generateName:", 1)
		run := p.start(manifest("AgentTask", "held", "description: Go., agent: {}")+fresh, "run", "-f", "-", "-o", "json")
		Eventually(run).Should(gexec.Exit(0))
		Expect(string(run.Out.Contents())).To(MatchRegexp(`(?s)"task": "held",\s+"output": "Done.".*"task": "each-\w+"`))
	})

	It("answers only the question that is open, and finds the task that asks", func() {
		p := plugin{cluster.Space(scripted.Turns(scripted.Use("AskUser", scripted.Args{"question": "Which year?"}), scripted.Say("Noted.")))}
		p.ApplyWorkflow(`
agents: [{name: a, tools: [AskUser]}]
tasks:
- {name: ask, description: Ask.}
- {name: pick, description: "Ship?", human: true, outcomes: [ship, hold]}
- {name: gate, description: "Sure?", human: true, blockedBy: [ask, pick]}
- {name: veto, description: "Really?", human: true, blockedBy: [gate]}`)
		p.AwaitTask("wf-ask", v1alpha1.WaitingInput)
		p.AwaitTask("wf-pick", v1alpha1.WaitingInput)
		Expect(p.refuses("approve", "wf")).To(ContainSubstring("name one of wf-ask, wf-pick"))
		Expect(p.refuses("approve", "wf/gate")).To(ContainSubstring("has no open question"))
		Expect(p.refuses("approve", "wf/ask")).To(ContainSubstring("asks for text"))
		Expect(p.refuses("approve", "wf/pick")).To(ContainSubstring("one of the outcomes ship, hold"))
		Expect(p.refuses("answer", "wf/ask", "2026", "--question", "2")).To(ContainSubstring("now asks question 1"))
		Expect(p.refuses("answer", "wf/aks", "2026")).To(ContainSubstring("its tasks are ask, pick, gate, veto"))

		Expect(p.prints("answer", "wf/pick", "ship")).To(Equal("agenttask/wf-pick answered\n"))
		Expect(p.prints("answer", "wf", "The", "last.")).To(Equal("agenttask/wf-ask answered\n"))
		p.AwaitTask("wf-gate", v1alpha1.WaitingInput)
		Expect(p.Requests("Ask.")[1].Result()).To(Equal("The last."))
		Expect(p.prints("logs", "wf/ask")).To(ContainSubstring("question\n  Which year?\nanswer\n  The last.\n"))

		p.prints("approve", "wf", "-m", "Yes.")
		Expect(p.AwaitTask("wf-gate", v1alpha1.Completed).Status.Output).To(Equal("Yes."))
		p.AwaitTask("wf-veto", v1alpha1.WaitingInput)
		p.prints("reject", "wf-veto")
		Expect(p.AwaitWorkflow("wf", v1alpha1.Failed).Status.Message).To(ContainSubstring("rejected"))
	})

	It("suspends, resumes, cancels and retries, and follows all of it", func() {
		gate := scripted.NewGate()
		p := plugin{cluster.Space(scripted.Always(scripted.Say("Finally.").Behind(gate)))}
		p.ApplyWorkflow("agents: [{name: a}]\ntasks: [{name: slow, description: Slow.}]")
		p.Apply(`{kind: AgentTask, metadata: {name: wf}, spec: {description: Other., human: true}}`)
		p.AwaitTask("wf-slow", v1alpha1.Running)
		Expect(p.refuses("suspend", "wf")).To(ContainSubstring("write agentworkflow/wf or agenttask/wf"))
		Expect(p.refuses("retry", "agentworkflow/wf")).To(ContainSubstring("nothing has failed"))
		Expect(p.refuses("retry", "wf-slow")).To(ContainSubstring("is part of wf"))
		Expect(exec.Command("kubectl-belay", "__complete", "status", "-n", p.Name, "w").Output()).To(HavePrefix("wf\n"))

		watch, logs := p.start("", "status", "agentworkflow/wf", "-w"), p.start("", "logs", "wf-slow", "-f")
		Eventually(logs).Should(gbytes.Say(`Slow\.`))
		p.prints("suspend", "agentworkflow/wf")
		Eventually(watch).Should(gbytes.Say("agenttask/wf-slow  Suspended"))
		p.prints("resume", "agentworkflow/wf")
		Eventually(watch).Should(gbytes.Say("agenttask/wf-slow  Running"))
		p.prints("cancel", "agentworkflow/wf")
		Eventually(watch).Should(gexec.Exit(0))
		Eventually(logs).Should(gexec.Exit(0))
		Expect(logs).To(gbytes.Say("── Cancelled"))

		gate.Open()
		p.prints("retry", "agentworkflow/wf")
		Expect(p.AwaitWorkflow("wf", v1alpha1.Completed).Spec.Cancel).To(BeFalse())
		Expect(p.prints("output", "agentworkflow/wf")).To(Equal("Finally.\n"))
		Expect(p.refuses("cancel", "agentworkflow/wf")).To(ContainSubstring("has already ended as Completed"))
	})

	It("rewinds to a turn, shows both paths, and copies the files out", func() {
		script := func(word string) scripted.Script {
			return scripted.Turns(bash("mkdir out && echo one > out/file && ln -s /etc/passwd out/leak"), bash("echo "+word+" >> out/file"), scripted.Say(word))
		}
		p := plugin{cluster.Space(script("wrong"))}
		p.ApplyWorkflow("inputs: {topic: Ropes}\nagents: [{name: a, tools: [Bash]}]\ntasks: [{name: write, description: Write.}]")
		p.AwaitWorkflow("wf", v1alpha1.Completed)
		p.Model.SetScript(script("right"))
		Expect(p.refuses("rewind", "wf", "--to", "write", "--turn", "9")).To(ContainSubstring("has no turn 9"))
		p.prints("rewind", "wf", "--to", "write", "--turn", "2")
		p.AwaitTask("wf-write-r2", v1alpha1.Completed)

		Expect(p.prints("logs", "wf/write")).To(And(Not(ContainSubstring("wrong")),
			MatchRegexp(`(?s)Inherited.*Turn 1.*mkdir out.*Round 2, attempt 1: goes on from before turn 2.*Turn 2.*echo right`)))
		var steps []viewmodel.Step
		Expect(json.Unmarshal([]byte(p.prints("history", "wf", "-o", "json")), &steps)).To(Succeed())
		Expect(steps).To(ContainElements(
			And(HaveField("Output", "wrong"), HaveField("Abandoned", true)), And(HaveField("Output", "right"), HaveField("Abandoned", false))))
		Expect(p.prints("history", "wf")).To(MatchRegexp(`(?s)topic: Ropes.*wf-write \(abandoned\) +Completed.*wrong.*Requested: rewind-.*wf-write-r2 +Completed.*right`))

		dir := GinkgoT().TempDir()
		p.prints("cp", "wf:out", dir)
		Expect(os.ReadFile(filepath.Join(dir, "out/file"))).To(BeEquivalentTo("one\nright\n"))
		Expect(os.ReadDir(filepath.Join(dir, "out"))).To(HaveLen(1), "the link to /etc/passwd is left out")
		Expect(p.refuses("cp", "wf:missing", dir)).To(ContainSubstring("no such file"))

		stuck := p.start("", "cp", "wf:.", dir, "--from", "volume", "--image", "localhost/missing:dev")
		copiers := func() []corev1.Pod {
			return harness.List(p.Space, &corev1.PodList{}, client.MatchingLabels{v1alpha1.LabelRole: "workspace"}).Items
		}
		Eventually(copiers).Should(ContainElement(HaveField("Spec.Containers", ContainElement(HaveField("Image", "localhost/missing:dev")))))
		Eventually(stuck.Interrupt()).Should(gexec.Exit(130))
		Eventually(copiers).Should(BeEmpty())
	})

	It("prints the output of jobs, of command agents and of tasks that agents create", func() {
		p := plugin{cluster.Space(scripted.Route(scripted.When("Plan.", create("part"),
			scripted.Use("TaskUpdate", scripted.Args{"taskId": "1", "owner": "self", "status": "completed", "output": "by myself"}),
			background("seq 2000"), scripted.Say("Planned."))))}
		run := p.start(manifest("BackgroundJob", "count", "command: seq 3000")+
			manifest("AgentTask", "own", `description: Own., agent: {command: [sh, -c, "echo careful >&2; echo printed"]}`)+
			manifest("AgentTask", "plan", "description: Plan., agent: {tools: [TaskCreate, Bash]}"), "run", "-f", "-")
		Eventually(run).Should(gexec.Exit(0))
		Expect(string(run.Out.Contents())).To(MatchRegexp(`(?s)^==> count <==\n1\n2\n.*3000\n==> own <==\nprinted\n?==> plan <==\nPlanned.\n$`))
		Expect(p.prints("logs", "own")).To(ContainSubstring("stderr\n  careful\noutput\n  printed\n"))
		Expect(p.prints("output", "plan/1")).To(Equal("by myself\n"))
		Expect(p.prints("graph", "plan")).To(ContainSubstring(`n0 -.->|"creates"| n1`))
		for _, job := range harness.List(p.Space, &v1alpha1.BackgroundJobList{}).Items {
			Expect(p.prints("output", job.Name)).To(HavePrefix("1\n2\n3\n"), job.Name)
		}
	})

	It("reads the journal with the view role, and not without it", func() {
		p := plugin{cluster.Space(scripted.Always(scripted.Say("Private.")))}
		p.Apply(`
{kind: AgentTask, metadata: {name: t}, spec: {description: Go., agent: {}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tasks}, rules: [{apiGroups: [belay.dev], resources: ["*"], verbs: [get]}]}`)
		p.AwaitTask("t", v1alpha1.Completed)
		Expect(kubectl(p.Space, "create", "rolebinding", "viewer", "--clusterrole", "belay-view", "--user", "viewer")).Error().NotTo(HaveOccurred())
		Expect(kubectl(p.Space, "create", "rolebinding", "other", "--role", "tasks", "--user", "other")).Error().NotTo(HaveOccurred())
		Expect(p.prints("logs", "t", "--as", "viewer")).To(ContainSubstring("Private."))
		Expect(p.refuses("logs", "t", "--as", "other")).To(ContainSubstring("takes the view role"))
		Expect(p.prints("usage", "--by", "run", "--from", "2000-01-01", "-o", "csv", "--as", "viewer")).To(ContainSubstring("\nt,AgentTask,"))
		Expect(p.refuses("usage", "--as", "other")).To(ContainSubstring("takes the view role"))
		Expect(p.refuses("suspend", "t", "--as", "viewer")).To(ContainSubstring("forbidden"))
		Expect(p.refuses("logs", "t", "--belay-namespace", p.Name)).To(ContainSubstring("set --belay-namespace"))
	})
})
