package templateplan_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/templateplan"
)

func scheduled(cron, zone, created string) *v1alpha1.AgentWorkflowTemplate {
	t := template(fmt.Sprintf(`schedules: [{cron: %q, timeZone: %q}]`, cron, zone))
	t.CreationTimestamp = metav1.NewTime(at(created))
	return t
}

// look does what a pass of the manager does, and returns the ticks that are due.
func look(t *v1alpha1.AgentWorkflowTemplate, now time.Time) (ticks []string) {
	agenda := templateplan.Ticks(t, now)
	t.Status.Schedules = agenda.Status
	for _, tick := range agenda.Due {
		text := tick.Time.Format("01-02 15:04")
		if tick.Missed {
			text += " missed"
		}
		ticks = append(ticks, text)
	}
	return ticks
}

var _ = Describe("A schedule", func() {
	DescribeTable("has the same ticks whether the manager sleeps until the next or looks every minute",
		func(cron, zone, from, until string, want ...string) {
			var woken, polled []string
			t := scheduled(cron, zone, from)
			for now := at(from); now.Before(at(until)); now = templateplan.Ticks(t, now).Next {
				woken = append(woken, look(t, now)...)
			}
			t = scheduled(cron, zone, from)
			for now := at(from); now.Before(at(until)); now = now.Add(time.Minute) {
				polled = append(polled, look(t, now.Add(7*time.Second))...)
			}
			Expect(woken).To(Equal(want))
			Expect(polled).To(Equal(want))
		},
		Entry("in an hour that is skipped", "30 2 * * *", "Europe/Berlin", "2026-03-28 00:00", "2026-03-31 00:00",
			"03-28 01:30", "03-29 01:30", "03-30 00:30"),
		Entry("at the start of that hour", "0 2 * * *", "Europe/Berlin", "2026-03-28 00:00", "2026-03-30 12:00",
			"03-28 01:00", "03-29 01:00", "03-30 00:00"),
		Entry("in that hour and the one after it", "30 2,3 * * *", "Europe/Berlin", "2026-03-29 00:00", "2026-03-29 12:00",
			"03-29 01:30"),
		Entry("in an hour that is repeated", "30 2 * * *", "Europe/Berlin", "2026-10-24 00:00", "2026-10-27 00:00",
			"10-24 00:30", "10-25 00:30", "10-26 01:30"),
		Entry("around that hour", "0 1-3 * * *", "Europe/Berlin", "2026-10-24 12:00", "2026-10-25 12:00",
			"10-24 23:00", "10-25 00:00", "10-25 02:00"),
		Entry("in New York's skipped hour", "30 2 * * *", "America/New_York", "2026-03-07 00:00", "2026-03-10 00:00",
			"03-07 07:30", "03-08 07:30", "03-09 06:30"),
		Entry("in New York's repeated hour", "30 1 * * *", "America/New_York", "2026-10-31 00:00", "2026-11-03 00:00",
			"10-31 05:30", "11-01 05:30", "11-02 06:30"),
		Entry("where midnight is skipped", "@daily", "America/Santiago", "2026-09-05 00:00", "2026-09-08 00:00",
			"09-05 04:00", "09-06 04:00", "09-07 03:00"),
		Entry("where half an hour is repeated", "45 1 * * *", "Australia/Lord_Howe", "2026-04-04 00:00", "2026-04-06 00:00",
			"04-04 14:45", "04-05 15:15"),
		Entry("of every hour, in spring", "15 * * * *", "Europe/Berlin", "2026-03-29 00:00", "2026-03-29 03:00",
			"03-29 00:15", "03-29 01:15", "03-29 02:15"),
		Entry("of every hour, in autumn", "15 * * * *", "Europe/Berlin", "2026-10-25 00:00", "2026-10-25 03:00",
			"10-25 00:15", "10-25 01:15", "10-25 02:15"),
		Entry("with a day of the month and of the week", "0 9 3 * MON", "", "2026-06-01 00:00", "2026-06-05 00:00",
			"06-01 09:00", "06-03 09:00"),
	)

	It("runs only the latest tick after an outage, and notes that others were missed", func() {
		t := scheduled("* * * * *", "", "2025-01-01 00:00")
		Expect(look(t, at("2026-06-01 12:00"))).To(Equal([]string{"06-01 11:59 missed", "06-01 12:00"}))
		Expect(look(t, at("2026-06-01 12:00"))).To(BeEmpty())

		t = scheduled("30 2 * * *", "Europe/Berlin", "2026-10-24 12:00")
		Expect(look(t, at("2026-10-25 12:00"))).To(Equal([]string{"10-25 00:30"}), "the repeated hour has one tick")
	})

	It("starts nothing for the past when its times are edited, and loses no tick when the rest is", func() {
		t := scheduled("0 2 * * *", "", "2026-06-01 00:00")
		Expect(look(t, at("2026-06-01 03:00"))).To(HaveLen(1))
		t.Generation, t.Spec.Schedules[0].Cron = 2, "0 4 * * *"
		Expect(look(t, at("2026-06-01 05:00"))).To(BeEmpty())

		t.Generation, t.Spec.Schedules[0].Inputs = 3, map[string]v1alpha1.Text{"repo": "shop"}
		t.Spec.Schedules = append([]v1alpha1.Schedule{{Cron: "@hourly"}}, t.Spec.Schedules...)
		Expect(look(t, at("2026-06-02 05:00"))).To(Equal([]string{"06-02 04:00"}))
	})

	It("does not tick again when the clock is set back", func() {
		t := scheduled("@hourly", "", "2026-06-01 01:30")
		Expect(look(t, at("2026-06-01 02:00"))).To(HaveLen(1))
		Expect(look(t, at("2026-06-01 01:59"))).To(BeEmpty())
		Expect(look(t, at("2026-06-01 02:01"))).To(BeEmpty())
	})

	It("is told apart from another with the same times", func() {
		t := template(`schedules: [{cron: "@daily", inputs: {repo: a}}, {cron: "@daily", inputs: {repo: b}}]`)
		t.CreationTimestamp = metav1.NewTime(at("2026-06-01 12:00"))
		due := templateplan.Ticks(t, at("2026-06-02 00:00")).Due
		Expect(due).To(HaveExactElements(HaveField("Inputs", ContainElement("a")), HaveField("Inputs", ContainElement("b"))))
		Expect(due[0].Schedule).NotTo(Equal(due[1].Schedule))
	})

	It("finds a tick that is years away", func() {
		t := scheduled("0 0 29 2 *", "", "2096-03-01 00:00")
		Expect(templateplan.Ticks(t, at("2096-03-01 00:00")).Next).To(BeTemporally("==", at("2104-02-29 00:00")))
	})
})
