package journal_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
)

func unzip(data []byte) string {
	return string(must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(data))))))
}

func zip(text string) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must(io.WriteString(w, text))
	Expect(w.Close()).To(Succeed())
	return out.Bytes()
}

// writerFunc lets a spec act in the middle of an export.
type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

var _ = DescribeTableSubtree("An export of a journal on", func(create database) {
	var (
		j      *journal.Journal
		lease  = leaseOf("first", "pod")
		call   = journal.Try{Ref: lease.Ref, Name: "1", ID: "try"}
		reply  = []byte("\xff\x00 not UTF-8")
		all    = journal.Query{Scope: "scope"}
		record = protocol.Record{Kind: protocol.RecordState, Data: json.RawMessage(`{}`)}
	)
	blank := func(ctx context.Context, create database) *journal.Journal {
		j := must(create(ctx)(ctx))
		DeferCleanup(j.Close)
		return j
	}
	backup := func(ctx context.Context, j *journal.Journal) []byte {
		var out bytes.Buffer
		Expect(j.Backup(ctx, &out)).To(Succeed())
		return out.Bytes()
	}
	BeforeEach(func(ctx context.Context) {
		j = blank(ctx, create)
		Expect(j.Commit(ctx, journal.Commit{Scope: scopeAt(0), Grant: []journal.Lease{lease},
			Records: []protocol.Record{record}, Events: []journal.Event{{}}})).To(Succeed())
		entries := []protocol.Entry{{Seq: 1, Kind: protocol.EntryUser, Text: "nul \x00, 中文 🎉 \u2028",
			Data: json.RawMessage(`{"z":"<&>","a":1.0}`)}}
		for seq := range int64(600) {
			entries = append(entries, entry(seq+2, protocol.EntryAssistant, 1))
		}
		Expect(j.Append(ctx, lease, entries)).To(Succeed())
		Expect(j.Ask(ctx, lease, protocol.Request{Key: "open"})).To(Succeed())
		must(j.FinishCall(ctx, call, reply, journal.Usage{Calls: 1, Input: 1<<53 + 1, Cost: 2}, protocol.CallSummary{}))
	})

	DescribeTable("is restored to the byte, with ids that go on, into", func(ctx context.Context, target database) {
		events := must(j.Outbox(ctx, "scope"))
		Expect(j.Published(ctx, events)).To(Succeed())
		into := blank(ctx, target)
		Expect(into.Restore(ctx, bytes.NewReader(backup(ctx, j)), false)).To(Equal(1))
		history := must(j.History(ctx, all))
		Expect(into.History(ctx, all)).To(Equal(history))
		inbox, _, err := j.Inbox(ctx, "scope")
		Expect(err).NotTo(HaveOccurred())
		Expect(into.Inbox(ctx, "scope")).To(Equal(inbox))
		Expect(into.Usage(ctx, "scope", true)).To(Equal(must(j.Usage(ctx, "scope", true))))
		Expect(into.Lease(ctx, lease.ID, lease.Pod)).To(Equal(lease))
		Expect(into.RecordedReply(ctx, call)).To(Equal(reply))

		Expect(into.Ask(ctx, lease, protocol.Request{Key: "next"})).To(Succeed())
		Expect(into.Inbox(ctx, "scope")).To(HaveLen(2))
		Expect(into.Commit(ctx, journal.Commit{Scope: scopeAt(1), Records: []protocol.Record{record},
			Events: []journal.Event{{}}})).To(Succeed())
		Expect(into.History(ctx, journal.Query{Scope: "scope", After: history[len(history)-1].ID})).To(HaveLen(1))
		Expect(into.Outbox(ctx, "scope")).To(HaveExactElements(HaveField("ID", BeNumerically(">", events[0].ID))))
	}, databases)

	It("of one scope is the same whatever others do, and can be restored by itself", func(ctx context.Context) {
		var first, second bytes.Buffer
		must(j.Export(ctx, "scope", &first))
		Expect(j.Commit(ctx, journal.Commit{Scope: journal.Scope{ID: "other"},
			Records: []protocol.Record{record}})).To(Succeed())
		must(j.Export(ctx, "scope", &second))
		Expect(second.Bytes()).To(Equal(first.Bytes()))
		into := blank(ctx, create)
		Expect(into.Restore(ctx, &first, false)).To(Equal(1))
		Expect(into.History(ctx, all)).To(Equal(must(j.History(ctx, all))))
	})

	It("shows one moment, and holds up no writer", func(ctx context.Context) {
		var out bytes.Buffer
		Expect(j.Backup(ctx, writerFunc(func(p []byte) (int, error) {
			Expect(j.Delete(ctx, "scope")).To(Succeed())
			return out.Write(p)
		}))).To(Succeed())
		Expect(j.Restore(ctx, &out, false)).To(Equal(1))
		Expect(j.History(ctx, all)).To(HaveLen(603))
	})

	It("changes nothing if it is damaged or too new, and replaces work only when told to", func(ctx context.Context) {
		whole := backup(ctx, j)
		text := unzip(whole)
		Expect(j.Commit(ctx, journal.Commit{Scope: scopeAt(1), Records: []protocol.Record{record}})).To(Succeed())
		Expect(j.Restore(ctx, bytes.NewReader(whole), false)).Error().To(MatchError(journal.ErrNotEmpty))
		for name, damaged := range map[string][]byte{
			"empty": nil, "half": whole[:len(whole)/2], "all but a byte": whole[:len(whole)-1], "unzipped": []byte(text),
			"no checksum":   zip(text[:strings.LastIndex(text, `{"sha256"`)]),
			"edited":        zip(strings.Replace(text, `"team"`, `"mine"`, 1)),
			"twice":         zip(text + text),
			"another table": zip(strings.Replace(text, `"table":"scopes"`, `"table":"goose_db_version"`, 1)),
			"no column":     zip(strings.Replace(text, `"namespace":`, `"name) --":`, 1)),
		} {
			Expect(j.Restore(ctx, bytes.NewReader(damaged), true)).Error().To(MatchError(journal.ErrDamaged), name)
		}
		Expect(j.Restore(ctx, bytes.NewReader(zip(`{"belayJournal":9999}`+"\n")), true)).Error().To(
			MatchError(ContainSubstring("run a newer Belay")))
		Expect(j.History(ctx, all)).To(HaveLen(604))
		Expect(j.Restore(ctx, bytes.NewReader(whole), true)).To(Equal(1))
		Expect(j.History(ctx, all)).To(HaveLen(603))
	})

	It("takes the bulk's place only if the scope has not changed, and brings it back once", func(ctx context.Context) {
		var out bytes.Buffer
		export := func() journal.Extent { out.Reset(); return must(j.Export(ctx, "scope", &out)) }
		Expect(j.BeginCopy(ctx, "scope", "folder")).To(Succeed())
		for name, change := range map[string]func() error{
			"a commit": func() error {
				return j.Commit(ctx, journal.Commit{Scope: scopeAt(must(j.Scope(ctx, "scope")).Version)})
			},
			"a late call": func() error {
				_, err := j.FinishCall(ctx, journal.Try{Ref: lease.Ref, Name: "2", ID: "late"}, reply, journal.Usage{},
					protocol.CallSummary{})
				return err
			},
		} {
			Expect(j.Commit(ctx,
				journal.Commit{Scope: must(j.Scope(ctx, "scope")), Revoke: []string{lease.ID}})).To(Succeed())
			extent := export()
			Expect(change()).To(Succeed())
			Expect(j.Evict(ctx, "scope", "digest", extent)).To(MatchError(journal.ErrStale), name)
		}
		history, before := must(j.History(ctx, all)), must(j.Scope(ctx, "scope"))
		Expect(j.Quiet(ctx, time.Now().Add(-time.Hour))).To(BeEmpty())
		Expect(j.Quiet(ctx, time.Now())).To(ConsistOf(before))
		Expect(j.Evict(ctx, "scope", "digest", export())).To(Succeed())
		Expect(j.History(ctx, all)).To(Equal(history[:1]))
		Expect(j.Commit(ctx, journal.Commit{Scope: before})).To(MatchError(journal.ErrStale))

		away := must(j.Copy(ctx, "scope"))
		restored := blank(ctx, create)
		must(restored.Restore(ctx, bytes.NewReader(backup(ctx, j)), false))
		Expect(restored.Copy(ctx, "scope")).To(And(Equal(away), HaveField("Away", true)))

		Expect(j.Recall(ctx, away, bytes.NewReader(out.Bytes()[:out.Len()-1]), time.Now())).To(
			MatchError(journal.ErrDamaged))
		Expect(j.Copy(ctx, "scope")).To(Equal(away))
		Expect(j.Recall(ctx, away, bytes.NewReader(out.Bytes()), time.Now())).To(Succeed())
		Expect(j.History(ctx, all)).To(Equal(history))
		Expect(j.RecordedReply(ctx, call)).To(Equal(reply))

		Expect(j.Evict(ctx, "scope", "digest", must(j.Extent(ctx, "scope")))).To(Succeed())
		Expect(j.Recall(ctx, away, &out, time.Now())).To(MatchError(journal.ErrStale))
		Expect(j.Delete(ctx, "scope")).To(Succeed())
		Expect(j.StrayCopies(ctx)).To(ConsistOf(HaveField("Folder", "folder")))
	})
}, databases)
