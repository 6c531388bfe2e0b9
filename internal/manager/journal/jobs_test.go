package journal_test

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/jobplan"
	"belay.dev/belay/internal/manager/journal"
)

// format2Job is a running job that has been stopped, as format 2 stored it.
const format2Job = `{"Run":"run","ID":"bg_0001","Scope":"scope",
	"Object":{"kind":"BackgroundJob","namespace":"team","name":"job","uid":"job-uid"},
	"Owner":{"kind":"AgentTask","namespace":"team","name":"task","uid":"task-uid"},
	"Command":"make","Timeout":60000000000,"Phase":"Running","Reason":"","Message":"","ExitCode":null,
	"Created":"2027-01-02T17:00:00Z","Started":"2027-01-02T17:00:01Z","Ended":"0001-01-01T00:00:00Z",
	"Output":"built","Dropped":3,"Pod":"pod-uid","PodName":"pod","Key":"key",
	"Stop":{"Phase":%q,"Reason":%q,"Message":"why"},"Stopping":"2027-01-02T17:01:00Z",
	"Dead":false,"Changes":4,"Seen":3,"Announced":"Running"}`

var _ = DescribeTable("A job of format 2 is read whole, and ends as it was to, when stopped by",
	func(ctx context.Context, phase v1alpha1.Phase, reason string, cause jobplan.Cause) {
		dir := GinkgoT().TempDir()
		j := must(journal.OpenSQLite(ctx, dir))
		DeferCleanup(j.Close)
		db := must(sql.Open("sqlite", filepath.Join(dir, "journal.db")))
		DeferCleanup(db.Close)
		must(db.ExecContext(ctx,
			`INSERT INTO jobs VALUES ('run', 'bg_0001', 'scope', 'team', 'job', 'job-uid', 0, 1, $1)`,
			fmt.Appendf(nil, format2Job, phase, reason)))

		key, created := journal.JobKey{Run: "run", ID: "bg_0001"}, time.Date(2027, 1, 2, 17, 0, 0, 0, time.UTC)
		process := jobplan.Process{Pod: "pod-uid", PodName: "pod", Key: "key"}
		end := jobplan.Status{Phase: phase, Reason: reason, Message: "why"}
		Expect(j.Job(ctx, key)).To(Equal(journal.Job{
			JobKey: key, Scope: "scope", Command: "make", Changes: 4, Seen: 3, Announced: v1alpha1.Running,
			Object: journal.Object{Kind: "BackgroundJob", Namespace: "team", Name: "job", UID: "job-uid"},
			Owner:  journal.Object{Kind: "AgentTask", Namespace: "team", Name: "task", UID: "task-uid"},
			Phase:  v1alpha1.Running, Timeout: time.Minute, Process: process,
			Created: created, Started: created.Add(time.Second), Output: "built", Dropped: 3,
			Stop: jobplan.Stop{Status: end, Cause: cause, At: created.Add(time.Minute)},
		}))

		killed := jobplan.PodReport{Process: process, Over: true, Output: "all"}
		ended := must(j.StepJob(ctx, key, killed, created.Add(time.Hour)))
		Expect(ended.Status).To(Equal(end))
		Expect(j.Job(ctx, key)).To(Equal(ended))
		Expect(j.History(ctx, journal.Query{Scope: "scope"})).To(HaveExactElements(
			HaveField("Data", ContainSubstring(string(cause))), HaveField("Data", MatchJSON(`{"text": "all"}`))))
	},
	Entry("a person", v1alpha1.Cancelled, "Cancelled", jobplan.CauseUnwanted),
	Entry("its timeout", v1alpha1.Failed, "Timeout", jobplan.CauseTimedOut),
	Entry("an eviction", v1alpha1.Failed, "Evicted", jobplan.CausePodLost),
)
