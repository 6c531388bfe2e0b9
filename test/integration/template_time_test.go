package integration

import (
	"context"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager"
)

// nudge has the manager look at the template, as its own timer would if the clock had not jumped.
func (t *templateSpace) nudge() {
	t.Patch(t.template(), fmt.Sprintf(`{metadata: {annotations: {nudge: "%d"}}}`, time.Now().UnixNano()))
}

// outcomes returns the time of each trigger, oldest first, with the reason of one that started no run.
func (t *templateSpace) outcomes() (texts []string) {
	for _, trigger := range t.status().Triggers {
		text := strings.TrimSpace(trigger.Time.UTC().Format("01-02 15:04 ") + trigger.Reason)
		texts = append([]string{text}, texts...)
	}
	return texts
}

var _ = Describe("A template, as time passes,", func() {
	var hasty *hastyClock
	BeforeEach(func() {
		hasty = &hastyClock{}
		local.Restart(func() {
			local.JournalDir, local.Configure = GinkgoT().TempDir(), func(o *manager.Options) { o.Clock = hasty }
		})
	})

	It("follows its schedule through daylight saving, an outage, a suspension and an edit", func() {
		utc := func(text string) time.Time { return succeeded(time.Parse(time.DateTime, "2026-"+text+":00")) }
		setClock := func(to time.Time) { hasty.skip(to.Sub(hasty.Now())) }
		setClock(utc("03-28 12:00"))
		const nightly = `schedules: [{cron: "30 2 * * *", timeZone: Europe/Berlin}]`
		t := withTemplate(local.Space(done), gated, nightly)
		awaitNext := func(next string) {
			GinkgoHelper()
			t.nudge()
			Eventually(t.status).Should(HaveField("NextRunTime", HaveValue(HaveField("Time", BeTemporally("==", utc(next))))))
		}
		awaitNext("03-29 01:30")

		By("reaching an hour that is skipped, by the manager's own timer")
		setClock(utc("03-29 01:30").Add(-time.Second / 2))
		awaitNext("03-30 00:30")
		Eventually(t.outcomes).Should(Equal([]string{"03-29 01:30"}))

		By("coming back after an outage")
		local.StopManager()
		setClock(utc("10-24 12:00"))
		local.StartManager()
		awaitNext("10-25 00:30")

		By("passing an hour that is repeated")
		setClock(utc("10-25 00:31"))
		awaitNext("10-26 01:30")
		setClock(utc("10-25 01:31"))
		restartManager()

		By("passing a tick while suspended")
		t.edit(gated, nightly, "suspend: true")
		t.awaitStatus()
		setClock(utc("10-26 12:00"))
		t.nudge()
		Eventually(t.outcomes).Should(ContainElement("10-26 01:30 Suspended"))
		Expect(t.status().NextRunTime).To(BeNil())

		By("resuming with a time of day that has passed")
		t.edit(gated, `schedules: [{cron: "0 9 * * *"}]`)
		awaitNext("10-27 09:00")
		setClock(utc("10-27 09:00"))
		awaitNext("10-28 09:00")
		Eventually(t.outcomes).Should(Equal([]string{
			"10-23 00:30 TickMissed", "10-24 00:30", "10-25 00:30", "10-26 01:30 Suspended", "10-27 09:00",
		}))
		Expect(t.runs()).To(HaveLen(4))
	})

	It("deletes only its own old runs, and remembers their triggers for a week", func(ctx context.Context) {
		t := withTemplate(local.Space(done), gated, `keep: {completed: 1, failed: 0}`)
		t.Apply(`{kind: AgentWorkflow, metadata: {name: mine, labels: {belay.dev/template: nightly}}, spec: {cancel: true,
			tasks: [{name: a, human: true, description: x}]}}`)
		old, newer, cancelled, open := t.deliver(ctx, "1"), t.deliver(ctx, "2"), t.deliver(ctx, "3"), t.deliver(ctx, "4")
		t.finish(ctx, old)
		t.finish(ctx, newer)
		t.Patch(t.AwaitWorkflow(cancelled, v1alpha1.WaitingInput), `spec: {cancel: true}`)
		t.AwaitWorkflow(cancelled, v1alpha1.Cancelled)
		hasty.skip(6 * 24 * time.Hour)
		restartManager()
		kept := map[string]v1alpha1.Phase{"mine": v1alpha1.Cancelled, newer: v1alpha1.Completed, open: v1alpha1.WaitingInput}
		Eventually(t.runs).Should(Equal(kept))

		Expect(t.deliver(ctx, "1")).To(Equal(old))
		hasty.skip(2 * 24 * time.Hour)
		restartManager()
		Eventually(t.deliver).WithArguments(ctx, "1").ShouldNot(Equal(old))
		Eventually(t.runs).Should(And(HaveLen(4), Not(HaveKey(old))))
	})

	It("does not count a run's time in the queue against its timeout", func(ctx context.Context) {
		t := withTemplate(local.Space(done), `concurrency: {policy: Queue}`, strings.Replace(gated, "{tasks", "{timeout: 1h, tasks", 1))
		first, second := t.deliver(ctx, "1"), t.deliver(ctx, "2")
		t.AwaitWorkflow(first, v1alpha1.WaitingInput)
		t.awaitQueued(second)
		hasty.skip(2 * time.Hour)
		restartManager()
		t.finish(ctx, first)
		t.finish(ctx, second)
	})
})
