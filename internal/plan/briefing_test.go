package plan_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

var _ = Describe("What the built-in agent is told and may ask", func() {
	const flow = `
agents:
- {name: a, tools: [Read]}
- {name: b, tools: [Bash, TaskCreate], delegatesTo: [a]}
tasks:
- {name: plan, agent: a}
- {name: aside, agent: a}
- {name: code, agent: b, blockedBy: [plan], timeout: 5m}
- {name: review, agent: a, blockedBy: [code], outcomes: [good, bad]}`
	outputOf := func(id string) protocol.Request {
		return protocol.Request{TaskOutput: &protocol.TaskOutput{TaskID: id}}
	}

	It("has the results further upstream, and no others", func() {
		s := start(flow)
		s.finish("plan", "aside", "code")
		Expect(s.assignment("review").Earlier).To(Equal([]string{"plan"}))
		Expect(s.ask("review", outputOf("plan")).OutputOf).To(Equal(s.task("plan").Attempt.RunID))
		Expect(s.ask("review", outputOf("aside")).Text).To(Equal("This agent may not do that."))
	})

	It("has the descriptions, of which only those of outcomes rerun a task", func() {
		s := start(flow)
		s.finish("plan", "aside")
		spec := parse(flow)
		spec.Agents[0].Description = "Reads."
		s.apply(spec)
		Expect(s.assignment("code")).To(And(HaveField("Timeout", 5*time.Minute),
			HaveField("Agent.Delegates", map[string]string{"a": "Reads."})))
		s.finish("code", "review:good")
		spec.Tasks[3].OutcomeDescriptions = map[string]v1alpha1.OutcomeDescription{"bad": "A test fails."}
		s.apply(spec)
		Expect(s.assignment("review").OutcomeDescriptions).To(Equal(map[string]string{"bad": "A test fails."}))
		Expect([]int32{s.task("plan").Number, s.task("code").Number, s.task("review").Number}).To(Equal([]int32{1, 1, 2}))
	})

	It("can have its status name the jobs that it waits for", func() {
		s := start(flow)
		s.finish("plan")
		s.ask("code", protocol.Request{Waiting: &protocol.Waiting{Jobs: []string{"bg_0001"}}})
		Expect(s.task("code").Status).To(And(HaveField("Phase", v1alpha1.Running), HaveField("Reason", "WaitingForJobs"),
			HaveField("Message", HaveSuffix("bg_0001"))))
		s.ask("code", protocol.Request{Waiting: &protocol.Waiting{}})
		Expect(s.task("code").Status.Reason).To(BeEmpty())
	})
})
