package plan_test

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

func (s *sim) create(creator string, subjects ...string) (last protocol.Reply) {
	for _, subject := range subjects {
		last = s.ask(creator, protocol.Request{TaskCreate: &protocol.TaskCreate{Subject: subject}})
	}
	return last
}

type update = protocol.TaskUpdate

func (s *sim) update(caller string, u update) protocol.Reply {
	return s.ask(caller, protocol.Request{TaskUpdate: &u})
}

func refusal(text string) OmegaMatcher {
	return And(HaveField("IsError", true), HaveField("Text", ContainSubstring(text)))
}

var _ = Describe("Tasks that agents create", func() {
	const planner = `tasks: [{name: plan}, {name: sum, blockedBy: [plan]}]`

	It("journals a description once for each object, and not with every change", func() {
		s := start(planner)
		s.ask("plan", protocol.Request{TaskCreate: &protocol.TaskCreate{Subject: "part", Description: "Long."}})
		s.update("plan", update{TaskID: "1", Subject: "renamed"})
		Expect(asJSON(s.last.Records)).To(And(ContainSubstring("renamed"), Not(ContainSubstring("Long."))))
		s.finish("plan")
		Expect(s.assignment("1").Description).To(Equal("Long."))
	})

	It("refuses to make a log longer that is at its limit, and lets the work end", func() {
		s := start(planner)
		s.create("plan", "part")
		s.state.LogSize = 65 << 20
		Expect(s.update("plan", update{TaskID: "1", Subject: "renamed"})).To(refusal("limit of 64 MiB"))
		s.state.LogSize = 65 << 20 // The state has been reduced anew.
		s.finish("plan")
		Expect(s.phases()).To(Equal("1 Running, plan Running, sum Blocked"))
	})

	It("holds them while their creator plans, then runs them in order before its dependent", func() {
		s := start(planner + "\nparallelism: 1")
		s.create("plan", "top", "left", "right", "bottom")
		s.update("plan", update{TaskID: "1", AddBlocks: []string{"2", "3"}})
		s.update("plan", update{TaskID: "4", AddBlockedBy: []string{"2", "3"}})
		Expect(s.phases()).To(Equal("1 Pending, 2 Blocked, 3 Blocked, 4 Blocked, plan Running, sum Blocked"))
		s.finish("plan", "1", "2", "3")
		Expect(s.phases()).To(Equal("1 Completed, 2 Completed, 3 Completed, 4 Running, plan Running, sum Blocked"))
		s.finish("4")
		Expect(s.last.Outputs).To(ContainElement(HaveField("Created", HaveLen(4))))
		Expect(s.task("sum").Phase).To(Equal(v1alpha1.Running))
	})

	It("frees a waiting creator's slot, and answers it later", func() {
		s := start(planner + "\nparallelism: 1")
		s.create("plan", "work")
		wait := s.file("plan", protocol.Request{TaskOutput: &protocol.TaskOutput{TaskID: "1"}})
		s.settle()
		s.finish("1")
		Expect(s.replies[wait]).To(Equal(protocol.Reply{Text: "Task 1 is completed.", OutputOf: "1.1-1"}))
		Expect(s.events("plan")).To(Equal([]string{"Running"}))
	})

	It("ends a wait at its timeout, and refuses one that could never end", func() {
		s := start(planner)
		s.create("plan", "work")
		wait := s.file("plan", protocol.Request{TaskOutput: &protocol.TaskOutput{TaskID: "1", Timeout: 5000}})
		s.settle()
		s.wait(5 * time.Second)
		Expect(s.replies[wait].Text).To(ContainSubstring("timed out"))
		Expect(s.ask("plan", protocol.Request{TaskOutput: &protocol.TaskOutput{TaskID: "sum"}})).To(refusal("plan -> sum -> plan"))
	})

	It("gives a task to exactly one of ten who claim it in one pass", func() {
		var tasks []string
		for i := range 10 {
			tasks = append(tasks, fmt.Sprintf("{name: t%d}", i))
		}
		s := start("tasks: [" + strings.Join(tasks, ",") + "]")
		s.create("t0", "prize")
		clear(s.replies)
		for i := range 10 {
			s.file(fmt.Sprint("t", i), protocol.Request{TaskUpdate: &update{TaskID: "1", Owner: new("self")}})
		}
		s.settle()
		var lost map[int64]protocol.Reply
		Expect(s.replies).To(And(HaveLen(10), ContainElement(refusal("already claimed"), &lost)))
		Expect(lost).To(HaveLen(9))
	})

	It("changes nothing when a call is repeated", func() {
		s := start(planner)
		Expect(s.create("plan", "a", "b", "a").Text).To(HavePrefix(`{"id":"1"`))
		for _, u := range []update{{TaskID: "2", AddBlockedBy: []string{"1"}}, {TaskID: "1", Owner: new("self")}, {TaskID: "1", Owner: new("")},
			{TaskID: "1", Status: "completed", Output: "x"}, {TaskID: "2", Status: "deleted"}} {
			Expect(s.update("plan", u).IsError).To(BeFalse())
			was := snapshot(s.state)
			Expect(s.update("plan", u).IsError).To(BeFalse())
			Expect(snapshot(s.state)).To(Equal(was))
		}
		Expect(s.phases()).To(Equal("1 Completed, plan Running, sum Blocked"))
	})

	It("refuses a claim behind an open blocker, until that is deleted", func() {
		s := start(planner)
		s.create("plan", "a", "b")
		s.update("plan", update{TaskID: "2", AddBlockedBy: []string{"1"}})
		Expect(s.update("plan", update{TaskID: "2", Status: "in_progress"})).To(refusal("blocked by 1"))
		s.update("plan", update{TaskID: "1", Status: "deleted"})
		Expect(s.update("plan", update{TaskID: "2", Status: "in_progress"}).Text).To(ContainSubstring(`"owner":"self","blockedBy":[]`))
	})

	It("names the cycle that an edge would close, through the creator too", func() {
		s := start(planner)
		s.create("plan", "a", "b")
		s.update("plan", update{TaskID: "2", AddBlockedBy: []string{"1"}})
		Expect(s.update("plan", update{TaskID: "1", AddBlockedBy: []string{"2"}})).To(refusal("1 -> 2 -> 1"))
		Expect(s.update("plan", update{TaskID: "1", AddBlockedBy: []string{"sum"}})).To(refusal("1 -> sum -> plan -> 1"))
	})

	It("releases to the runners what was claimed and not finished", func() {
		s := start(planner)
		s.create("plan", "a")
		s.update("plan", update{TaskID: "1", Owner: new("self")})
		s.finish("plan")
		Expect(s.task("1").Round).To(And(HaveField("Attempt.ClaimedBy", ""), HaveField("Attempt.Lease.Pod", "pod")))
	})

	It("fails the creator with them, and a retry goes on with both", func() {
		s := start(planner)
		s.create("plan", "good", "bad")
		s.finish("plan", "1")
		s.fail("2")
		Expect(s.task("plan").Status.Reason).To(Equal("CreatedTaskFailed"))
		s.request(v1alpha1.ActionRetry, "", 0)
		Expect(s.phases()).To(Equal("1 Completed, 2/2 Running, plan/2 Running, sum Blocked"))
		s.finish("plan", "2", "sum")
		Expect(s.root()).To(Equal("Completed"))
	})

	It("fails the creator of a task that another's failure has skipped, but not of one that it stopped", func() {
		s := start(`tasks: [{name: plan}, {name: other}]`)
		s.create("plan", "needs other", "stopped", "needs the stopped one")
		s.update("plan", update{TaskID: "1", AddBlockedBy: []string{"other"}})
		s.update("plan", update{TaskID: "3", AddBlockedBy: []string{"2"}})
		s.ask("plan", protocol.Request{TaskStop: &protocol.TaskStop{TaskID: "2"}})
		s.fail("other")
		s.finish("plan")
		Expect(s.task("plan").Status.Reason).To(Equal("CreatedTaskFailed"))
		s.request(v1alpha1.ActionRetry, "", 0)
		s.finish("plan", "other", "1")
		Expect(s.phases()).To(Equal("1 Completed, 2 Cancelled, 3 Skipped, other/2 Completed, plan/2 Completed"))
	})

	It("lets nothing that a model writes widen what it may do", func() {
		s := start(`
agents: [{name: boss, tools: [TaskCreate], delegatesTo: [hand]}, {name: hand}, {name: root, tools: [Bash]}]
tasks: [{name: plan, agent: boss}, {name: other, agent: hand}]
maxCreatedTasks: 3
maxTaskDepth: 1`)
		delegate := func(agent string) protocol.Reply {
			return s.ask("plan", protocol.Request{TaskCreate: &protocol.TaskCreate{Subject: "x", Agent: agent}})
		}
		Expect(delegate("root")).To(refusal(`may not create tasks for agent "root"`))
		Expect(delegate("hand").IsError).To(BeFalse())
		Expect(s.update("plan", update{TaskID: "other", Status: "completed"})).To(refusal("belongs to the workflow"))
		Expect(s.create("other", "x")).To(refusal("may not do that"))
		s.create("plan", "second")
		s.ask("plan", protocol.Request{TaskOutput: &protocol.TaskOutput{TaskID: "2", Timeout: 1}})
		s.wait(time.Second)
		Expect(s.create("2", "deeper")).To(refusal("1 levels deep"))
		Expect(s.create("plan", "third", "fourth")).To(refusal("3 tasks, which is the limit"))
	})
})
