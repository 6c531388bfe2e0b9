package plan_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/speccheck"
)

// startGated starts a workflow whose names are checked.
func startGated(text string) *sim {
	s := start(text)
	s.world.Names.Policy = plan.PolicyInForce
	return s
}

// objectionTo returns why approvers keep an edit out, or nil.
func (s *sim) objectionTo(edit string) error {
	spec, err := speccheck.Workflow(parse(edit))
	s.ExpectWithOffset(1, err).NotTo(HaveOccurred())
	return s.state.CheckApprovers(spec)
}

// applyAllowed makes an edit that approvers do not keep out.
func (s *sim) applyAllowed(edit string) {
	s.ExpectWithOffset(1, s.objectionTo(edit)).To(Succeed())
	s.apply(parse(edit))
}

var _ = Describe("A gate that has not passed", func() {
	// spec takes the blockers of gate and of ship, further tasks, and the rows.
	spec := func(gate, ship, tasks, rows string) string {
		return fmt.Sprintf(`{tasks: [{name: code}, {name: test, blockedBy: [code]}, {name: notes},
			{name: gate, human: true, approvers: {users: [alice]}, blockedBy: [%s]},
			{name: ship, blockedBy: [%s]}, %s], transitions: [%s]}`, gate, ship, tasks, rows)
	}
	const onFailure = "{from: code, event: failed, to: side}"

	It("holds back a task that an edit puts behind the handler of its rejection", func() {
		s := startGated(spec("test", "gate", "{name: side, onDemand: true}", "{from: gate, event: rejected, to: side}"))
		s.finish("code", "test", "notes")
		s.answerAs("gate", alice, "rejected")
		s.finish("side")
		s.applyAllowed(spec("test", "gate, side", "{name: side}", ""))
		s.finish("side")
		Expect(s.task("ship").Phase).To(Equal(v1alpha1.Skipped))
		Expect(s.task("ship").Status.Message).To(Equal(`task "gate" ended with "rejected"`))
	})

	DescribeTable("holds back a task when edits hand it a row that was taken elsewhere", func(edits ...string) {
		s := startGated(spec("test", "gate, notes", "", ""))
		s.applyAllowed(spec("test", "gate, notes", "{name: side}, {name: after, blockedBy: [side]}", onFailure))
		s.finish("notes")
		s.fail("code")
		s.finish("side", "after")
		for _, edit := range edits {
			s.applyAllowed(edit)
			if s.task("after").Phase == v1alpha1.Running {
				s.finish("after")
			}
		}
		Expect(s.task("ship").Phase).To(Equal(v1alpha1.Skipped))
	},
		Entry("through that row's task, once the row is gone",
			spec("test", "gate, side", "{name: side}, {name: after, blockedBy: [side]}", "")),
		Entry("through a task that no longer follows from the row",
			spec("test", "gate, after", "{name: side}, {name: after}", onFailure)),
		Entry("through the gate, which then seems not to be needed",
			spec("test, after", "gate, notes", "{name: side}, {name: after}", onFailure),
			spec("test", "gate, notes", "{name: side}, {name: after}", onFailure)),
	)

	It("leaves open the ways around it that the spec had from the start", func() {
		rows := "{from: gate, event: rejected, to: side}, {from: side, event: done, to: ship}"
		s := startGated(spec("test", "gate", "{name: side, onDemand: true}", rows))
		s.finish("code", "test", "notes")
		s.answerAs("gate", alice, "rejected")
		s.finish("side", "ship")
		Expect(s.root()).To(Equal("Completed"))

		s = startGated(`{tasks: [{name: code, outcomes: [safe, risky, again]}, {name: ship, blockedBy: [code, gate]},
			{name: gate, human: true, approvers: {users: [alice]}, onDemand: true}],
			transitions: [{from: code, event: risky, to: gate}, {from: code, event: again, to: code}]}`)
		s.finish("code:again", "code:safe", "ship")
		Expect(s.root()).To(Equal("Completed"))
	})

	DescribeTable("is not left out of a workflow that completes, by a new row", func(row string) {
		s := startGated(spec("test", "gate", "", ""))
		Expect(s.objectionTo(spec("test", "gate", "", row))).To(MatchError(ContainSubstring("could be passed")))
	},
		Entry("from itself", "{from: gate, event: rejected, to: notes}"),
		Entry("from before it", "{from: code, event: done, to: notes}"),
		Entry("from any task", "{from: '*', event: done, to: notes}"),
	)
})

var _ = Describe("A gate with forEach", func() {
	const gate = "{name: gate, human: true, approvers: {users: [alice]}, blockedBy: [fetch], forEach: "

	It("asks about each item again when the work before it is done again", func() {
		const spec = "tasks: [{name: fetch, description: %s}, " + gate + "{task: fetch}}]"
		s := startGated(fmt.Sprintf(spec, "First."))
		s.fetchGives(`["prod"]`)
		s.answerAs("gate.1", alice, "approved")
		s.applyAllowed(fmt.Sprintf(spec, "Other."))
		s.fetchGives(`["prod"]`)
		Expect(s.task("gate.1").Phase).To(Equal(v1alpha1.WaitingInput))
	})

	It("asks only about the rejected items at a retry", func() {
		s := startGated("tasks: [{name: fetch}, " + gate + "{task: fetch}}]")
		s.fetchGives(`["test", "prod"]`)
		s.answerAs("gate.1", alice, "approved")
		s.answerAs("gate.2", alice, "rejected")
		Expect(s.request(v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		Expect(s.phases()).To(Equal("fetch Completed, gate.1 Completed, gate.2/2 WaitingInput, gate/2 Running"))
	})

	It("refuses an edit that empties its list", func() {
		const spec = "{inputs: {list: '%s'}, tasks: [{name: fetch}, " + gate + "{input: list}}]}"
		s := startGated(fmt.Sprintf(spec, "[1, 2]"))
		Expect(s.objectionTo(fmt.Sprintf(spec, "[ ]"))).To(MatchError(ContainSubstring("has an empty list")))
		Expect(s.objectionTo(fmt.Sprintf(spec, "[2]"))).To(Succeed())
	})
})
