package journal_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/postgres"
)

func TestJournal(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Journal")
}

var server *postgres.Server

var _ = BeforeSuite(func(ctx context.Context) {
	SetDefaultEventuallyTimeout(time.Minute)
	if os.Getenv(ownMounts) != "" {
		return
	}
	var err error
	server, err = postgres.New(ctx)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(server.Close)
})

// opener opens one database again and again. A database is a function that makes a new one.
type (
	opener   func(context.Context) (*journal.Journal, error)
	database func(context.Context) opener
)

func onSQLite(context.Context) opener {
	dir := GinkgoT().TempDir()
	return func(ctx context.Context) (*journal.Journal, error) { return journal.OpenSQLite(ctx, dir) }
}

func onPostgres(ctx context.Context) opener {
	url, err := server.NewDatabase(ctx)
	Expect(err).NotTo(HaveOccurred())
	return func(ctx context.Context) (*journal.Journal, error) { return journal.OpenPostgres(ctx, url) }
}

var databases = []TableEntry{Entry("SQLite", database(onSQLite)), Entry("PostgreSQL", database(onPostgres))}

func must[T any](v T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return v
}

func scopeAt(version int64) journal.Scope {
	return journal.Scope{ID: "scope", Namespace: "team", Kind: "AgentWorkflow", Name: "wf", Version: version}
}

func leaseOf(id, pod string) journal.Lease {
	return journal.Lease{Scope: "scope", Task: "wf-a", Run: "run", ID: id, Pod: pod}
}

func entry(seq int64, kind protocol.EntryKind, turn int32) protocol.Entry {
	return protocol.Entry{Seq: seq, Kind: kind, Turn: turn}
}

