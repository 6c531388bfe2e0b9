package plan_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

const (
	diamond = `
tasks: [{name: a}, {name: b, blockedBy: [a]}, {name: c, blockedBy: [a]}, {name: d, blockedBy: [b, c]}]`
	review = `
tasks:
- {name: write}
- {name: review, blockedBy: [write], outcomes: [approved, needs-fix]}
- {name: publish, blockedBy: [review]}
transitions: [{from: review, event: needs-fix, to: write, limit: 2}]`
)

var _ = Describe("The graph", func() {
	It("runs a diamond's middle together, and hands its outputs on", func() {
		s := start(diamond)
		Expect(s.phases()).To(Equal("a Running, b Blocked, c Blocked, d Blocked"))
		s.finish("a", "b")
		Expect(s.phases()).To(Equal("a Completed, b Completed, c Running, d Blocked"))
		Expect(s.task("d").Open()).To(Equal([]string{"c-r1"}))
		s.finish("c")
		Expect(s.assignment("d").Upstream).To(HaveExactElements(HaveField("Task", "b"), HaveField("Task", "c")))
		s.finish("d")
		Expect(s.events("d")).To(Equal([]string{"Blocked", "Running", "Completed"}))
		Expect(s.events("")).To(Equal([]string{"Running", "Completed"}))
	})

	It("holds parallelism, and says so", func() {
		s := start(diamond + "\nparallelism: 1")
		s.finish("a")
		Expect(s.phases()).To(Equal("a Completed, b Running, c Pending, d Blocked"))
		Expect(s.task("c").Status.Message).To(ContainSubstring("parallelism"))
	})

	It("skips what follows a failure, finishes the rest, and fails", func() {
		s := start(diamond)
		s.finish("a")
		s.fail("b")
		Expect(s.phases()).To(Equal("a Completed, b Failed, c Running, d Skipped"))
		Expect(s.root()).To(Equal("Running"))
		s.finish("c")
		Expect(s.state.Status).To(Equal(statelog.Status{Phase: v1alpha1.Failed, Reason: "TaskFailed",
			Message: `task "b" ended with "failed": Broken: it broke`}))
	})

	It("fails a task whose outcome is not one of its own", func() {
		s := start(review)
		s.finish("write", "review:fine")
		Expect(s.task("review").Status.Reason).To(Equal("InvalidOutcome"))
	})
})

var _ = Describe("The table", func() {
	It("reworks in new rounds, with the last output and the review", func() {
		s := start(review)
		s.finish("write", "review:needs-fix")
		Expect(s.phases()).To(Equal("publish Blocked, review/2 Blocked, write/2 Running"))
		Expect(s.assignment("write").Previous).To(HaveField("RunID", "write.1-1"))
		Expect(s.assignment("write").Feedback).To(Equal([]protocol.Result{{Task: "review", RunID: "review.1-1", Event: "needs-fix"}}))
		s.finish("write", "review:needs-fix")
		Expect(s.assignment("write").Feedback).To(HaveExactElements(HaveField("RunID", "review.2-1")))
		s.finish("write", "review:approved", "publish")
		Expect(s.root()).To(Equal("Completed"))
	})

	It("fails at the limit, and goes on once that is raised", func() {
		s := start(review)
		for range 3 {
			s.finish("write", "review:needs-fix")
		}
		Expect(s.root()).To(Equal("Failed LoopLimitExceeded"))
		Expect(s.phases()).To(Equal("publish Skipped, review/3 Completed, write/3 Completed"))
		spec := parse(review)
		spec.Transitions[0].Limit = 3
		s.apply(spec)
		Expect(s.phases()).To(Equal("publish Blocked, review/4 Blocked, write/4 Running"))
	})

	It("cancels a superseded round that still runs", func() {
		s := start(`
tasks: [{name: w}, {name: r, blockedBy: [w], outcomes: [ok, fix]}, {name: slow, blockedBy: [w]}]
transitions: [{from: r, event: fix, to: w}]`)
		s.finish("w", "r:fix")
		Expect(s.state.Round(statelog.Key{ID: "slow", Number: 1}).Round).To(And(HaveField("Phase", v1alpha1.Cancelled), HaveField("Attempt.Lease", BeZero())))
	})

	const supplement = `
tasks:
- {name: check, outcomes: [complete, incomplete]}
- {name: more, onDemand: true}
- {name: polish, blockedBy: [more]}
- {name: fast, blockedBy: [check]}
- {name: publish, blockedBy: [check, more]}
transitions: [{from: check, event: incomplete, to: more}]`

	It("takes a branch and skips the other", func() {
		s := start(supplement)
		s.finish("check:incomplete")
		Expect(s.phases()).To(Equal("check Completed, fast Skipped, more Running, polish Blocked, publish Blocked"))
		s.finish("more", "polish", "publish")
		Expect(s.root()).To(Equal("Completed"))
	})

	It("skips an on-demand task once nothing can lead to it, and what needs only it", func() {
		s := start(supplement)
		s.finish("check:complete")
		Expect(s.phases()).To(Equal("check Completed, fast Running, more Skipped, polish Skipped, publish Running"))
	})

	It("does not wait for an on-demand blocker that only the waiting task can lead to", func() {
		s := start(`
tasks: [{name: more, onDemand: true}, {name: check, blockedBy: [draft, more], outcomes: [ok, thin]}, {name: draft}]
transitions: [{from: check, event: thin, to: more}]`)
		s.finish("draft", "check:thin", "more", "check:ok")
		Expect(s.phases()).To(Equal("check/2 Completed, draft Completed, more Completed"))
	})

	It("loops through a fix, and completes since no latest round has failed", func() {
		s := start(`
tasks: [{name: test}, {name: fix, onDemand: true}, {name: deploy, blockedBy: [test]}]
transitions: [{from: test, event: failed, to: fix}, {from: fix, event: done, to: test}]`)
		s.fail("test")
		Expect(s.assignment("fix").Feedback).To(HaveExactElements(HaveField("Output", "Broken: it broke")))
		s.finish("fix", "test", "deploy")
		Expect(s.root()).To(Equal("Completed"))
	})

	It("prefers a named row to *, counts a timeout as failed, and fails after a handler", func() {
		s := start(`
tasks: [{name: a, timeout: 1m}, {name: b}, {name: clean, onDemand: true}, {name: own, onDemand: true}]
transitions: [{from: "*", event: failed, to: clean}, {from: b, event: failed, to: own}]`)
		s.fail("b")
		Expect(s.phases()).To(Equal("a Running, b Failed, clean Blocked, own Running"))
		s.wait(time.Minute)
		s.finish("clean", "own")
		Expect(s.root()).To(Equal("Failed TaskFailed"))
	})

	It("never lets an unrelated rework carry a deploy past a rejection", func() {
		s := start(`
tasks:
- {name: write}
- {name: review, blockedBy: [write], outcomes: [ok, fix]}
- {name: approve, human: true}
- {name: tell, onDemand: true}
- {name: deploy, blockedBy: [review, approve]}
transitions: [{from: approve, event: rejected, to: tell}, {from: review, event: fix, to: write}]`)
		s.answer("approve", v1alpha1.Answer{Outcome: "rejected"})
		s.finish("tell", "write", "review:fix", "write", "review:ok")
		Expect(s.task("deploy").Round).To(And(HaveField("Phase", v1alpha1.Skipped), HaveField("Attempt.Number", BeZero())))
	})

	DescribeTable("ends the workflow at once", func(end, want string) {
		s := start(`
tasks: [{name: a, outcomes: [go, stop]}, {name: b}, {name: c, blockedBy: [a]}]
transitions: [{from: a, event: stop, end: ` + end + `}]`)
		s.finish("a:stop")
		Expect(s.phases()).To(Equal("a Completed, b Cancelled, c Skipped"))
		Expect(s.root()).To(Equal(want))
	}, Entry(nil, "Completed", "Completed EndedByTransition"), Entry(nil, "Failed", "Failed EndedByTransition"))
})

