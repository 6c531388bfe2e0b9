package plan_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
)

var _ = Describe("A rewind beside a task that keeps its result", func() {
	const branching = `
agents: [{name: writer, tools: [Bash]}, {name: thinker}]
tasks:
- {name: build, agent: writer}
- {name: check, agent: thinker, outcomes: [complete, incomplete]}
- {name: more, agent: MORE, onDemand: true}
- {name: publish, agent: writer, blockedBy: [check, more]}
transitions: [{from: check, event: incomplete, to: more}]`
	rewindToBuild := func(agentOfMore string) *sim {
		s := start(strings.Replace(branching, "MORE", agentOfMore, 1))
		s.save("build", 0, "empty")
		s.finish("build", "check:incomplete", "more", "publish")
		Expect(s.request(v1alpha1.ActionRewind, "build", 0)).To(BeEmpty())
		s.prepared()
		return s
	}

	It("runs again what that task's row had sent for, if its files are undone", func() {
		s := rewindToBuild("writer")
		Expect(s.phases()).To(Equal("build/2 Running, check Completed, more/2 Running, publish/2 Blocked"))
		Expect(s.assignment("more").Feedback).To(ConsistOf(HaveField("Task", "check")))
	})

	It("runs again what followed from that row", func() {
		s := rewindToBuild("thinker")
		Expect(s.phases()).To(Equal("build/2 Running, check Completed, more Completed, publish/2 Running"))
	})

	It("brings back no result that was made from an earlier round of that task", func() {
		const spec = `
agents: [{name: writer, tools: [Bash]}, {name: thinker}]
tasks:
- {name: outline, agent: thinker, description: First.}
- {name: draft, agent: writer, blockedBy: [outline]}
- {name: index, agent: writer, blockedBy: [gate]}
- {name: gate, human: true}`
		s := start(spec)
		s.finish("outline", "draft")
		s.answer("gate", v1alpha1.Answer{Outcome: "approved"})
		s.save("index", 0, "the first draft")
		s.finish("index")
		s.apply(parse(strings.Replace(spec, "First.", "Second.", 1)))
		s.finish("outline", "draft")
		s.request(v1alpha1.ActionRewind, "index", 0)
		s.prepared()
		Expect(s.phases()).To(Equal("draft/3 Running, gate Completed, index/2 Running, outline/2 Completed"))
	})
})

var _ = It("keeps a created task with its renamed agent through a rewind", func() {
	const spec = `{agents: [{name: old, tools: [TaskCreate]}], tasks: [{name: plan}]}`
	s := start(spec)
	s.create("plan", "part")
	s.save("plan", 1, "after turn 1")
	s.apply(parse(strings.Replace(spec, "old", "new", 1)))
	Expect(s.request(v1alpha1.ActionRewind, "plan", 2)).To(BeEmpty())
	s.finish("plan")
	Expect(s.task("1").Def.Agent.Name).To(Equal("new"))
})
