package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plugin/cli"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// dearPrices make a billed call, which has 1,100 tokens, cost 1.1.
const dearPrices = "pricing: {input: 1000, output: 1000}"

func modelStatus(s *harness.Space) func() v1alpha1.AgentModelStatus {
	return func() v1alpha1.AgentModelStatus { return harness.Get(s, "default", &v1alpha1.AgentModel{}).Status }
}

// waitForRoom runs two tasks, of which one must wait for what the other has reserved of their AgentModel's budget.
func waitForRoom() *harness.Space {
	gate := scripted.NewGate()
	s := local.Space(scripted.Always(billed(scripted.Say("Done.")).Behind(gate)))
	s.SetModel("default", s.Model, scripted.Anthropic, "budget: {tokens: 5000}")
	s.ApplyWorkflow("agents: [{name: a}]\ntasks: [" + manyTasks(2) + "]")
	Eventually(func() string { return s.Workflow("wf").Status.Usage.Queued }).ShouldNot(BeEmpty())
	Expect(s.Model.Count()).To(Equal(1))
	gate.Open()
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	return s
}

var _ = Describe("A workflow's budget", func() {
	It("ends within one call at parallelism 100, and fails no task", func() {
		reply := scripted.Reply{Text: "Done.", Usage: scripted.Usage{Input: 10_000, Output: 1000}, Delay: time.Second / 2}
		s := local.Space(scripted.Always(reply))
		spec := "parallelism: 100\nagents: [{name: a, tasksPerPod: 50}]\ntasks: [" + manyTasks(100) + "]\n"
		s.ApplyWorkflow(spec + "budget: {tokens: 20000}")
		Expect(s.AwaitWorkflow("wf", v1alpha1.WaitingInput).Status.Reason).To(Equal(v1alpha1.ReasonBudgetExceeded))
		Expect(s.Model.Count()).To(Equal(2))

		s.ApplyWorkflow(spec + "budget: {tokens: 5000000}")
		Expect(s.AwaitWorkflow("wf", v1alpha1.Completed).Status.Usage.TotalTokens).To(BeEquivalentTo(1_100_000))
	})
})

var _ = Describe("An AgentModel's budget", func() {
	overspent := func(model string) OmegaMatcher {
		return And(HaveField("Reason", v1alpha1.ReasonBudgetExceeded),
			HaveField("Message", HavePrefix(`AgentModel "`+model+`" has spent its`)))
	}

	It("holds across workflows, managers and deleted runs, until the month turns", func(ctx context.Context) {
		// The clock starts in the middle of a month, so that none ends by itself.
		hasty := &hastyClock{}
		_, nextMonth := v1alpha1.PeriodMonth.Around(time.Now())
		hasty.skip(time.Until(nextMonth.AddDate(0, 0, 10)))
		_, turn := v1alpha1.PeriodMonth.Around(hasty.Now())
		local.Restart(func() {
			local.JournalDir = GinkgoT().TempDir()
			local.Configure = func(o *manager.Options) { o.Clock = hasty }
		})
		s := local.Space(scripted.Turns(billed(glob), billed(scripted.Say("Done."))))
		s.SetModel("default", s.Model, scripted.Anthropic, dearPrices+", budget: {cost: 3, period: Month}")
		chat := s.StartReceiver("chat")
		s.ApplyWorkflow(oneReader)
		Expect(s.Client.Delete(ctx, s.AwaitWorkflow("wf", v1alpha1.Completed))).To(Succeed())
		Eventually(local.Journal.Scopes).WithArguments(ctx).ShouldNot(ContainElement(HaveField("Namespace", s.Name)))
		local.StopManager()
		local.StartManager()

		s.Apply(lone("midway", "description: Work., agent: {tools: [Glob]}"))
		Expect(s.AwaitTask("midway", v1alpha1.WaitingInput).Status).To(overspent("default"))
		s.Apply("kind: AgentWorkflow\nmetadata: {name: late}\nspec:\n " +
			strings.ReplaceAll(oneReader+"timeout: 1h"+notifyAll, "\n", "\n "))
		Expect(s.AwaitWorkflow("late", v1alpha1.WaitingInput).Status).To(And(overspent("default"),
			HaveField("Message", ContainSubstring("goes on at "+turn.Format(time.DateOnly)))))
		Eventually(chat.Types).Should(Equal([]string{"workflow.budget_exceeded"}))
		Eventually(s.Pods).Should(BeEmpty())
		Expect(s.Model.Count()).To(Equal(3))
		Eventually(modelStatus(s)).Should(And(overspent("default"), HaveField("Spent.Cost", "3.3"),
			HaveField("Spent.Tokens", int64(3300)), HaveField("Spent.Until.Time", BeTemporally("==", turn))))

		By("waiting for weeks, which count against no timeout")
		hasty.skip(turn.Sub(hasty.Now()) - 2*time.Second)
		// Timers do not hear of the skip, so an edit has the controller set them anew.
		s.Patch(harness.Get(s, "default", &v1alpha1.AgentModel{}), "{metadata: {annotations: {clock: skipped}}}")
		s.AwaitTask("midway", v1alpha1.Completed)
		s.AwaitWorkflow("late", v1alpha1.Completed)
		Expect(s.Model.Count()).To(Equal(6))
		Eventually(modelStatus(s)).Should(HaveField("Spent.Since.Time", BeTemporally("==", turn)))
	})

	It("holds a fallback's calls, until it is raised", func() {
		s := local.Space(scripted.Always(scripted.Fail(503, "overloaded")))
		spare := s.StartModel(scripted.Turns(billed(glob), billed(scripted.Say("Done."))))
		s.SetModel("spare", spare, scripted.Anthropic, "budget: {tokens: 1000}")
		s.SetModel("default", s.Model, scripted.Anthropic, "fallback: spare")
		s.ApplyWorkflow(oneReader)
		Expect(s.AwaitWorkflow("wf", v1alpha1.WaitingInput).Status).To(overspent("spare"))
		Expect(spare.Count()).To(Equal(1))
		s.SetModel("spare", spare, scripted.Anthropic, "budget: {tokens: 9000}")
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(spare.Count()).To(Equal(2))
	})

	It("holds a command's calls, and no command that makes none", func() {
		s := local.Space(scripted.Always(billed(scripted.Say("Hi."))))
		s.SetModel("default", s.Model, scripted.Anthropic, "budget: {tokens: 1000}")
		const script = `for word in one two; do curl -fsS -o /dev/null "$ANTHROPIC_BASE_URL/v1/messages" ` +
			`-H "x-api-key: $ANTHROPIC_API_KEY" ` +
			`-d '{"max_tokens": 200, "messages": [{"role": "user", "content": "'$word'"}]}' || exit; done`
		s.Apply(lone("calls", fmt.Sprintf("agent: {command: [sh, -c, %q]}", script)))
		Expect(s.AwaitTask("calls", v1alpha1.WaitingInput).Status).To(overspent("default"))
		s.Apply(lone("quiet", "agent: {command: [echo, done]}"))
		s.AwaitTask("quiet", v1alpha1.Completed)
		s.SetModel("default", s.Model, scripted.Anthropic, "")
		s.AwaitTask("calls", v1alpha1.Completed)
		Expect(s.Model.Count()).To(Equal(2))
	})

	It("in money is refused until the model has prices", func() {
		s := local.Space(done)
		s.SetModel("default", s.Model, scripted.Anthropic, "budget: {cost: 5}")
		Eventually(modelStatus(s)).Should(And(HaveField("Reason", v1alpha1.ReasonInvalidSpec),
			HaveField("Message", ContainSubstring("there is no pricing"))))
	})
})