var _ = DescribeTableSubtree("The journal on", func(create database) {
	var (
		open  opener
		j     *journal.Journal
		lease = leaseOf("first", "pod")
	)
	BeforeEach(func(ctx context.Context) {
		open = create(ctx)
		j = must(open(ctx))
		DeferCleanup(func() error { return j.Close() })
		Expect(j.Commit(ctx, journal.Commit{Scope: scopeAt(0), Grant: []journal.Lease{lease}})).To(Succeed())
	})

	It("keeps the first of an entry, byte for byte, across a restart", func(ctx context.Context) {
		first := protocol.Entry{Seq: 1, Kind: protocol.EntryUser, Text: "nul \x00, 中文 🎉",
			Data: json.RawMessage(`{"z":"<&>","a":1.0}`)}
		Expect(j.Append(ctx, lease, []protocol.Entry{first})).To(Succeed())
		Expect(j.Append(ctx, lease, []protocol.Entry{entry(1, protocol.EntryUser, 0),
			entry(2, protocol.EntryAssistant, 1)})).To(Succeed())
		Expect(j.Close()).To(Succeed())
		j = must(open(ctx))
		Expect(j.Entries(ctx, "run", 0)).To(Equal([]protocol.Entry{first, entry(2, protocol.EntryAssistant, 1)}))
	})

	It("refuses the writes of a revoked lease, and of another Pod", func(ctx context.Context) {
		next := leaseOf("second", "other")
		Expect(j.Commit(ctx, journal.Commit{Scope: scopeAt(1), Revoke: []string{lease.ID},
			Grant: []journal.Lease{next}})).To(Succeed())
		for _, stale := range []journal.Lease{lease, leaseOf("second", "pod")} {
			Expect(j.Append(ctx, stale, []protocol.Entry{entry(1, protocol.EntryUser, 0)})).To(
				MatchError(journal.ErrLeaseLost))
			Expect(j.Ask(ctx, stale, protocol.Request{Key: protocol.KeyEnd})).To(MatchError(journal.ErrLeaseLost))
			Expect(j.Lease(ctx, stale.ID, stale.Pod)).Error().To(MatchError(journal.ErrLeaseLost))
		}
		Expect(j.Entries(ctx, "run", 0)).To(BeEmpty())
		Expect(j.Inbox(ctx, "scope")).To(BeEmpty())
	})

	It("takes one of many commits on a version, and nothing of the others", func(ctx context.Context) {
		results := make([]error, 20)
		var all sync.WaitGroup
		for i := range results {
			all.Go(func() {
				results[i] = j.Commit(ctx,
					journal.Commit{Scope: scopeAt(1), Events: []journal.Event{{Reason: "Running"}},
						Records: []protocol.Record{{Kind: protocol.RecordState, Data: []byte("{}")}}})
			})
		}
		all.Wait()
		var stale []error
		Expect(results).To(And(ContainElement(BeNil()), ContainElement(MatchError(journal.ErrStale), &stale)))
		Expect(stale).To(HaveLen(19))
		version, changes, err := j.State(ctx, "scope")
		Expect(err).NotTo(HaveOccurred())
		Expect(version).To(BeEquivalentTo(2))
		Expect(changes).To(HaveLen(1))
		Expect(j.Outbox(ctx, "scope")).To(HaveLen(1))
	})

	It("dates a checkpoint from before its scan, also one that follows another", func(ctx context.Context) {
		saved := func(seq int64, id string) protocol.Entry {
			return protocol.Entry{Seq: seq, Kind: protocol.EntryCheckpoint, Text: id}
		}
		entries := []protocol.Entry{saved(1, "first"), saved(2, "of format 2"), saved(3, "tree:stored")}
		Expect(j.Append(ctx, lease, entries)).To(Succeed())
		marks := must(j.Marks(ctx, "scope"))
		Expect(marks[:3]).To(HaveExactElements(
			HaveField("Begun", marks[0].ID), HaveField("Begun", marks[1].ID), HaveField("Begun", marks[1].ID)))
	})

	It("reads from the last snapshot before a turn", func(ctx context.Context) {
		entries := []protocol.Entry{entry(1, protocol.EntryStart, 0), entry(2, protocol.EntrySnapshot, 1),
			entry(3, protocol.EntryAssistant, 2),
			entry(4, protocol.EntrySnapshot, 3), entry(5, protocol.EntryAssistant, 4)}
		Expect(j.Append(ctx, lease, entries)).To(Succeed())
		Expect(j.Entries(ctx, "run", 0)).To(Equal(entries[3:]))
		Expect(j.Entries(ctx, "run", 3)).To(Equal(entries[1:3]))
		Expect(j.Entries(ctx, "run", 1)).To(Equal(entries[:1]))
	})

	It("has one Event for a recovery entry, however often that is written", func(ctx context.Context) {
		for range 2 {
			Expect(j.Append(ctx, lease,
				[]protocol.Entry{{Seq: 1, Kind: protocol.EntryRecovery, Reason: "ModelBackoff"}})).To(Succeed())
		}
		events := must(j.Outbox(ctx, "scope"))
		Expect(events).To(HaveExactElements(HaveField("Reason", "ModelBackoff")))
		Expect(j.Published(ctx, events)).To(Succeed())
		Expect(j.Outbox(ctx, "scope")).To(BeEmpty())
	})

	It("answers a request once, and wakes whoever waits", func(ctx context.Context) {
		request := protocol.Request{Key: "k", TaskList: &protocol.TaskList{}}
		Expect(j.Ask(ctx, lease, request)).To(Succeed())
		replied := make(chan protocol.Reply)
		go func() { defer GinkgoRecover(); replied <- must(j.AwaitReply(ctx, lease, "k")) }()
		inbox, _, err := j.Inbox(ctx, "scope")
		Expect(err).NotTo(HaveOccurred())
		id := inbox[0].ID
		for i, text := range []string{"first", "second"} {
			Expect(j.Commit(ctx, journal.Commit{Scope: scopeAt(int64(i + 1)),
				Replies: map[int64]protocol.Reply{id: {Text: text}}})).To(Succeed())
		}
		Eventually(replied).Should(Receive(HaveField("Text", "first")))
		Expect(j.Ask(ctx, lease, request)).To(Succeed())
		Expect(j.Inbox(ctx, "scope")).To(BeEmpty())
	})

	It("hands over large results a few at a time", func(ctx context.Context) {
		const count = 40
		commit := journal.Commit{Scope: scopeAt(1)}
		for i := range count {
			other := lease
			other.Run, other.ID = fmt.Sprint("run-", i), fmt.Sprint("lease-", i)
			commit.Grant = append(commit.Grant, other)
		}
		Expect(j.Commit(ctx, commit)).To(Succeed())
		result := &protocol.Finish{Output: strings.Repeat("x", protocol.MaxOutput)}
		for _, other := range commit.Grant {
			Expect(j.Ask(ctx, other, protocol.Request{Key: protocol.KeyEnd, Finish: result})).To(Succeed())
		}
		Expect(j.Ask(ctx, lease, protocol.Request{Key: "k", TaskList: &protocol.TaskList{}})).To(Succeed())

		inbox, more, err := j.Inbox(ctx, "scope")
		Expect(err).NotTo(HaveOccurred())
		Expect(more).To(BeTrue())
		Expect(inbox).To(HaveLen(33))
		Expect(inbox[31].Finish).To(Equal(result))
		Expect(inbox[32].Key).To(Equal("k"))
	})

	It("bounds what one run can leave in the inbox", func(ctx context.Context) {
		Expect(j.Ask(ctx, lease, protocol.Request{Key: "big", AskUser: &protocol.AskUser{Question: strings.Repeat("?",
			3<<20)}})).To(MatchError(journal.ErrTooLarge))
		for key := range strings.FieldsSeq("1 2 3 4 5 6 7 8 8 " + protocol.KeyEnd) {
			Expect(j.Ask(ctx, lease, protocol.Request{Key: key})).To(Succeed())
		}
		Expect(j.Ask(ctx, lease, protocol.Request{Key: "9"})).To(MatchError(journal.ErrTooLarge))
	})

	It("pages a large history in order", func(ctx context.Context) {
		for seq := range int64(6) {
			Expect(j.Append(ctx, lease, []protocol.Entry{{Seq: seq + 1, Kind: protocol.EntryLog,
				Text: strings.Repeat("x", 1<<20)}})).To(Succeed())
		}
		first := must(j.History(ctx, journal.Query{Scope: "scope"}))
		Expect(first).To(HaveLen(4))
		Expect(j.History(ctx, journal.Query{Scope: "scope", After: first[3].ID, Task: "wf-a"})).To(HaveLen(2))
		Expect(j.History(ctx, journal.Query{Scope: "scope", Kind: protocol.RecordState})).To(BeEmpty())
	})

	It("deletes a scope whole, and later what came too late", func(ctx context.Context) {
		Expect(j.Append(ctx, lease, []protocol.Entry{entry(1, protocol.EntryUser, 0)})).To(Succeed())
		Expect(j.Delete(ctx, "scope")).To(Succeed())
		Expect(j.Scope(ctx, "scope")).Error().To(MatchError(journal.ErrNotFound))
		Expect(j.History(ctx, journal.Query{Scope: "scope"})).To(BeEmpty())
		Expect(j.Holds(ctx, lease)).To(MatchError(journal.ErrLeaseLost))

		Expect(j.AddUsage(ctx, lease.Ref, journal.Usage{Calls: 1})).To(Succeed())
		Expect(j.DeleteLeftovers(ctx)).To(Succeed())
		Expect(j.Usage(ctx, "scope", true)).To(BeEmpty())
	})
}, databases)

