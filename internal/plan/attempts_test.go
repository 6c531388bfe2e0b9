package plan_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/speccheck"
	"belay.dev/belay/internal/statelog"
)

func askUser(question string) protocol.Request {
	return protocol.Request{AskUser: &protocol.AskUser{Question: question}}
}

// killRunner loses the Pod for a reason, and brings another.
func (s *sim) killRunner(reason string) {
	old := s.world.Runners[0]
	next := plan.Runner{Name: old.Name + "'", UID: old.UID + "'", Pool: "pool", Connected: true}
	old.Loss = plan.Problem{Reason: reason, Message: "it died"}
	s.world.Runners = []plan.Runner{next, old}
	s.settle()
}

var _ = Describe("Attempts", func() {
	It("resumes the same attempt under a new lease", func() {
		s := start(`tasks: [{name: a}]`)
		was := s.task("a").Round
		s.killRunner("Evicted")
		Expect(s.task("a").Round).To(And(HaveField("Attempt.RunID", was.Attempt.RunID), HaveField("Attempt.Lease.ID", Not(Equal(was.Attempt.Lease.ID))), HaveField("Attempt.Lease.Pod", "pod'")))
		Expect(s.events("a")).To(Equal([]string{"Running", "Resumed"}))
		Expect(s.assignment("a").LostRunner).To(Equal("Evicted: it died"))
		Expect(s.assignment("a").LostReason).To(Equal("Evicted"))
	})

	It("fails with the cause after five resumes with no progress, and not with progress", func() {
		s := start(`tasks: [{name: idle}, {name: busy}]`)
		for i := range int64(6) {
			Expect(s.phases()).To(Equal("busy Running, idle Running"))
			s.world.Progress = map[string]int64{s.task("busy").Attempt.RunID: i + 1}
			s.killRunner("OOMKilled")
		}
		Expect(s.phases()).To(Equal("busy Running, idle Failed"))
		Expect(s.task("idle").Status.Reason).To(Equal("OOMKilled"))
	})

	It("keeps a result that arrives with the loss of its Pod and a cancel", func() {
		s := start(`tasks: [{name: a}]`)
		s.file("a", protocol.Request{Finish: &protocol.Finish{Output: "done"}})
		s.world.Cancel = true
		s.killRunner("Deleted")
		Expect(s.root()).To(Equal("Completed"))
	})

	It("retries with a doubling backoff and a new run id, and ends with the last cause", func() {
		s := start(`tasks: [{name: a, retries: 2, retryBackoff: 10s}]`)
		for attempt, backoff := range []time.Duration{10 * time.Second, 20 * time.Second} {
			s.fail("a")
			s.wait(backoff - time.Second)
			Expect(s.phases()).To(Equal("a Pending"))
			s.wait(time.Second)
			Expect(s.task("a").Attempt.Number).To(BeEquivalentTo(attempt + 2))
			Expect(s.assignment("a").From).To(BeNil())
		}
		Expect(s.task("a").Attempt.RunID).To(Equal("a.1-3"))
		s.fail("a")
		Expect(s.task("a").Status).To(Equal(statelog.Status{Phase: v1alpha1.Failed, Reason: "RetryLimitExceeded",
			Message: "all 3 attempts failed, the last with Broken: it broke"}))
	})

	It("goes on with the conversation after a provider's fault, and never retries a final one", func() {
		s := start(`tasks: [{name: a, retries: 5}]`)
		s.ask("a", protocol.Request{Fail: &protocol.Fail{Reason: "Busy", Transient: true}})
		s.wait(time.Minute)
		Expect(s.assignment("a").From).To(Equal(&protocol.Origin{RunID: "a.1-1"}))
		s.ask("a", protocol.Request{Fail: &protocol.Fail{Reason: "NoMoney", Final: true}})
		Expect(s.task("a").Status.Reason).To(Equal("NoMoney"))
	})

	It("does not count waiting for a person, suspension or the rate limit against a task", func() {
		s := start(`tasks: [{name: a, timeout: 10m}]`)
		s.wait(4 * time.Minute)
		s.ask("a", askUser("Which?"))
		s.wait(time.Hour)
		s.answer("a", v1alpha1.Answer{Text: "That."})
		s.world.Suspend = true
		s.settle()
		Expect(s.task("a").Round).To(And(HaveField("Phase", v1alpha1.Suspended), HaveField("Attempt.Lease", BeZero())))
		s.wait(time.Hour)
		s.world.Suspend = false
		s.settle()
		s.world.Queued = map[string]time.Duration{s.task("a").Attempt.RunID: time.Hour}
		s.wait(time.Hour + 5*time.Minute)
		Expect(s.phases()).To(Equal("a Running"))
		Expect(s.last.Wake).To(BeTemporally("~", s.world.Now.Add(time.Minute), time.Second))
		s.wait(time.Minute)
		Expect(s.task("a").Event()).To(Equal("timeout"))
	})

	It("starts no attempt after the workflow's timeout", func() {
		s := start(`{timeout: 5s, tasks: [{name: a, retries: 2, retryBackoff: 4s}, {name: b, blockedBy: [a]}]}`)
		s.wait(2 * time.Second)
		s.fail("a")
		s.wait(4 * time.Second)
		Expect(s.root()).To(Equal("Failed Timeout"))
		Expect(s.phases()).To(Equal("a Cancelled, b Cancelled"))
		Expect(s.task("a").Attempt.Number).To(BeEquivalentTo(1))
	})

	It("shows why no Pod starts, and keeps that as the cause when it gives up", func() {
		s := start(`tasks: [{name: a}, {name: b, blockedBy: [a]}]`)
		s.world.Pools["a"] = plan.Pool{Key: "new", Problem: plan.Problem{Reason: "ImagePullBackOff", Message: "no such image"}}
		s.finish("a")
		Expect(s.state.Status.Message).To(Equal("b-r1: no such image"))
		s.wait(time.Hour)
		Expect(s.task("b").Status).To(And(HaveField("Reason", "StartTimeout"), HaveField("Message", ContainSubstring("no such image"))))
	})

	It("waits without a runner for a spent budget, and goes on with the same attempt", func() {
		s := start(`tasks: [{name: a}]`)
		s.world.Overspent = "spent"
		s.ask("a", protocol.Request{Budget: true})
		Expect(s.root()).To(Equal("WaitingInput BudgetExceeded"))
		Expect(s.last.Pods).To(BeEmpty())
		s.world.Overspent = ""
		s.settle()
		Expect(s.task("a").Round).To(And(HaveField("Attempt.Lease.ID", "a.1-1.2"), HaveField("Attempt.Number", int32(1))))
	})
})

