package plan_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
)

var _ = DescribeTable("An AgentModel's spent budget names the start of its next period",
	func(period v1alpha1.Period, now, want string) {
		at, err := time.Parse(time.RFC3339, now)
		Expect(err).NotTo(HaveOccurred())
		model := &v1alpha1.AgentModel{Spec: v1alpha1.AgentModelSpec{Budget: &v1alpha1.PeriodBudget{Cost: "1", Period: period}}}
		Expect(plan.ModelOverspent(model, 0, 0.99, at)).To(BeEmpty())
		Expect(plan.ModelOverspent(model, 0, 0.9999999999999999, at)).To(ContainSubstring(want + " 00:00 UTC"))
	},
	Entry("a day, in UTC", v1alpha1.PeriodDay, "2027-03-10T00:30:00+02:00", "2027-03-10"),
	Entry("a week, on its Sunday", v1alpha1.PeriodWeek, "2027-01-03T23:59:59Z", "2027-01-04"),
	Entry("a week, on its Monday", v1alpha1.PeriodWeek, "2027-01-04T00:00:00Z", "2027-01-11"),
	Entry("a long month before a short one", v1alpha1.PeriodMonth, "2027-01-31T12:00:00Z", "2027-02-01"),
	Entry("a month by default", v1alpha1.Period(""), "2027-12-01T00:00:00Z", "2028-01-01"))
