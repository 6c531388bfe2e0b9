package plan_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
)

// senders lists the tasks whose results a running task has as feedback.
func (s *sim) senders(id string) (tasks []string) {
	for _, result := range s.assignment(id).Feedback {
		tasks = append(tasks, result.Task)
	}
	return tasks
}

var _ = Describe("Feedback", func() {
	const twoChecks = `
tasks:
- {name: security, outcomes: [clean, found]}
- {name: style, outcomes: [clean, found]}
- {name: fix, onDemand: true}
transitions: [{from: security, event: found, to: fix}, {from: style, event: found, to: fix}]`

	It("goes on to the next round if a second row replaces the one that had it", func() {
		s := start(twoChecks)
		s.finish("security:found", "style:found")
		Expect(s.task("fix").Number).To(BeEquivalentTo(2))
		Expect(s.senders("fix")).To(Equal([]string{"security", "style"}))
	})

	It("is not handed over again once a round has completed with it", func() {
		s := start(twoChecks)
		s.finish("security:found", "fix", "style:found")
		Expect(s.senders("fix")).To(Equal([]string{"style"}))
	})

	It("outlasts an edit during the rework", func() {
		s := start(review)
		s.finish("write", "review:needs-fix")
		spec := parse(review)
		spec.Tasks[0].Description = "Shorter."
		s.apply(spec)
		Expect(s.senders("write")).To(Equal([]string{"review"}))
	})
})

var _ = Describe("An edit after a row has fired", func() {
	const scan = `
transitions: [{from: scan, event: found, to: fix}]
tasks:
- {name: scan, outcomes: [clean, found]}
- {name: fix, onDemand: true}
- {name: ship, blockedBy: [scan, fix]}`
	var s *sim
	BeforeEach(func() {
		s = start(scan)
		s.finish("scan:found")
	})

	It("has the row lead to the task under its new name", func() {
		s.fail("fix")
		s.apply(parse(strings.ReplaceAll(scan, "fix", "mend")))
		Expect(s.phases()).To(Equal("mend Running, scan Completed, ship Blocked"))
		Expect(s.senders("mend")).To(Equal([]string{"scan"}))
	})

	It("leaves the outcome unhandled if it removes the task and the row", func() {
		s.apply(parse(`tasks: [{name: scan, outcomes: [clean, found]}, {name: ship, blockedBy: [scan]}]`))
		Expect(s.phases()).To(Equal("scan Completed, ship Skipped"))
		Expect(s.root()).To(Equal("Failed UnhandledOutcome"))
	})

	It("runs an edited target again, though a later task has sent it back since", func() {
		const looping = `
transitions: [{from: scan, event: found, to: fix}, {from: verify, event: bad, to: fix}]
tasks:
- {name: scan, outcomes: [clean, found]}
- {name: fix, onDemand: true, description: First.}
- {name: verify, blockedBy: [fix], outcomes: [good, bad]}`
		s := start(looping)
		s.finish("scan:found", "fix", "verify:bad")
		s.apply(parse(strings.Replace(looping, "First.", "Second.", 1)))
		Expect(s.phases()).To(Equal("fix/3 Running, scan Completed, verify/2 Blocked"))
	})

	It("runs a task that it adds behind the row's target", func() {
		s.finish("fix", "ship")
		s.apply(parse(scan + "\n- {name: announce, blockedBy: [scan, ship]}"))
		Expect(s.task("announce").Phase).To(Equal(v1alpha1.Running))
	})
})

var _ = Describe("A row's limit", func() {
	It("counts as it did then after a rewind to before a retry", func() {
		s := start(`
tasks: [{name: write}, {name: review, blockedBy: [write], outcomes: [good, fix]}]
transitions: [{from: review, event: fix, to: write, limit: 2}]`)
		s.finish("write", "review:fix", "write", "review:fix", "write", "review:fix")
		s.request(v1alpha1.ActionRetry, "", 0)
		s.send(v1alpha1.Request{Action: v1alpha1.ActionRewind, Task: "write", Round: 2})
		s.finish("write", "review:fix", "write", "review:fix")
		Expect(s.root()).To(Equal("Failed LoopLimitExceeded"))
	})
})

var _ = It("says why a workflow that a row has completed is not retried", func() {
	s := start(`{tasks: [{name: a}], transitions: [{from: a, event: failed, end: Completed}]}`)
	s.fail("a")
	Expect(s.request(v1alpha1.ActionRetry, "", 0)).To(ContainSubstring("a transition has ended the workflow"))
})