var _ = Describe("kubectl belay usage", func() {
	It("sums up deleted runs too, in each format, and only where one may view", func(ctx context.Context) {
		script := scripted.Always(billed(scripted.Say("Done.")))
		s, other, config := local.Space(script), local.Space(script), pluginConfig()
		usage := func(args ...string) (stdout, stderr string) {
			streams, _, out, errOut := genericiooptions.NewTestIOStreams()
			cli.Run(ctx, append([]string{"usage", "-n", s.Name, "--kubeconfig", config, "--from", "2000-01-01"}, args...), streams)
			return out.String(), errOut.String()
		}
		prints := func(args ...string) string {
			GinkgoHelper()
			stdout, stderr := usage(args...)
			Expect(stderr).To(BeEmpty())
			return stdout
		}
		for _, space := range []*harness.Space{s, other} {
			space.SetModel("default", space.Model, scripted.Anthropic, dearPrices)
			space.ApplyWorkflow(chain)
			space.AwaitWorkflow("wf", v1alpha1.Completed)
			space.ReaderToken()
		}
		t := withTemplate(s, "workflow: {agents: [{name: a}], tasks: [{name: a, description: Work.}]}")
		t.deliver(ctx, "1")
		Eventually(func() string { return prints("--by", "model", "-o", "csv") }).Should(ContainSubstring("default,3,"))
		Expect(s.Client.Delete(ctx, s.Workflow("wf"))).To(Succeed())
		Eventually(local.Journal.Scopes).WithArguments(ctx).ShouldNot(
			ContainElement(And(HaveField("Namespace", s.Name), HaveField("Name", "wf"))))

		Expect(prints()).To(HavePrefix(`TEMPLATE  MODEL    CALLS  INPUT  OUTPUT  CACHE READ  CACHE WRITE  COST
-         default  2      1200   200     800         0            2.20
nightly   default  1      600    100     400         0            1.10
Total              3      1800   300     1200        0            3.30
`))
		Expect(prints("--by", "template", "-o", "csv")).To(Equal(
			"template,calls,inputTokens,outputTokens,cacheReadTokens,cacheWriteTokens,totalTokens,cost\n" +
				",2,1200,200,800,0,2200,2.2\nnightly,1,600,100,400,0,1100,1.1\n"))
		Expect(prints("--to", "2000-01-31")).To(HavePrefix("Nothing was spent"))
		_, stderr := usage("--by", "colour")
		Expect(stderr).To(ContainSubstring("use any of namespace, template"))

		By("reading as somebody who may view only one of the namespaces")
		grantUsage(s, "accountant")
		Eventually(func(g Gomega) {
			stdout, stderr := usage("-A", "--by", "namespace", "-o", "json", "--as", "accountant")
			var report viewmodel.UsageReport
			g.Expect(json.Unmarshal([]byte(stdout), &report)).To(Succeed(), stderr)
			g.Expect(report.Rows).To(HaveExactElements(And(HaveField("Namespace", s.Name), HaveField("Cost", 3.3))))
			g.Expect(stderr).To(HavePrefix("Left out, since you lack the view role there"))
		}).Should(Succeed())
		stdout, stderr := usage("-n", other.Name, "--as", "accountant")
		Expect(stdout).To(BeEmpty())
		Expect(stderr).To(ContainSubstring("takes the view role"))
	})

	It("names who started and who approved a run that is gone", func(ctx context.Context) {
		s := local.Space(scripted.Always(billed(scripted.Say("Done."))))
		starter, approver := newUser(ctx, s, "=starter", editRoles), newUser(ctx, s, "approver", editRoles)
		starter.starts(ctx, `{agents: [{name: a}], tasks: [{name: work, description: Work.},
  {name: gate, human: true, description: Ship it., blockedBy: [work]}]}`)
		s.AwaitTask("wf-gate", v1alpha1.WaitingInput)
		approver.does(ctx, "approve", "wf")
		workflow := s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Client.Delete(ctx, workflow)).To(Succeed())
		Eventually(scopesInJournal).WithArguments(ctx).ShouldNot(ContainElement(workflow.UID))

		Expect(approver.does(ctx, "usage", "--by", "run", "--from", "2000-01-01", "-o", "csv")).To(And(
			HavePrefix("run,kind,uid,approvedBy,person,calls,"), ContainSubstring("\nwf,AgentWorkflow,"),
			HaveSuffix(string(workflow.UID)+",approver,'=starter,1,600,100,400,0,1100,0\n")))
	})
})

