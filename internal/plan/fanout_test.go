package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/speccheck"
)

// triage has a fan-out between two tasks. more is further fields of its forEach.
func triage(more string) string {
	return `tasks:
- {name: fetch}
- {name: judge, blockedBy: [fetch], forEach: {task: fetch, ` + more + `}}
- {name: sum, blockedBy: [judge]}`
}

func (s *sim) running() (ids []string) {
	for _, round := range s.state.Rounds {
		if onRunner(round) {
			ids = append(ids, round.ID)
		}
	}
	return ids
}

// handedOn lists the results of a fan-out's items, as in "7 done".
func (s *sim) handedOn(id string) (results []string) {
	for _, result := range s.created[s.task(id).Attempt.RunID] {
		results = append(results, result.Item+" "+result.Event)
	}
	return results
}

var _ = Describe("forEach", func() {
	It("runs so many items at once, hands on every result, and retries only the failures", func() {
		s := start(triage("path: /tickets, parallelism: 2, maxFailures: 1"))
		s.fetchGives(`{"tickets": [7, "eight", {"id": 9}]}`)
		Expect(s.running()).To(Equal([]string{"judge.1", "judge.2"}))
		Expect(s.task("judge.3").Status.Reason).To(Equal(v1alpha1.ReasonWaitingForSlot))
		Expect(s.assignment("judge.2").Item).To(MatchJSON(`"eight"`))
		Expect(s.assignment("judge.2").Upstream).To(BeEmpty(), "no item pays for the whole list")

		s.fail("judge.1")
		s.finish("judge.3")
		Expect(s.task("judge").Status.Message).To(Equal("1 of 3 items have completed, and 1 failed"))
		s.finish("judge.2")
		Expect(s.handedOn("judge")).To(Equal([]string{"7 failed", `"eight" done`, `{"id":9} done`}))
		Expect(s.task("judge").Result.Output).To(Equal("2 of 3 items completed. Failed: judge.1."))
		s.finish("sum")
		Expect(s.root()).To(Equal("Completed ItemsFailed"))

		Expect(s.request(v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		Expect(s.phases()).To(Equal("fetch Completed, judge.1/2 Running, judge.2 Completed, judge.3 Completed, " +
			"judge/2 Running, sum/2 Blocked"))
		Expect(s.assignment("judge.1").From).NotTo(BeNil(), "its conversation goes on")
		s.finish("judge.1", "sum")
		Expect(s.handedOn("judge")).To(Equal([]string{"7 done", `"eight" done`, `{"id":9} done`}))
		Expect(s.root()).To(Equal("Completed"))
	})

	It("starts no more items past maxFailures, and lets those under way finish", func() {
		s := start(triage("parallelism: 2"))
		s.fetchGives("[1, 2, 3]")
		s.fail("judge.1")
		Expect(s.phases()).To(ContainSubstring("judge Running, judge.1 Failed, judge.2 Running, judge.3 Cancelled"))
		s.finish("judge.2")
		Expect(s.root()).To(Equal("Failed TaskFailed"))
		Expect(s.state.Status.Message).To(ContainSubstring("1 of 3 items failed, and maxFailures is 0; judge.1: Broken: it broke"))

		s.request(v1alpha1.ActionRetry, "", 0)
		Expect(s.running()).To(ConsistOf("judge.1", "judge.3"))
	})

	It("completes with an empty list", func() {
		s := start(triage(""))
		s.fetchGives("[]")
		Expect(s.phases()).To(Equal("fetch Completed, judge Completed, sum Running"))
	})

	It("gives each item the task's retries and timeout", func() {
		s := start(`{inputs: {l: [1, 2]}, tasks: [{name: t, retries: 1, timeout: 1m, forEach: {input: l, maxFailures: 1}}]}`)
		s.finish("t.1")
		for _, pause := range []time.Duration{time.Minute, 2 * time.Second, time.Minute} {
			s.wait(pause)
		}
		Expect(s.task("t.2").Attempt.Number).To(BeEquivalentTo(2))
		Expect(s.handedOn("t")).To(Equal([]string{"1 done", "2 timeout"}))
	})

	It("keeps its items through a suspension, a cancel and a spent budget", func() {
		s := start(`{inputs: {l: [1, 2, 3]}, tasks: [{name: t, forEach: {input: l, parallelism: 1}}]}`)
		s.world.Overspent = "it is spent"
		s.finish("t.1")
		Expect(s.root()).To(Equal("WaitingInput BudgetExceeded"))
		s.world.Overspent, s.world.Suspend = "", true
		s.settle()
		Expect(s.running()).To(BeEmpty())
		s.world.Suspend = false
		s.settle()
		s.world.Cancel = true
		s.settle()
		Expect(s.phases()).To(Equal("t Cancelled, t.1 Completed, t.2 Cancelled, t.3 Cancelled"))
		s.world.Cancel = false
		s.request(v1alpha1.ActionRetry, "", 0)
		s.finish("t.3", "t.2")
		Expect(s.phases()).To(Equal("t.1 Completed, t.2/2 Completed, t.3 Completed, t/2 Completed"))
	})

	Describe("with a changed list", func() {
		const spec = `{inputs: {l: %s}, tasks: [{name: setup}, {name: t, blockedBy: [setup], forEach: {input: l}}]}`

		It("knows items by their content, and runs only new and failed ones", func() {
			s := start(fmt.Sprintf(spec, `'[{"a": 1, "b": 2}, 2, 3, 4, 4]'`))
			s.finish("setup", "t.1", "t.3", "t.4", "t.5")
			Expect(s.assignment("t.2").Inputs).To(BeEmpty())
			s.fail("t.2")
			s.apply(parse(fmt.Sprintf(spec, `'[5, 4, 2, {"b": 2, "a": 1}]'`)))
			s.finish("setup")
			Expect(s.running()).To(ConsistOf("t.2", "t.6"))
			s.finish("t.2", "t.6")
			Expect(s.handedOn("t")).To(Equal([]string{"5 done", "4 done", "2 done", `{"a":1,"b":2} done`}))
		})

		It("leaves an item on its runner if the list still has it", func() {
			s := start(fmt.Sprintf(spec, "[1, 2]"))
			s.finish("setup")
			lease := s.task("t.1").Attempt.Lease
			s.apply(parse(fmt.Sprintf(spec, "[1]")))
			Expect(s.assignment("t.1").Upstream).To(HaveLen(1))
			s.finish("setup")
			Expect(s.running()).To(ConsistOf("t.1"))
			Expect(s.task("t.1").Attempt.Lease).To(Equal(lease))
		})

		It("keeps results when the task that gives the list is edited", func() {
			s := start(triage(""))
			s.fetchGives("[1]")
			s.finish("judge.1")
			s.apply(parse(strings.Replace(triage(""), "{name: fetch}", "{name: fetch, description: More.}", 1)))
			s.fetchGives("[1, 2]")
			Expect(s.running()).To(ConsistOf("judge.2"))
		})
	})

	DescribeTable("runs all items again", func(change func(*sim, v1alpha1.AgentWorkflowSpec)) {
		spec := parse(`
inputs: {l: [1, 2]}
tasks:
- {name: setup}
- {name: t, blockedBy: [setup], forEach: {input: l}}
- {name: check, blockedBy: [t], outcomes: [good, bad]}
transitions: [{from: check, event: bad, to: t}]`)
		s := newSim(Default)
		s.apply(*spec.DeepCopy())
		s.finish("setup", "t.1", "t.2")
		change(s, spec)
		if onRunner(s.task("setup")) {
			s.finish("setup")
		}
		Expect(s.phases()).To(ContainSubstring("t.1/2 Running, t.2/2 Running"))
	},
		Entry("after an edit", func(s *sim, spec v1alpha1.AgentWorkflowSpec) {
			spec.Tasks[1].Description = "Do it better."
			s.apply(spec)
		}),
		Entry("after an edit of another blocker", func(s *sim, spec v1alpha1.AgentWorkflowSpec) {
			spec.Tasks[0].Description = "Do it better."
			s.apply(spec)
		}),
		Entry("after an edit of another input", func(s *sim, spec v1alpha1.AgentWorkflowSpec) {
			spec.Inputs["tone"] = "dry"
			s.apply(spec)
		}),
		Entry("for rework, each with the feedback and its own last result", func(s *sim, _ v1alpha1.AgentWorkflowSpec) {
			s.finish("check:bad")
			Expect(s.assignment("t.2").Feedback).To(ConsistOf(HaveField("Task", "check")))
			Expect(s.assignment("t.2").Previous.Task).To(Equal("t.2"))
		}),
		Entry("after a rewind", func(s *sim, _ v1alpha1.AgentWorkflowSpec) {
			Expect(s.request(v1alpha1.ActionRewind, "t.1", 0)).To(ContainSubstring(`rewind to task "t"`))
			Expect(s.request(v1alpha1.ActionRewind, "t", 0)).To(BeEmpty())
			Expect(s.assignment("t.2").Previous).To(BeNil())
		}),
	)

	It("is rewound to before its first try after a retry, and its files are those of its items", func() {
		s := start("agents: [{name: a, tools: [Bash]}]\n" + triage("parallelism: 1"))
		s.fetchGives("[1, 2]")
		s.save("judge.1", 0, "clean")
		s.save("judge.1", 1, "first")
		s.finish("judge.1")
		s.fail("judge.2")
		Expect(s.request(v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		s.save("judge.2", 0, "first")
		s.save("judge.2", 1, "second")
		s.finish("judge.2")
		versions := s.world.Past.VersionsOf(s.task("judge").Name)
		Expect(versions).To(Equal(protocol.Versions{Before: "clean", After: "second"}))

		Expect(s.request(v1alpha1.ActionRewind, "judge", 0)).To(BeEmpty())
		Expect(s.state.Scope.Workspace.Checkpoint).To(Equal("clean"))
	})

	It("drops the tasks that a rewind brings back from before it was a fan-out", func() {
		spec := parse(`{inputs: {l: [1]}, agents: [{name: a, tools: [Bash, TaskCreate]}], tasks: [{name: t}, {name: other}]}`)
		s := newSim(Default)
		s.apply(*spec.DeepCopy())
		s.create("t", "child")
		s.save("t", 1, "after t")
		s.save("other", 1, "after other")
		spec.Tasks[0].ForEach = &v1alpha1.ForEach{Input: "l"}
		s.apply(spec)
		Expect(s.request(v1alpha1.ActionRewind, "other", 2)).To(BeEmpty())
		Expect(s.task("1")).To(BeNil())
	})

	It("asks a person about each item, and takes one rejection for a rejection", func() {
		s := start(`{inputs: {l: [eu, us]}, tasks: [{name: ok, human: true, forEach: {input: l}}, {name: ship, blockedBy: [ok]}]}`)
		Expect(s.task("ok.2").Questions.Open.Text).To(Equal("us\n\nDo it."))
		s.answer("ok.1", v1alpha1.Answer{Outcome: plan.Rejected})
		s.answer("ok.2", v1alpha1.Answer{Outcome: plan.Approved})
		Expect(s.root()).To(Equal("Failed UnhandledOutcome"))

		s.request(v1alpha1.ActionRetry, "", 0)
		Expect(s.phases()).To(Equal("ok.1/2 WaitingInput, ok.2 Completed, ok/2 Running, ship Blocked"))
	})

	It("keeps text out of IDs, and a long name within a label", func() {
		name := strings.Repeat("n", 63)
		s := start(`{inputs: {l: ["../x\n\e[2J"]}, tasks: [{name: ` + name + `, forEach: {input: l}}]}`)
		item := s.items(name)[0]
		Expect(item.ID).To(MatchRegexp(`^[a-z0-9]{1,60}\.1$`))
		Expect(item.Def.Subject).To(Equal("../x [2J"))
	})

	DescribeTable("fails at once for a list that it cannot use", func(path, output, message string) {
		s := start(triage("path: '" + path + "'"))
		s.fetchGives(output)
		Expect(s.task("judge").Status).To(And(HaveField("Reason", v1alpha1.ReasonInvalidList),
			HaveField("Message", `the output of task "fetch" `+message+
				"; a retry reads the same output, and a rewind to that task gets a new one")))
		Expect(s.items("judge")).To(BeEmpty())
		Expect(s.request(v1alpha1.ActionRewind, "fetch", 0)).To(BeEmpty())
		Expect(s.running()).To(ConsistOf("fetch"))
	},
		Entry(nil, "", "Here: [1]", `is not JSON; it starts with "Here: [1]"`),
		Entry(nil, "", `[{"a":1,"a":2}]`,
			`is not JSON after 8 bytes: duplicate object member name; it starts with "[{\"a\":1,\"a\":2}]"`),
		Entry(nil, "", `{"a": []}`, "is not a list; if it holds one, set forEach.path"),
		Entry(nil, "/a/1", `{"a": [[]]}`, `has nothing at "/a/1"`),
		Entry(nil, "/a~1b", `{"a/b": null}`, `has no list at "/a~1b", but null`),
		Entry("too many", "", asJSON(slices.Repeat([]int{1}, 1001)), "has 1001 items, and the limit is 1000"),
		Entry("too large", "", asJSON([]string{strings.Repeat("x", 32<<10)}), "has 32770 bytes in item 1, and the limit is 32768"),
	)

	It("takes an item that ends in half an emoji", func() {
		Expect(plan.ParseList(`["whole", "half \ud83d"]`, "")).To(HaveExactElements(`"whole"`, "\"half \ufffd\""))
	})

	It("keeps a number exact", func() {
		Expect(plan.ParseList("[12345678901234567890, 1.10]", "")).To(Equal([]string{"12345678901234567890", "1.10"}))
	})

	DescribeTable("is refused in a spec", func(spec, fault string) {
		Expect(speccheck.Workflow(parse(spec))).Error().To(MatchError(ContainSubstring(fault)))
	},
		Entry(nil, `tasks: [{name: a}, {name: b, forEach: {task: a}}]`, `from "a", which is not in its blockedBy`),
		Entry(nil, `tasks: [{name: b, forEach: {input: l}}]`, `the input "l", which this workflow does not have`),
		Entry(nil, `{inputs: {l: 3}, tasks: [{name: b, forEach: {input: l}}]}`, `the input "l", which is not a list`),
		Entry(nil, `{inputs: {l: []}, tasks: [{name: a, forEach: {input: l}}, {name: b, blockedBy: [a], forEach: {task: a}}]}`,
			"put a task between them"),
	)
})
