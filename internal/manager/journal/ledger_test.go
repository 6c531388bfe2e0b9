package journal_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
)

var today = journal.DayOf(time.Date(2027, 3, 10, 12, 0, 0, 0, time.UTC))

func tryIn(scope, model string, day journal.Day) journal.Try {
	return journal.Try{Scope: scope, Task: "task", Run: scope + "-run", Name: rand.Text(), ID: rand.Text(),
		Account: journal.Account{Namespace: "team", Model: model, Day: day}}
}

func ledgerOf(ctx context.Context, j *journal.Journal, by ...protocol.Grouping) []protocol.UsageRow {
	GinkgoHelper()
	return must(j.Ledger(ctx, journal.LedgerQuery{Namespace: "team", To: 2 * today, By: by}))
}

var _ = DescribeTableSubtree("The ledger on", func(create database) {
	var j *journal.Journal
	BeforeEach(func(ctx context.Context) {
		j = must(create(ctx)(ctx))
		DeferCleanup(j.Close)
	})
	commit := func(ctx context.Context, scope string, version int64, attribution journal.Attribution) {
		GinkgoHelper()
		of := journal.Scope{ID: scope, Namespace: "team", Kind: v1alpha1.KindWorkflow, Name: scope + "-name", Version: version}
		Expect(j.Commit(ctx, journal.Commit{Scope: of, Attribution: attribution})).To(Succeed())
	}
	finish := func(ctx context.Context, try journal.Try) {
		GinkgoHelper()
		usage := journal.Usage{Calls: 1, Input: 1, Output: 2, CacheRead: 3, CacheWrite: 4, Cost: 0.5}
		must(j.FinishCall(ctx, try, []byte("reply"), usage, protocol.CallSummary{}))
	}
	sumOf := func(calls int64, key protocol.UsageKey) protocol.UsageRow {
		key.Namespace = "team"
		return protocol.UsageRow{UsageKey: key, ApprovedBy: []string{}, Calls: calls, InputTokens: calls,
			OutputTokens: 2 * calls, CacheReadTokens: 3 * calls, CacheWriteTokens: 4 * calls, TotalTokens: 10 * calls,
			Cost: float64(calls) / 2}
	}
	monthly := journal.Budget{Limit: v1alpha1.Budget{Tokens: 100}, Namespace: "team", Model: "big", Since: today}
	sent := journal.SentCall{Estimate: protocol.CallSummary{InputTokens: 7}, Reserved: journal.Amount{Tokens: 30}}

	It("counts each call once, and keeps it with its people when the run is deleted", func(ctx context.Context) {
		commit(ctx, "a", 0, journal.Attribution{Template: "triage", StartedBy: "starter"})
		commit(ctx, "a", 1, journal.Attribution{StartedBy: "later", ApprovedBy: []string{"first"}})
		commit(ctx, "a", 2, journal.Attribution{ApprovedBy: []string{"first", "second"}})
		commit(ctx, "b", 0, journal.Attribution{})
		twice, elsewhere := tryIn("a", "big", today), tryIn("c", "big", today)
		elsewhere.Account.Namespace = "other"
		for _, try := range []journal.Try{twice, twice, tryIn("a", "small", today+1), tryIn("b", "big", today), elsewhere} {
			finish(ctx, try)
		}
		Expect(j.Delete(ctx, "a")).To(Succeed())

		Expect(ledgerOf(ctx, j)).To(ConsistOf(sumOf(3, protocol.UsageKey{})))
		Expect(ledgerOf(ctx, j, protocol.ByModel, protocol.ByDay)).To(ConsistOf(
			sumOf(2, protocol.UsageKey{Model: "big", Day: "2027-03-10"}),
			sumOf(1, protocol.UsageKey{Model: "small", Day: "2027-03-11"})))
		Expect(ledgerOf(ctx, j, protocol.ByTemplate, protocol.ByPerson)).To(ConsistOf(
			sumOf(2, protocol.UsageKey{Template: "triage", Person: "starter"}), sumOf(1, protocol.UsageKey{})))
		Expect(ledgerOf(ctx, j, protocol.ByRun)).To(ContainElement(And(HaveField("Run", "a-name"), HaveField("UID", "a"),
			HaveField("ApprovedBy", []string{"first", "second"}))))
		Expect(j.Ledger(ctx, journal.LedgerQuery{Namespace: "team", From: today + 1, To: today + 1})).
			To(ConsistOf(sumOf(1, protocol.UsageKey{})))
		Expect(j.Balance(ctx, monthly)).To(HaveField("Spent", journal.Amount{Tokens: 20, Cost: 1}))

		By("restoring a backup into the other database too")
		var backup bytes.Buffer
		Expect(j.Backup(ctx, &backup)).To(Succeed())
		for _, target := range []database{onSQLite, onPostgres} {
			restored := must(target(ctx)(ctx))
			DeferCleanup(restored.Close)
			must(restored.Restore(ctx, bytes.NewReader(backup.Bytes()), false))
			Expect(ledgerOf(ctx, restored, protocol.Groupings...)).To(ConsistOf(ledgerOf(ctx, j, protocol.Groupings...)))
			Expect(restored.Balance(ctx, monthly)).To(Equal(must(j.Balance(ctx, monthly))))
		}
	})

	It("lets only as many calls start at once as a budget has room for", func(ctx context.Context) {
		var started atomic.Int32
		var all sync.WaitGroup
		for i := range 50 {
			all.Go(func() {
				defer GinkgoRecover()
				err := j.NoteSent(ctx, tryIn(fmt.Sprint(i), "big", today), sent, monthly)
				if _, full := errors.AsType[*journal.NoRoomError](err); !full {
					Expect(err).NotTo(HaveOccurred())
					started.Add(1)
				}
			})
		}
		all.Wait()
		Expect(started.Load()).To(BeEquivalentTo(4))
	})

	It("tells which of a call's budgets has no room, or is spent", func(ctx context.Context) {
		own := journal.Budget{Limit: v1alpha1.Budget{Tokens: 20}, Scope: "a"}
		other := journal.Budget{Limit: v1alpha1.Budget{Tokens: 1000}, Scope: "b"}
		note := func(scope string, budgets ...journal.Budget) error {
			return j.NoteSent(ctx, tryIn(scope, "big", today), sent, budgets...)
		}
		Expect(note("a", own, monthly)).To(Succeed())
		Expect(note("a", own, monthly)).To(Equal(&journal.NoRoomError{Budget: own}))
		for range 3 {
			Expect(note("b", other, monthly)).To(Succeed())
		}
		Expect(note("b", other, monthly)).To(Equal(&journal.NoRoomError{Budget: monthly}))

		Expect(j.AnySpent(ctx, []journal.Budget{own, monthly})).To(BeFalse())
		finish(ctx, tryIn("a", "big", today))
		finish(ctx, tryIn("a", "big", today))
		Expect(j.AnySpent(ctx, []journal.Budget{monthly, own})).To(BeTrue())
		Expect(j.AnySpent(ctx, []journal.Budget{other, monthly})).To(BeFalse())
		Expect(j.AnySpent(ctx, nil)).To(BeFalse())
	})

	It("holds a reservation until its call is counted, even if its run is deleted", func(ctx context.Context) {
		commit(ctx, "a", 0, journal.Attribution{})
		ends, lost := tryIn("a", "big", today), tryIn("a", "big", today)
		Expect(j.NoteSent(ctx, ends, sent, monthly)).To(Succeed())
		Expect(j.NoteSent(ctx, lost, sent, monthly)).To(Succeed())
		Expect(j.Delete(ctx, "a")).To(Succeed())
		Expect(j.TrimLedger(ctx, 0, 1)).To(Succeed())
		Expect(j.Balance(ctx, monthly)).To(HaveField("Reserved.Tokens", BeEquivalentTo(60)))

		finish(ctx, ends)
		Expect(j.DeleteLeftovers(ctx)).To(Succeed())
		Expect(j.CountLost(ctx, []string{lost.ID})).To(Succeed())
		Expect(j.Balance(ctx, monthly)).To(And(HaveField("Reserved", BeZero()), HaveField("Spent.Tokens", BeEquivalentTo(17))))

		By("hearing of the lost call after all")
		finish(ctx, lost)
		Expect(ledgerOf(ctx, j, protocol.ByRun)).To(ConsistOf(
			sumOf(2, protocol.UsageKey{Run: "a-name", Kind: v1alpha1.KindWorkflow, UID: "a"})))
	})

	It("forgets old days and merges the oldest deleted runs, but leaves a run that exists", func(ctx context.Context) {
		days := map[string]journal.Day{"live": today - 9, "expired": today - 9, "old": today, "older": today - 1, "new": today + 1}
		for scope, day := range days {
			commit(ctx, scope, 0, journal.Attribution{Template: "triage", StartedBy: "starter"})
			finish(ctx, tryIn(scope, "big", day))
			if scope != "live" {
				Expect(j.Delete(ctx, scope)).To(Succeed())
			}
		}
		for range 2 {
			Expect(j.TrimLedger(ctx, today-5, 1)).To(Succeed())
			Expect(ledgerOf(ctx, j, protocol.ByRun)).To(ConsistOf(
				HaveField("Run", "live-name"), HaveField("Run", "new-name"), Equal(sumOf(2, protocol.UsageKey{}))))
			Expect(ledgerOf(ctx, j, protocol.ByTemplate, protocol.ByPerson)).To(ConsistOf(
				sumOf(4, protocol.UsageKey{Template: "triage", Person: "starter"})))
		}
	})
}, databases)
