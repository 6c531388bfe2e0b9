package plan_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("The writers that a task is told of", func() {
	const fork = `
agents: [{name: a, tools: [Write]}, {name: reader, tools: [Read]}]
tasks:
- {name: plan, agent: a}
- {name: left, agent: a, blockedBy: [plan]}
- {name: right, agent: a, blockedBy: [plan]}
- {name: after-right, agent: a, blockedBy: [right]}
- {name: look, agent: reader, blockedBy: [plan]}
- {name: test, agent: a, blockedBy: [left, after-right]}
- {name: tidy, agent: a, finally: true}`

	It("are those that can run beside it, now or later", func() {
		s := start(fork)
		s.prepared()
		Expect(s.assignment("plan").Beside).To(BeNil())
		s.finish("plan")
		Expect(s.assignment("left").Beside.Tasks).To(ConsistOf("right", "after-right"))
		Expect(s.assignment("right").Beside.Tasks).To(ConsistOf("left"))
		s.finish("left", "right")
		Expect(s.assignment("after-right").Beside).To(BeNil())
	})

	It("are none where one task runs at a time", func() {
		s := start("parallelism: 1" + fork)
		s.prepared()
		s.finish("plan")
		Expect(s.assignment("left").Beside).To(BeNil())
	})
})
