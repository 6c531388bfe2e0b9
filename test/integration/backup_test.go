package integration

import (
	"bytes"
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/test/postgres"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("A backup", func() {
	It("of a running manager's SQLite journal carries a conversation on in PostgreSQL, with no call or Event lost", func(ctx context.Context) {
		server, err := postgres.New(ctx)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(server.Close)
		url, err := server.NewDatabase(ctx)
		Expect(err).NotTo(HaveOccurred())
		// Ids count from 1 here, as they would in the new database.
		local.Restart(func() { local.JournalDir = GinkgoT().TempDir() })

		s := local.Space(scripted.Route(scripted.When("First.", scripted.Say("one")),
			scripted.When("Last.", scripted.Use("AskUser", scripted.Args{"question": "Which colour?"}), scripted.Say("Painted."))))
		s.ApplyWorkflow("agents: [{name: a, tools: [AskUser]}]\ntasks: [{name: first, description: First.}, {name: last, description: Last., blockedBy: [first]}]")
		uid := s.AwaitWorkflow("wf", v1alpha1.WaitingInput).UID
		Eventually(s.Reasons("wf")).Should(ContainElement("WaitingInput"))
		Eventually(local.Journal.Outbox).WithArguments(ctx, string(uid)).Should(BeEmpty())
		before, err := local.History(s, uid, "")
		Expect(err).NotTo(HaveOccurred())
		var backup bytes.Buffer
		Expect(journal.Backup(ctx, journal.Location{Dir: local.JournalDir}, &backup)).To(Succeed())

		local.Restart(func() {
			moved, err := journal.OpenPostgres(ctx, url)
			Expect(err).NotTo(HaveOccurred())
			Expect(moved.Restore(ctx, &backup, false)).To(BeNumerically(">", 0))
			Expect(moved.Close()).To(Succeed())
			local.JournalURL = url
		})
		s.Patch(s.Task("wf-last"), "spec: {answer: {text: Blue.}}")
		Expect(s.AwaitWorkflow("wf", v1alpha1.Completed).Status.Usage.Calls).To(BeEquivalentTo(3))
		Expect(s.Model.Calls()[2:]).To(HaveExactElements(HaveField("Request.Result()", ContainSubstring("Blue."))))
		after, err := local.History(s, uid, "")
		Expect(after[:len(before)], err).To(Equal(before))
		Eventually(s.Reasons("wf")).Should(ContainElement("Completed"))
		Expect(local.Journal.Shared()).To(BeTrue())
	})
})
