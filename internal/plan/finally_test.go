package plan_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/speccheck"
)

const withFinally = `
timeout: 30m
agents: [{name: model}, {name: script, command: [sh]}]
tasks:
- {name: work, agent: model, outcomes: [good, bad, enough]}
- {name: next, agent: model, blockedBy: [work]}
- {name: tidy, agent: script, blockedBy: [work], finally: true}
transitions: [{from: "*", event: enough, end: Completed}]`

func (s *sim) cancel() {
	s.world.Cancel = true
	s.settle()
}

var _ = Describe("A finally task", func() {
	DescribeTable("runs after all else, is told how that ended, and holds the end back", func(end func(*sim), root string) {
		s := start(withFinally)
		Expect(s.task("tidy").Status).To(And(HaveField("Phase", v1alpha1.Blocked), HaveField("Reason", v1alpha1.ReasonFinally)))
		end(s)
		Expect(s.running()).To(ConsistOf("tidy"))
		Expect(s.root()).To(Equal("Running Finally"))
		Expect(s.last.Wake).To(BeTemporally("~", s.world.Now.Add(10*time.Minute), time.Second))
		told := s.assignment("tidy").Ending

		s.finish("tidy")
		Expect(s.root()).To(Equal(root))
		status := s.state.Status
		Expect(told).To(Equal(&protocol.Ending{Phase: string(status.Phase), Reason: status.Reason, Message: status.Message}))
	},
		Entry("on completion", func(s *sim) { s.finish("work:good", "next") }, "Completed"),
		Entry("on a failure", func(s *sim) { s.fail("work") }, "Failed TaskFailed"),
		Entry("on the timeout", func(s *sim) { s.wait(30 * time.Minute) }, "Failed Timeout"),
		Entry("on a cancel", (*sim).cancel, "Cancelled Cancelled"),
		Entry("on an unhandled outcome", func(s *sim) { s.finish("work:bad") }, "Failed UnhandledOutcome"),
		Entry("on a transition's end", func(s *sim) { s.finish("work:enough") }, "Completed EndedByTransition"),
	)

	It("is told which tasks may still be stopping, whether or not they block it", func() {
		s := start(withFinally)
		s.finish("work:good")
		s.cancel()
		Expect(s.assignment("tidy").CutShort).To(ConsistOf("next"))
	})

	It("fails a success, and a retry then runs only it", func() {
		s := start(withFinally)
		s.finish("work:good", "next")
		s.wait(10 * time.Minute)
		Expect(s.root()).To(Equal("Failed FinallyFailed"))
		s.request(v1alpha1.ActionRetry, "", 0)
		Expect(s.phases()).To(Equal("next Completed, tidy/2 Running, work Completed"))
	})

	It("hides no failure of the work behind its own, and runs again after a retry", func() {
		s := start(withFinally)
		s.fail("work")
		Expect(s.assignment("tidy").Upstream).To(ConsistOf(HaveField("Event", v1alpha1.EventFailed)))
		s.fail("tidy")
		Expect(s.state.Status.Message).To(And(HavePrefix(`task "work"`), ContainSubstring(`then finally task "tidy"`)))
		s.request(v1alpha1.ActionRetry, "", 0)
		Expect(s.phases()).To(Equal("next Blocked, tidy/2 Blocked, work/2 Running"))
		s.finish("work:good", "next")
		Expect(s.assignment("tidy").Ending.Phase).To(Equal("Completed"))
	})

	It("gives way to a retry after the timeout, which has its whole time again", func() {
		s := start(withFinally)
		s.wait(30 * time.Minute)
		Expect(s.request(v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		s.wait(29 * time.Minute)
		Expect(s.phases()).To(Equal("next Blocked, tidy/2 Blocked, work/2 Running"))
	})

	It("is stopped by neither a cancel nor the workflow's timeout", func() {
		s := start(withFinally)
		s.wait(29 * time.Minute)
		s.finish("work:good", "next")
		s.wait(5 * time.Minute)
		s.cancel()
		s.finish("tidy")
		Expect(s.root()).To(Equal("Completed"))
	})

	It("is not held up by a spent budget if it is a command", func() {
		s := start(withFinally)
		s.finish("work:good")
		s.world.Overspent = "it is spent"
		s.finish("next")
		Expect(s.running()).To(ConsistOf("tidy"))
		s.ask("tidy", protocol.Request{Budget: true})
		Expect(s.task("tidy").End.Reason).To(Equal(v1alpha1.ReasonBudgetExceeded))
	})

	It("waits for a larger budget if it is a model's, until the workflow is cancelled", func() {
		s := start(`tasks: [{name: work}, {name: tidy, finally: true}]`)
		s.world.Overspent = "it is spent"
		s.finish("work")
		Expect(s.root()).To(Equal("WaitingInput BudgetExceeded"))
		s.cancel()
		Expect(s.root()).To(Equal("Failed FinallyFailed"))
	})

	It("does not run in a restored copy, nor without the files that it needs", func() {
		s := start(withFinally)
		s.world.Restored = "it is a copy"
		s.settle()
		Expect(s.root()).To(Equal("Failed Restored"))

		s = start(`
workspace: {checkpoints: false}
agents: [{name: model}, {name: script, command: [sh]}]
tasks: [{name: work, agent: script}, {name: tidy, agent: script, finally: true}, {name: tell, agent: model, finally: true}]`)
		s.world.Volume.UID = ""
		s.settle()
		Expect(s.phases()).To(Equal("tell Running, tidy Cancelled, work Cancelled"))
	})

	DescribeTable("is refused in a spec", func(spec, fault string) {
		Expect(speccheck.Workflow(parse(spec))).Error().To(MatchError(ContainSubstring(fault)))
	},
		Entry(nil, `tasks: [{name: f, finally: true}]`, "every task is a finally task"),
		Entry(nil, `tasks: [{name: a, blockedBy: [f]}, {name: f, finally: true}]`, "a finally task and so runs after it"),
		Entry(nil, `{tasks: [{name: a}, {name: f, finally: true}], transitions: [{from: a, event: failed, to: f}]}`,
			"a finally task takes part in none"),
	)
})