var _ = It("A second manager is refused on SQLite", func(ctx context.Context) {
	open := onSQLite(ctx)
	DeferCleanup(must(open(ctx)).Close)
	Expect(open(ctx)).Error().To(MatchError(journal.ErrInUse))
})

var _ = It("A journal of a later format is refused", func(ctx context.Context) {
	dir := GinkgoT().TempDir()
	Expect(must(journal.OpenSQLite(ctx, dir)).Close()).To(Succeed())
	db := must(sql.Open("sqlite", filepath.Join(dir, "journal.db")))
	must(db.ExecContext(ctx, "INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, true)"))
	Expect(db.Close()).To(Succeed())
	Expect(journal.OpenSQLite(ctx, dir)).Error().To(MatchError(ContainSubstring("run a newer Belay")))
})

type inboxListener chan string

func (l inboxListener) InboxChanged(scope string) { l <- scope }
func (inboxListener) UsageChanged(string)         {}
func (l inboxListener) Reconnected()              { l <- "connected" }

var _ = It("Managers on PostgreSQL hear of each other's writes, also after the database restarts",
	func(ctx context.Context) {
		open := onPostgres(ctx)
		leader, other := must(open(ctx)), must(open(ctx))
		DeferCleanup(leader.Close)
		DeferCleanup(other.Close)
		heard := make(inboxListener, 100)
		leader.Listen(heard)
		Expect(server.Stop(ctx)).To(Succeed())
		Expect(server.Start(ctx)).To(Succeed())
		Eventually(heard).Should(Receive(Equal("connected")))

		pods := 0
		Eventually(func(g Gomega) {
			pods++
			g.Expect(other.Beat(ctx, "scope", strconv.Itoa(pods))).To(Succeed())
			g.Expect(heard).To(Receive(Equal("scope")))
		}).Should(Succeed())
	})

var _ = It("A reader on PostgreSQL does not pass over a record that commits after a later one",
	func(ctx context.Context) {
		url := must(server.NewDatabase(ctx))
		j, db := must(journal.OpenPostgres(ctx, url)), must(sql.Open("pgx", url))
		DeferCleanup(j.Close)
		DeferCleanup(db.Close)
		const insert = `INSERT INTO records (scope, task, run, kind, seq, turn, at, data)
		VALUES ('scope', $1, '', 'log', 0, 0, 0, '{}')`
		slow := must(db.BeginTx(ctx, nil))
		must(slow.ExecContext(ctx, insert, "slow"))
		must(db.ExecContext(ctx, insert, "quick"))

		read := make(chan []protocol.Record, 1)
		go func() {
			defer GinkgoRecover()
			read <- must(j.History(ctx, journal.Query{Scope: "scope"}))
		}()
		Consistently(read).ShouldNot(Receive())
		Expect(slow.Commit()).To(Succeed())
		Eventually(read).Should(Receive(HaveExactElements(HaveField("Task", "slow"), HaveField("Task", "quick"))))
	})
