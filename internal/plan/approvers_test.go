package plan_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/speccheck"
)

var (
	alice   = v1alpha1.Person{Name: "alice"}
	sam     = v1alpha1.Person{Name: "sam", Groups: []string{"sre"}}
	mallory = v1alpha1.Person{Name: "mallory"}
)

// signed returns a change that answers a task's open question in a person's name.
func (s *sim) signed(id string, by v1alpha1.Person, outcome string) func(*plan.Object) {
	round := s.task(id)
	answer := v1alpha1.Answer{Question: round.Questions.Count, Outcome: outcome}
	signature := by.Sign(v1alpha1.ActOfAnswer(round.UID, round.Attempt.RunID, answer))
	return func(object *plan.Object) { object.Answer, object.Signature = &answer, signature }
}

func (s *sim) answerAs(id string, by v1alpha1.Person, outcome string) {
	s.edit(id, s.signed(id, by, outcome))
}

const gated = `
agents:
- {name: a}
- {name: ops, tools: [Bash], requireApproval: [Bash], approvers: {groups: [sre]}}
tasks:
- {name: code, agent: a}
- {name: prepare, agent: a}
- {name: gate, human: true, blockedBy: [code], approvers: {users: [alice], groups: [sre]}}
- {name: deploy, agent: ops, blockedBy: [gate, prepare]}
transitions:
- {from: gate, event: rejected, to: code}
`

