package integration

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/postgres"
	"belay.dev/belay/test/scripted"
)

// editedFormat2 is the spec of the workflow in test/fixtures/format-2, but for the description of "sum".
const editedFormat2 = `
inputs: {topic: 绳索 🧗}
agents:
- {name: planner, tools: [TaskCreate]}
- {name: worker, tools: [Bash], instructions: Be brief.}
- {name: shipper, tools: [Bash], requireApproval: [Bash]}
tasks:
- {name: plan, agent: planner, description: Plan.}
- {name: write, agent: worker, description: Write., blockedBy: [plan]}
- {name: review, agent: worker, description: Review., blockedBy: [write], outcomes: [good, bad]}
- {name: ship, agent: shipper, description: Ship., blockedBy: [review]}
- {name: talk, agent: worker, description: Talk., blockedBy: [review], timeout: 99999h99999h99999h}
- {name: sum, agent: planner, description: Sum. Again., blockedBy: [ship, talk]}
transitions: [{from: review, event: bad, to: write}]`

// finishFormat2 has this version's manager and runners finish that workflow.
func finishFormat2(ctx context.Context, f *fixture, openJournal func() *journal.Journal) {
	s := f.space(ctx, scripted.Route(
		scripted.When("Sum.", scripted.Say("summed")),
		scripted.When("Ship.", scripted.Say("shipped")),
		scripted.When("Talk.", scripted.Say("talked"))))
	uid := f.objects[0].GetUID()
	var history []protocol.Record
	local.Restart(func() {
		j := openJournal()
		history = succeeded(j.History(ctx, journal.Query{Scope: string(uid)}))
		Expect(j.Close()).To(Succeed())
		f.putObjects(ctx, s)
	})
	DeferCleanup(func(ctx context.Context) {
		if CurrentSpecReport().Failed() {
			GinkgoWriter.Print(s.Dump())
		}
		deleteWork(ctx, s)
	})
	kinds := map[string]bool{}
	for _, r := range history {
		kinds[r.Kind] = true
	}
	Expect(kinds).To(HaveLen(11), "every kind of record but snapshot, recovery and log")

	s.AwaitTask("wf-talk", v1alpha1.Completed)
	Expect(s.Model.Calls()).To(HaveExactElements(HaveField("Request.Result()", "the first words\n")))
	Expect(s.Task("wf-ship").Status.Message).To(ContainSubstring("echo shipped"))
	answerTask(s, "wf-ship", "{outcome: approved}")
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	Expect(s.Phases()).To(HaveLen(len(f.tasks())))
	Expect(s.Model.Calls()[1:]).To(HaveExactElements(
		HaveField("Request.Result()", "shipped\n"), HaveField("Request.Prompt()", ContainSubstring("talked"))))
	Expect(s.Jobs()).To(HaveExactElements(HaveField("Status.Output", "built\n")))
	Expect(succeeded(local.History(s, uid, ""))[:len(history)]).To(BeComparableTo(history))

	// An edit compares the hashes of today with those in the journal.
	s.ApplyWorkflow(editedFormat2)
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	Expect(s.Phases()).To(And(HaveLen(len(f.tasks())+1), HaveKey("wf-sum-r2")))
	Expect(s.Model.Count()).To(Equal(4))
}

// This fixture has what those of upgrade_test.go lack: a call that waits for approval, and a task whose runner is
// lost in the upgrade.
var _ = Describe("The fixture format-2", func() {
	var f *fixture
	BeforeEach(func() { f = readFixture(harness.Root("test/fixtures/format-2")) })

	It("runs to its end from its SQLite file, and nothing runs twice", func(ctx context.Context) {
		finishFormat2(ctx, f, func() *journal.Journal { return f.fromSQLite(ctx) })
	})

	It("does so from its backup, in PostgreSQL", func(ctx context.Context) {
		server := succeeded(postgres.New(ctx))
		DeferCleanup(server.Close)
		finishFormat2(ctx, f, func() *journal.Journal { return f.fromBackup(ctx, server) })
	})
})