// grantUsage lets a user list the namespaces, and view one.
func grantUsage(s *harness.Space, user string) {
	s.Apply(fmt.Sprintf(`{%[1]s, kind: ClusterRole, metadata: {name: %[2]s},
  rules: [{apiGroups: [""], resources: [namespaces], verbs: [list]}]}
---
{%[1]s, kind: ClusterRoleBinding, metadata: {name: %[2]s},
  subjects: [{kind: User, name: %[3]s}], roleRef: {kind: ClusterRole, name: %[2]s}}
---
{%[1]s, kind: RoleBinding, metadata: {name: view},
  subjects: [{kind: User, name: %[3]s}], roleRef: {kind: ClusterRole, name: belay-view}}`,
		"apiVersion: rbac.authorization.k8s.io/v1", s.Name, user))
}

var _ = DescribeTable("The ledger takes in the usage that 0.1.0 has left", func(ctx context.Context, fromBackup bool) {
	f, dir := readFixture(harness.Root("test/fixtures/format-2-full")), GinkgoT().TempDir()
	if !fromBackup {
		Expect(os.WriteFile(filepath.Join(dir, "journal.db"), f.file("journal.db"), 0o600)).To(Succeed())
	}
	j := succeeded(journal.OpenSQLite(ctx, dir))
	DeferCleanup(j.Close)
	if fromBackup {
		succeeded(j.Restore(ctx, bytes.NewReader(f.file("backup.jsonl.gz")), false))
	}
	expectLedgerOf(ctx, f, j)
}, Entry("in its SQLite file", false), Entry("in its backup", true))

// expectLedgerOf compares the ledger of a fixture's journal with the usage of each of its scopes.
func expectLedgerOf(ctx context.Context, f *fixture, j *journal.Journal) {
	query := journal.LedgerQuery{Namespace: f.objects[0].GetNamespace(), To: journal.DayOf(f.clock().Now()) + 1,
		From: journal.DayOf(f.clock().Now()) - 1, By: []protocol.Grouping{protocol.ByRun, protocol.ByModel}}
	rows := succeeded(j.Ledger(ctx, query))
	Expect(rows).To(ContainElement(And(HaveField("Run", "wf"), HaveField("Model", "default"))))
	Expect(rows).To(ContainElement(And(HaveField("Run", "failed"), HaveField("Model", ""))), "it is archived")
	for _, scope := range succeeded(j.Scopes(ctx)) {
		var want journal.Usage
		for _, usage := range succeeded(j.Usage(ctx, scope.ID, true)) {
			want = want.Plus(usage)
		}
		var got protocol.UsageRow
		for _, row := range rows {
			if row.UID == scope.ID {
				got.Add(row)
			}
		}
		Expect(got).To(And(HaveField("Calls", want.Calls), HaveField("TotalTokens", want.Tokens()),
			HaveField("OutputTokens", want.Output), HaveField("Cost", BeNumerically("~", want.Cost, 1e-9))), scope.Name)
	}
}