var _ = Describe("People", func() {
	It("uses an answer once, for its own question", func() {
		s := start(`tasks: [{name: a}]`)
		approval := protocol.Request{Approval: &protocol.ToolCall{Name: "Bash", Input: []byte(`{"command":"rm -r x"}`)}}
		first := s.file("a", approval)
		s.settle()
		Expect(s.task("a").Status.Message).To(Equal(`May the agent call Bash with {"command":"rm -r x"}?`))
		Expect(s.last.Pods).To(BeEmpty())
		s.answer("a", v1alpha1.Answer{Outcome: "approved"})
		Expect(s.replies).To(HaveKeyWithValue(first, protocol.Reply{}))

		second := s.file("a", approval)
		s.settle()
		Expect(s.task("a").Status.Message).To(HaveSuffix(`"rm -r x"}?`), "an answer that was used is nothing to complain of")
		s.answer("a", v1alpha1.Answer{Question: 1, Outcome: "approved"})
		Expect(s.task("a").Status.Message).To(ContainSubstring("not for this question, number 2"))
		Expect(s.replies).NotTo(HaveKey(second))
		s.answer("a", v1alpha1.Answer{Question: 2, Outcome: "rejected", Text: "Not that."})
		Expect(s.replies[second]).To(And(HaveField("IsError", true), HaveField("Text", HaveSuffix("Not that."))))
	})

	It("ignores an approval given before there was anything to approve, and names a wrong outcome", func() {
		s := start(`tasks: [{name: build}, {name: approve, human: true, blockedBy: [build]}]`)
		s.answer("approve", v1alpha1.Answer{Outcome: "approved"})
		s.finish("build")
		Expect(s.root()).To(Equal("WaitingInput WaitingForAnswer"))
		s.answer("approve", v1alpha1.Answer{Outcome: "ok"})
		Expect(s.task("approve").Status.Message).To(ContainSubstring("must be one of approved, rejected"))
		s.answer("approve", v1alpha1.Answer{Outcome: "rejected"})
		Expect(s.root()).To(Equal("Failed UnhandledOutcome"))
	})

	It("bounds the wait only where a human task has a timeout", func() {
		s := start(`tasks: [{name: patient, human: true}, {name: urgent, human: true, timeout: 2h}]`)
		s.wait(3 * time.Hour)
		Expect(s.phases()).To(Equal("patient WaitingInput, urgent Failed"))
	})

	It("says why a human task has no AgentTask to answer", func() {
		s := newSim(Default)
		s.world.ObjectProblem = "exceeded quota"
		s.world.Spec, _ = speccheck.Workflow(parse(`tasks: [{name: a, human: true}]`))
		s.pass()
		Expect(s.state.Status.Message).To(Equal("a: exceeded quota"))
	})

	It("tells a running agent of a new requireApproval", func() {
		s := start(`tasks: [{name: a}]`)
		spec := parse(`tasks: [{name: a}]`)
		spec.Agents[0].RequireApproval = []string{"TaskCreate"}
		s.apply(spec)
		Expect(s.assignment("a")).To(And(HaveField("Lease", "a.1-1.2"), HaveField("Agent.RequireApproval", ConsistOf("TaskCreate"))))
	})
})
