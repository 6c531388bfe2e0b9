package plan_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

type spec = v1alpha1.AgentWorkflowSpec

var _ = DescribeTable("An edit of a finished workflow works like make", func(edit func(*spec), want string) {
	s := start(diamond)
	s.finish("a", "b", "c", "d")
	edited := parse(diamond)
	edit(&edited)
	s.apply(edited)
	Expect(s.phases()).To(Equal(want))
},
	Entry("the last prompt", func(w *spec) { w.Tasks[3].Description = "New." }, "a Completed, b Completed, c Completed, d/2 Running"),
	Entry("a middle prompt", func(w *spec) { w.Tasks[1].Description = "New." }, "a Completed, b/2 Running, c Completed, d/2 Blocked"),
	Entry("the agent", func(w *spec) { w.Agents[0].Instructions = "New." }, "a/2 Running, b/2 Blocked, c/2 Blocked, d/2 Blocked"),
	Entry("an input", func(w *spec) { w.Inputs = map[string]v1alpha1.Text{"n": "1"} }, "a/2 Running, b/2 Blocked, c/2 Blocked, d/2 Blocked"),
	Entry("a new task", func(w *spec) { w.Tasks = append(w.Tasks, parse(`tasks: [{name: e, blockedBy: [b]}]`).Tasks...) },
		"a Completed, b Completed, c Completed, d Completed, e Running"),
	Entry("a removed task", func(w *spec) { w.Tasks = w.Tasks[:3] }, "a Completed, b Completed, c Completed"),
	Entry("limits, titles and order", func(w *spec) {
		w.Parallelism, w.Timeout, w.Budget.Tokens, w.Inputs = 2, "1h", 5, map[string]v1alpha1.Text{}
		w.Agents[0].MaxTurns, w.Tasks[0].Timeout, w.Tasks[0].Retries, w.Tasks[0].Subject = 3, "1m", 2, "Title"
		w.Tasks[3].BlockedBy, w.Tasks[1], w.Tasks[2] = []v1alpha1.Name{"c", "b"}, w.Tasks[2], w.Tasks[1]
	}, "a Completed, b Completed, c Completed, d Completed"),
)

var _ = Describe("Edits", func() {
	It("identifies a definition in a way that no upgrade may change, or finished tasks would run again", func() {
		s := start(`{inputs: {n: 1}, agents: [{name: x, instructions: Be brief., tools: [Bash], env: [{name: A, value: b}]}], tasks: [{name: a, outcomes: [ok]}]}`)
		Expect(s.task("a").Hash).To(Equal("882398a6f953ecd2515dfc39"))
	})

	It("lets running work finish under an invalid edit, starts nothing, and goes on when it is undone", func() {
		s := start(diamond)
		broken := parse(diamond)
		broken.Tasks[3].BlockedBy = []v1alpha1.Name{"typo"}
		s.apply(broken)
		s.finish("a")
		Expect(s.root()).To(Equal("Failed InvalidSpec"))
		Expect(s.phases()).To(Equal("a Completed, b Pending, c Pending, d Blocked"))
		s.apply(parse(diamond))
		Expect(s.phases()).To(Equal("a Completed, b Running, c Running, d Blocked"))
	})

	It("reruns nothing, and drops nothing, when an agent is renamed", func() {
		const renamed = `{tasks: [{name: plan}], agents: [{tools: [TaskCreate], name: `
		s := start(renamed + `old}]}`)
		s.create("plan", "work")
		s.finish("plan")
		s.apply(parse(renamed + `new}]}`))
		Expect(s.phases()).To(Equal("1 Running, plan Running"))
	})

	It("fails a created task that an edit has put in a cycle", func() {
		s := start(`tasks: [{name: plan}, {name: other}]`)
		s.create("plan", "work")
		s.update("plan", update{TaskID: "1", AddBlockedBy: []string{"other"}})
		s.finish("plan")
		s.apply(parse(`tasks: [{name: plan}, {name: other, blockedBy: [plan]}]`))
		Expect(s.state.Status.Message).To(HaveSuffix("1 -> other -> plan -> 1"))
	})

	It("gives up a clone that the spec no longer asks for", func() {
		s := start(`{agents: [{name: x, tools: [Bash]}], tasks: [{name: a}], workspace: {git: {url: u}}}`)
		s.apply(parse(`tasks: [{name: a}]`))
		Expect(s.state.Scope.Workspace.Preparing).To(BeFalse())
	})

	It("refuses another repository under tasks that have used the files", func() {
		const git = `{agents: [{name: x, tools: [Bash]}], tasks: [{name: a}], workspace: {git: {url: `
		s := start(git + `typo}}}`)
		s.apply(parse(git + `right}}}`))
		Expect(s.state.Scope.Workspace).To(And(HaveField("Preparing", true), HaveField("Preparations", 2)))
		Expect(s.phases()).To(Equal("a Pending"))
		s.prepared()
		s.apply(parse(git + `other}}}`))
		Expect(s.state.Status.Message).To(ContainSubstring("cannot change once a task has used the files"))
	})

	It("runs a lone task again when it is edited or its blocker is, but not when that is replaced", func() {
		task := v1alpha1.AgentTaskSpec{BlockedBy: []string{"first"}}
		s := startLone(task)
		Expect(s.root()).To(Equal("Blocked BlockerMissing"))
		blocker := func(e plan.External) {
			e.Over, e.Passed = true, true
			s.world.External = map[string]plan.External{"first": e}
			s.settle()
		}
		blocker(plan.External{Identity: "1", Round: 1})
		s.finish(statelog.LoneID)
		blocker(plan.External{Identity: "1", Round: 2})
		s.finish(statelog.LoneID)
		blocker(plan.External{Identity: "2", Round: 3})
		Expect(s.phases()).To(Equal("main/2 Completed"))
		task.Description = "Again."
		s.applyLone(task)
		Expect(s.task(statelog.LoneID).Attempt.RunID).To(Equal("main.1-3"))
	})

	It("runs a lone task again when a rewind brings back an earlier round of its blocker", func() {
		s := startLone(v1alpha1.AgentTaskSpec{BlockedBy: []string{"write"}})
		s.world.External = map[string]plan.External{"write": {Identity: "1", Round: 3, Over: true, Passed: true}}
		s.settle()
		s.finish(statelog.LoneID)
		s.world.External = map[string]plan.External{"write": {Identity: "1", Round: 2, Over: true, Passed: true}}
		s.settle()
		Expect(s.phases()).To(Equal("main/2 Running"))
	})
})

