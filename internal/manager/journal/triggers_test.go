package journal_test

import (
	"bytes"
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/manager/journal"
)

var _ = DescribeTable("A trigger is stored once, keeps its first outcome, and is in a backup until it is forgotten; on",
	func(ctx context.Context, newDatabase database) {
		j := must(newDatabase(ctx)(ctx))
		DeferCleanup(j.Close)
		template := types.NamespacedName{Namespace: "team", Name: "nightly"}
		start := time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
		add := func(j *journal.Journal, at time.Time) (journal.Trigger, bool) {
			trigger := journal.Trigger{Template: template, Key: "k", Time: at, Inputs: map[string]string{"repo": "a\x00b"}}
			stored, isNew, err := j.AddTrigger(ctx, trigger)
			Expect(err).NotTo(HaveOccurred())
			return stored, isNew
		}

		var added atomic.Int64
		var all sync.WaitGroup
		for i := range 8 {
			all.Go(func() {
				defer GinkgoRecover()
				if _, isNew := add(j, start.Add(time.Duration(i)*time.Second)); isNew {
					added.Add(1)
				}
			})
		}
		all.Wait()
		Expect(added.Load()).To(BeEquivalentTo(1))
		later := start.Add(time.Hour)
		Expect(j.ForgetTriggers(ctx, later)).To(Succeed())
		waiting := must(j.OldestTriggers(ctx, template, journal.TriggerWaiting, 10))
		Expect(waiting).To(ConsistOf(HaveField("Inputs", HaveKeyWithValue("repo", "a\x00b"))))
		Expect(j.TemplatesWithOpenTriggers(ctx)).To(ConsistOf(template))

		Expect(j.AdvanceTriggers(ctx, waiting, journal.TriggerSettled)).To(Succeed())
		waiting[0].Reason = "Late"
		Expect(j.AdvanceTriggers(ctx, waiting, journal.TriggerSettled)).To(Succeed())
		settled := must(j.OldestTriggers(ctx, template, journal.TriggerSettled, 10))
		Expect(settled).To(ConsistOf(And(HaveField("Reason", ""), HaveField("Inputs", BeEmpty()))))
		Expect(j.AdvanceTriggers(ctx, settled, journal.TriggerAnnounced)).To(Succeed())
		Expect(j.TemplatesWithOpenTriggers(ctx)).To(BeEmpty())

		var backup bytes.Buffer
		Expect(j.Backup(ctx, &backup)).To(Succeed())
		restored := must(newDatabase(ctx)(ctx))
		DeferCleanup(restored.Close)
		must(restored.Restore(ctx, &backup, false))
		repeat, _ := add(restored, later)
		Expect(repeat.Run).To(Equal(settled[0].Run))

		Expect(restored.ForgetTriggers(ctx, later)).To(Succeed())
		fresh, isNew := add(restored, later)
		Expect(isNew).To(BeTrue())
		Expect(fresh.Run).NotTo(Equal(settled[0].Run))
	}, databases)

var _ = DescribeTable("Triggers that wait cannot fill the journal; on",
	func(ctx context.Context, newDatabase database) {
		j := must(newDatabase(ctx)(ctx))
		DeferCleanup(j.Close)
		add := func(template, key string) error {
			_, _, err := j.AddTrigger(ctx, journal.Trigger{
				Template: types.NamespacedName{Namespace: "team", Name: template}, Key: key, Time: time.Now(),
				Inputs: map[string]string{"body": strings.Repeat("x", 16<<20)},
			})
			return err
		}
		Expect(add("busy", "first")).To(Succeed())
		Expect(add("busy", "second")).To(Succeed())
		Expect(add("busy", "third")).To(MatchError(journal.ErrTooManyTriggers))
		Expect(add("busy", "first")).To(Succeed(), "a repeat still gets its receipt")
		Expect(add("other", "third")).To(Succeed())
	}, databases)
