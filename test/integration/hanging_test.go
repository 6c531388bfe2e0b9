package integration

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager"
	"belay.dev/belay/test/postgres"
	"belay.dev/belay/test/scripted"
)

var _ = DescribeTable("While the journal's writes hang, status says so and no lease expires, on",
	func(ctx context.Context, onPostgres bool, lock string) {
		hasty := &hastyClock{}
		local.Restart(func() {
			local.JournalDir, local.Configure = GinkgoT().TempDir(), func(o *manager.Options) { o.Clock = hasty }
			if onPostgres {
				server := succeeded(postgres.New(ctx))
				DeferCleanup(server.Close)
				local.JournalURL = succeeded(server.NewDatabase(ctx))
				DeferCleanup(local.StopManager)
			}
		})
		driver, source := "sqlite", filepath.Join(local.JournalDir, "journal.db")+"?_pragma=busy_timeout(10000)"
		if onPostgres {
			driver, source = "pgx", local.JournalURL
		}
		db := succeeded(sql.Open(driver, source))
		defer db.Close()
		conn := succeeded(db.Conn(ctx))
		defer conn.Close()

		dir := GinkgoT().TempDir()
		command := "cd " + dir + "; touch started; until [ -e go ]; do sleep 0.1; done; echo finished"
		s := local.Space(scripted.Turns(scripted.Use("Bash", scripted.Args{"command": command}), scripted.Say("Done.")))
		s.Apply(lone("running", "description: Run., agent: {tools: [Bash]}"))
		Eventually(dir + "/started").Should(BeAnExistingFile())
		s.AwaitTask("running", v1alpha1.Running)

		succeeded(conn.ExecContext(ctx, lock))
		s.Apply(lone("new", "description: Approve., human: true"))
		reasons := func() []string { return []string{s.Task("running").Status.Reason, s.Task("new").Status.Reason} }
		Eventually(reasons).Should(HaveEach("JournalUnavailable"))
		// The manager's clock runs on past the life of a lease, in steps too small to pass for a pause of its own.
		for range 2 {
			hasty.skip(12 * time.Second)
			Consistently(reasons, "3s").Should(HaveEach("JournalUnavailable"))
		}
		succeeded(conn.ExecContext(ctx, "ROLLBACK"))

		s.AwaitTask("new", v1alpha1.WaitingInput)
		Expect(os.WriteFile(dir+"/go", nil, 0o600)).To(Succeed())
		s.AwaitTask("running", v1alpha1.Completed)
		Expect(s.Model.Calls()).To(HaveExactElements(Not(BeNil()), HaveField("Request.Result()", "finished\n")))
		Expect(s.Reasons("running")()).NotTo(ContainElement("Resumed"))
	},
	Entry("SQLite", false, "BEGIN IMMEDIATE"),
	Entry("PostgreSQL", true, "BEGIN; LOCK TABLE scopes, runners, leases, records IN EXCLUSIVE MODE"),
)