var _ = Describe("A task with approvers", func() {
	var s *sim
	BeforeEach(func() {
		s = start(gated)
		s.world.Names.Policy = plan.PolicyInForce
		s.finish("code", "prepare")
	})
	expectClosed := func(why string) {
		GinkgoHelper()
		Expect(s.task("gate").Phase).To(Equal(v1alpha1.WaitingInput))
		Expect(s.task("gate").Status.Message).To(ContainSubstring(why))
	}

	It("takes only their answers, and keeps their names", func() {
		s.answer("gate", v1alpha1.Answer{Question: 1, Outcome: "approved"})
		expectClosed("is unnamed")
		s.answerAs("gate", mallory, "approved")
		expectClosed("is from mallory, who is not one of: alice, group sre")
		s.answerAs("gate", alice, "approved")
		Expect(s.task("gate").AnsweredBy).To(Equal("alice"))

		s.ask("deploy", protocol.Request{Approval: &protocol.ToolCall{Name: "Bash"}})
		s.answerAs("deploy", alice, "approved")
		Expect(s.task("deploy").Phase).To(Equal(v1alpha1.WaitingInput))
		s.answerAs("deploy", sam, "approved")
		Expect(s.task("deploy").Phase).To(Equal(v1alpha1.Running))
		Expect(s.state.ApprovedBy()).To(Equal([]string{"alice", "sam"}))
	})

	It("takes no answer that was changed under their signature", func() {
		s.edit("gate", func(object *plan.Object) {
			s.signed("gate", alice, "rejected")(object)
			object.Answer = &v1alpha1.Answer{Question: 1, Outcome: "approved"}
		})
		expectClosed("is unnamed")
	})

	It("takes no answer that they gave to another task, whose object now passes for its own", func() {
		answer := v1alpha1.Answer{Question: 1, Outcome: "approved"}
		s.edit("gate", func(object *plan.Object) {
			object.UID, object.Answer = "other", &answer
			object.Signature = alice.Sign(v1alpha1.ActOfAnswer("other", "other-1", answer))
		})
		expectClosed("is unnamed")
	})

	It("takes none without the policy, nor afterwards one that was signed without it", func() {
		s.world.Names.Policy = plan.PolicyMissing
		s.answerAs("gate", alice, "approved")
		expectClosed("install the ValidatingAdmissionPolicy belay-names")
		s.world.Names.Policy = plan.PolicyInForce
		s.settle()
		expectClosed("is unnamed")
		s.answerAs("gate", alice, "approved")
		Expect(s.task("gate").Phase).To(Equal(v1alpha1.Completed))
	})

	It("asks again when a rewind would put an earlier approval back", func() {
		s = start(strings.Replace(gated, "{name: a}", "{name: a, tools: [Write]}", 1))
		s.world.Names.Policy = plan.PolicyInForce
		s.save("code", 1, "first")
		s.finish("code", "prepare")
		s.answerAs("gate", alice, "approved")
		s.finish("deploy")
		s.tell("code", "One more change.")
		s.save("code", 2, "second")
		s.finishHavingHeard("code")
		Expect(s.request(v1alpha1.ActionRewind, "deploy", 0)).To(BeEmpty())
		Expect(s.phases()).To(Equal("code Completed, deploy/2 Blocked, gate/3 WaitingInput, prepare Completed"))
	})

	// edited has pairs of a text in the spec and its replacement.
	check := func(edited ...string) error {
		text := strings.NewReplacer(edited...).Replace(gated)
		Expect(text).NotTo(Equal(gated))
		spec, err := speccheck.Workflow(parse(text))
		Expect(err).NotTo(HaveOccurred())
		return s.state.CheckApprovers(spec)
	}
	const approvers, row = ", approvers: {users: [alice], groups: [sre]}", "event: rejected, to: code"

	DescribeTable("refuses an edit", func(why string, edited ...string) {
		Expect(check(edited...)).To(MatchError(ContainSubstring(why)))
	},
		Entry(nil, `task "gate" admits more`, approvers, ""),
		Entry(nil, `task "gate" admits more`, "[alice]", "[alice, mallory]"),
		Entry(nil, `task "gate" is gone`, "gate", "door"),
		Entry(nil, "no longer a person's", "human: true", "agent: ops, outcomes: [approved, rejected]"),
		Entry(nil, "another first outcome", "human: true", "human: true, outcomes: [rejected, approved]"),
		Entry(nil, "times out sooner", "human: true", "human: true, timeout: 1s"),
		Entry(nil, "another forEach", "human: true", "human: true, forEach: {task: code}", row, "event: failed, to: code"),
		Entry(nil, "could be skipped", "human: true", "human: true, onDemand: true",
			"transitions:", "transitions:\n- {from: prepare, event: failed, to: gate}"),
		Entry(nil, "could be skipped", "name: code,", "name: code, onDemand: true,",
			"transitions:", "transitions:\n- {from: prepare, event: failed, to: code}"),
		Entry(nil, `no longer holds back task "deploy"`, "[gate, prepare]", "[prepare]"),
		Entry(nil, `no longer holds back task "deploy"`, "name: deploy,", "name: deploy, finally: true,"),
		Entry(nil, `no longer holds back task "again"`, "deploy, agent: ops, blockedBy: [gate, prepare]", "again, agent: a"),
		Entry(nil, "could be passed", row, "event: rejected, to: deploy"),
		Entry(nil, "could be passed", row, "event: rejected, to: prepare"),
		Entry(nil, "could be passed", row, "event: rejected, end: Completed"),
		Entry(nil, "could be passed", "transitions:", "transitions:\n- {from: code, event: done, to: deploy}"),
		Entry(nil, `task "deploy" has another agent`, "agent: ops", "agent: a"),
		Entry(nil, `agent "ops" admits more`, ", approvers: {groups: [sre]}", ""),
		Entry(nil, "fewer tools", "tools: [Bash], requireApproval: [Bash]", "tools: [Bash, Read], requireApproval: [Read]"),
	)

	It("refuses an edit that lets more of its items fail", func() {
		const each = "{inputs: {list: '[1]'}, tasks: [{name: gate, human: true, approvers: {users: [alice]}, forEach: {input: list}}]}"
		edited, err := speccheck.Workflow(parse(strings.Replace(each, "input: list", "input: list, maxFailures: 1", 1)))
		Expect(err).NotTo(HaveOccurred())
		Expect(start(each).state.CheckApprovers(edited)).To(MatchError(ContainSubstring("go unapproved")))
	})

	DescribeTable("takes an edit that leaves it as it is", func(edited ...string) {
		Expect(check(edited...)).To(Succeed())
	},
		Entry("with fewer approvers", "users: [alice], ", ""),
		Entry("with another description", "name: code,", "name: code, description: More.,"),
		Entry("with another task before it", "blockedBy: [code]", "blockedBy: [code, prepare]"),
		Entry("with a row that fails", row, "event: rejected, end: Failed"),
		Entry("with a row behind it", "transitions:", "transitions:\n- {from: deploy, event: failed, to: deploy}"),
	)
})

var _ = DescribeTable("Approvers who would never be asked are refused", func(spec string) {
	Expect(speccheck.Workflow(parse(spec))).Error().To(MatchError(ContainSubstring("nothing for them to answer")))
},
	Entry("on a task", "{agents: [{name: a, tools: [Bash]}], tasks: [{name: t, approvers: {users: [alice]}}]}"),
	Entry("on an agent", "{agents: [{name: a, tools: [Bash], approvers: {users: [alice]}}], tasks: [{name: t}]}"),
)
