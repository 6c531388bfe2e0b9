package plan_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

var _ = Describe("The tasks whose files a task may replace unread", func() {
	startWith := func(tasks string) *sim {
		s := start("agents: [{name: a, tools: [Write, TaskCreate]}]\n" + tasks)
		s.prepared()
		return s
	}
	of := func(s *sim, id string) []string { return s.assignment(id).Lineage.Tasks }
	const fork = `
tasks:
- {name: plan}
- {name: left, blockedBy: [plan]}
- {name: right, blockedBy: [plan]}
- {name: test, blockedBy: [left, right]}
- {name: review, blockedBy: [test], outcomes: [good, bad]}
transitions: [{from: review, event: bad, to: plan}]`

	It("are those upstream, and in a later round those downstream, but no sibling", func() {
		s := startWith(fork)
		s.finish("plan", "left")
		Expect(of(s, "right")).To(ConsistOf("plan"))
		s.finish("right", "test")
		Expect(of(s, "review")).To(ConsistOf("plan", "left", "right", "test"))
		s.finish("review:bad", "plan", "left")
		Expect(of(s, "right")).To(ConsistOf("plan", "right", "test", "review"))
	})

	It("include a task that sent for it, and what led to that", func() {
		s := startWith(`
tasks: [{name: code}, {name: docs}, {name: test, blockedBy: [code]}, {name: mend, onDemand: true}]
transitions: [{from: test, event: failed, to: mend}]`)
		s.finish("code")
		s.fail("test")
		Expect(of(s, "mend")).To(ConsistOf("code", "test"))
	})

	It("include its creator and the tasks that a blocker created, but not its creator's other tasks", func() {
		s := startWith("tasks: [{name: plan}, {name: report, blockedBy: [plan]}]")
		Expect(s.create("plan", "one", "two")).To(HaveField("IsError", false))
		s.finish("plan", "1")
		Expect(of(s, "2")).To(ConsistOf("plan"))
		s.finish("2")
		Expect(of(s, "report")).To(ConsistOf("plan", "1", "2"))
	})

	It("include its own task after a retry", func() {
		s := startWith("tasks: [{name: code}]")
		s.fail("code")
		s.request(v1alpha1.ActionRetry, "", 0)
		Expect(of(s, "code")).To(ConsistOf("code"))
	})

	It("come with one span for all the siblings that were ahead in the queue", func() {
		s := startWith("parallelism: 1\ntasks: [{name: a}, {name: b}, {name: c}]")
		for _, id := range []string{"a", "b"} {
			s.wait(time.Second)
			s.finish(id)
		}
		whole := protocol.Span{From: s.task("a").Attempt.Started, To: s.task("b").End.Time}
		Expect(s.assignment("c").Lineage.SiblingsWorked).To(HaveExactElements(whole))
	})
})