var _ = Describe("Retry", func() {
	It("goes on from the failed task's conversation, and keeps the rest", func() {
		s := start(diamond)
		s.finish("a", "c")
		s.fail("b")
		Expect(s.request(v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		Expect(s.phases()).To(Equal("a Completed, b/2 Running, c Completed, d Blocked"))
		Expect(s.assignment("b")).To(And(HaveField("From", &protocol.Origin{RunID: "b.1-1"}), HaveField("Previous", BeNil())))
	})

	It("acts on an id once, even if Git brings it back", func() {
		s := start(`tasks: [{name: a}]`)
		s.fail("a")
		s.request(v1alpha1.ActionRetry, "", 0)
		old := s.world.Request
		Expect(s.request(v1alpha1.ActionRetry, "", 0)).To(Equal("nothing has failed or been cancelled"))
		s.fail("a")
		s.world.Request = old
		s.settle()
		Expect(s.phases()).To(Equal("a/2 Failed"))
	})

	It("is what starts a cancelled workflow again", func() {
		s := start(diamond)
		s.finish("a", "b")
		s.world.Cancel = true
		Expect(s.request(v1alpha1.ActionRetry, "", 0)).To(ContainSubstring("spec.cancel"))
		s.world.Cancel = false
		s.settle()
		Expect(s.phases()).To(Equal("a Completed, b Completed, c Cancelled, d Cancelled"))
		s.request(v1alpha1.ActionRetry, "", 0)
		Expect(s.phases()).To(Equal("a Completed, b Completed, c/2 Running, d Blocked"))
		Expect(s.assignment("c").From).To(HaveField("RunID", "c.1-1"))
	})

	It("runs a failed task again though another has ended the workflow", func() {
		s := start(`{tasks: [{name: a}, {name: b}, {name: c, blockedBy: [b]}], transitions: [{from: a, event: done, end: Completed}]}`)
		s.fail("b")
		s.finish("a")
		s.request(v1alpha1.ActionRetry, "", 0)
		Expect(s.root()).To(Equal("Running"))
		s.finish("b")
		Expect(s.phases()).To(Equal("a Completed, b/2 Completed, c Skipped"))
		Expect(s.root()).To(Equal("Completed EndedByTransition"))
	})

	It("does not run a failed handler beside the task that it handled", func() {
		s := start(`{tasks: [{name: deploy}, {name: undo, onDemand: true}], transitions: [{from: deploy, event: failed, to: undo}]}`)
		s.fail("deploy")
		s.fail("undo")
		s.request(v1alpha1.ActionRetry, "", 0)
		Expect(s.phases()).To(Equal("deploy/2 Running, undo/2 Blocked"))
	})

	It("starts afresh where the attempt to come would have", func() {
		s := start(`tasks: [{name: a, retries: 1}]`)
		s.create("a", "dropped")
		s.fail("a")
		s.world.Cancel = true
		s.settle()
		s.world.Cancel = false
		s.request(v1alpha1.ActionRetry, "", 0)
		Expect(s.assignment("a").From).To(BeNil())
	})

	It("reaches a task that a created task created", func() {
		s := start(`tasks: [{name: a}]`)
		s.create("a", "child")
		s.finish("a")
		s.create("1", "grandchild")
		s.fail("1")
		for range 2 {
			s.request(v1alpha1.ActionRetry, "", 0)
			s.finish("a", "1")
			s.fail("2")
		}
		Expect(s.phases()).To(Equal("1/3 Failed, 2/2 Failed, a/3 Failed"))
	})

	It("notices a volume that is lost before the conversation has a runner again", func() {
		s := start(`{agents: [{name: x, tools: [Bash]}], tasks: [{name: a}]}`)
		s.save("a", 0, "")
		s.fail("a")
		s.world.Runners = nil
		s.request(v1alpha1.ActionRetry, "", 0)
		s.world.Volume.UID = ""
		s.settle()
		Expect(s.root()).To(Equal("Failed WorkspaceLost"))
	})

	It("gives a loop its limit again", func() {
		s := start(review)
		for range 3 {
			s.finish("write", "review:needs-fix")
		}
		s.request(v1alpha1.ActionRetry, "", 0)
		Expect(s.assignment("write").Feedback).To(HaveExactElements(HaveField("RunID", "review.3-1")))
	})

	It("never goes on over a lost volume, and makes the files again", func() {
		s := start(`{agents: [{name: x, tools: [Bash]}], tasks: [{name: a}, {name: b, blockedBy: [a]}]}`)
		s.finish("a")
		s.world.Volume.UID, s.world.Runners = "", nil
		s.settle()
		Expect(s.root()).To(Equal("Failed WorkspaceLost"))
		s.newRunner()
		s.request(v1alpha1.ActionRetry, "", 0)
		Expect(s.phases()).To(Equal("a/2 Running, b/2 Blocked"))
	})
})

var _ = Describe("Rewind", func() {
	It("keeps a sibling that touches no files", func() {
		s := start(diamond)
		s.finish("a", "b", "c", "d")
		Expect(s.request(v1alpha1.ActionRewind, "b", 0)).To(BeEmpty())
		Expect(s.phases()).To(Equal("a Completed, b/2 Running, c Completed, d/2 Blocked"))
		Expect(s.assignment("b")).To(And(HaveField("From", BeNil()), HaveField("Previous", BeNil())))
	})

	It("restores the files of a turn, and redoes a sibling whose files that takes", func() {
		s := start(diamond + "\nagents: [{name: x, tools: [Bash]}]")
		s.finish("a")
		s.save("b", 0, "before b")
		s.save("b", 1, "after turn 1")
		s.save("b", 2, "after turn 2")
		s.finish("b", "c", "d")
		Expect(s.request(v1alpha1.ActionRewind, "b", 9)).To(ContainSubstring("no turn 9"))
		Expect(s.request(v1alpha1.ActionRewind, "b", 2)).To(BeEmpty())
		Expect(s.state.Scope.Workspace.Checkpoint).To(Equal("after turn 1"))
		Expect(s.phases()).To(Equal("a Completed, b/2 Pending, c/2 Pending, d/2 Blocked"))
		s.prepared()
		Expect(s.assignment("b").From).To(Equal(&protocol.Origin{RunID: "b.1-1", Turn: 2}))
	})

	It("brings back an earlier round's result, and the loop's count", func() {
		s := start(review)
		for range 3 {
			s.finish("write", "review:needs-fix")
		}
		Expect(s.request(v1alpha1.ActionRewind, "review-r2", 0)).To(BeEmpty())
		Expect(s.phases()).To(Equal("publish Blocked, review/4 Running, write/2 Completed"))
		Expect(s.assignment("review")).To(And(HaveField("Upstream", HaveExactElements(HaveField("RunID", "write.2-1"))), HaveField("Previous.RunID", "review.1-1")))
		s.finish("review:needs-fix", "write", "review:needs-fix")
		Expect(s.root()).To(Equal("Failed LoopLimitExceeded"))
	})

	It("undoes a branch that the task had led to", func() {
		s := start(`{tasks: [{name: a, outcomes: [ok, more]}, {name: b, onDemand: true}], transitions: [{from: a, event: more, to: b}]}`)
		s.finish("a:more", "b")
		s.request(v1alpha1.ActionRewind, "a", 0)
		s.finish("a:ok")
		Expect(s.phases()).To(Equal("a/2 Completed, b/2 Skipped"))
	})

	It("keeps the tasks created before the turn, and drops those after", func() {
		s := start(`tasks: [{name: a}]`)
		s.create("a", "early")
		s.ask("a", protocol.Request{TaskUpdate: &protocol.TaskUpdate{TaskID: "1", Status: "completed"}})
		s.save("a", 1, "unused")
		s.create("a", "late")
		s.finish("a", "2")
		s.request(v1alpha1.ActionRewind, "a", 2)
		Expect(s.phases()).To(Equal("1 Completed, a/2 Running"))
	})

	It("holds created tasks back again, without the edges that came later", func() {
		s := start(`tasks: [{name: a}]`)
		s.create("a", "one", "two")
		s.save("a", 1, "unused")
		s.update("a", update{TaskID: "2", AddBlockedBy: []string{"1"}})
		s.finish("a", "1", "2")
		s.request(v1alpha1.ActionRewind, "a", 2)
		Expect(s.phases()).To(Equal("1/2 Pending, 2/2 Pending, a/2 Running"))
	})
})