var _ = DescribeTable("A spec that cannot work is refused, and starts nothing", func(spec, message string) {
	s := start(spec)
	Expect(s.root()).To(Equal("Failed InvalidSpec"))
	Expect(s.state.Status.Message).To(ContainSubstring(message))
	Expect(s.state.Rounds).To(BeEmpty())
},
	Entry(nil, `tasks: [{name: x}, {name: a, blockedBy: [x, c]}, {name: b, blockedBy: [a]}, {name: c, blockedBy: [b]}]`, "cycle: a -> c -> b -> a"),
	Entry(nil, `tasks: [{name: a, blockedBy: [a]}]`, "cycle: a -> a"),
	Entry(nil, `tasks: [{name: write, blockedBy: [colect]}]`, `task "write" is blocked by "colect", which is not a task of this workflow`),
	Entry(nil, `tasks: [{name: a, agent: nobody}]`, `names agent "nobody"`),
	Entry(nil, `{agents: [{name: x}, {name: z}], tasks: [{name: a}]}`, "names no agent"),
	Entry(nil, `tasks: [{name: a}, {name: a}]`, `two tasks are named "a"`),
	Entry(nil, `tasks: [{name: a, outcomes: [failed]}]`, "an event of Belay's own"),
	Entry(nil, `tasks: [{name: a, outputSchema: {type: 3}}]`, "cannot be checked"),
	Entry(nil, `{tasks: [{name: a}], transitions: [{from: a, event: finished, to: a}]}`, "ends only with done, failed, timeout"),
	Entry(nil, `{tasks: [{name: a}], transitions: [{from: "*", event: oops, to: a}]}`, "which no task ends with"),
	Entry(nil, `{tasks: [{name: a}], transitions: [{from: a, event: done, to: b}]}`, `leads to "b"`),
	Entry(nil, `{tasks: [{name: a}], transitions: [{from: a, event: done, to: a}, {from: a, event: done, end: Failed}]}`, "two transitions"),
	Entry(nil, `{tasks: [{name: a}, {name: b, onDemand: true}], transitions: [{from: b, event: done, to: b}]}`, "no transition can lead to it"),
	Entry(nil, `{agents: [{name: x, requireApproval: [Bash]}], tasks: [{name: a}]}`, "not one of its tools"),
	Entry(nil, `{agents: [{name: x, tools: [TaskCreate], delegatesTo: [z]}], tasks: [{name: a}]}`, `delegates to "z"`),
	Entry(nil, `{agents: [{name: x, resources: {limits: {memory: 1GB}}}], tasks: [{name: a}]}`, `"1GB" is not a quantity`),
	Entry(nil, `{tasks: [{name: a}], budget: {cost: $5}}`, "no currency sign"),
)
