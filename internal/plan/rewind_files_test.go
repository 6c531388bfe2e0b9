package plan_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

var _ = Describe("A rewind's files", func() {
	const beside = `
agents: [{name: x, tools: [Bash]}]
tasks:
- {name: notes}
- {name: slow}
- {name: gate, human: true, blockedBy: [notes]}
- {name: ship, blockedBy: [gate]}`
	approved := v1alpha1.Answer{Outcome: "approved"}
	restored := func(s *sim) string { return s.state.Scope.Workspace.Checkpoint }

	It("hold what a finished task wrote while another's checkpoint was being saved", func() {
		s := start(beside)
		s.save("notes", 0, "empty")
		s.save("slow", 0, "empty")
		completeSlow := s.beginSaving("slow", 1, "without the notes")
		s.save("notes", 1, "with the notes")
		s.finish("notes")
		completeSlow()
		s.finish("slow")
		Expect(s.request(v1alpha1.ActionRewind, "gate", 0)).To(BeEmpty())
		Expect(restored(s)).To(Equal("with the notes"))
		s.prepared()
		Expect(s.phases()).To(Equal("gate/2 WaitingInput, notes Completed, ship Blocked, slow/2 Running"))
		Expect(s.assignment("slow").From).To(Equal(&protocol.Origin{RunID: "slow.1-1", Turn: 2}))
	})

	It("hold them too when that other checkpoint is complete before the moment", func() {
		s := start(beside)
		completeSlow := s.beginSaving("slow", 0, "without the notes")
		s.save("notes", 1, "with the notes")
		completeSlow()
		s.finish("notes")
		s.request(v1alpha1.ActionRewind, "gate", 0)
		Expect(restored(s)).To(Equal("with the notes"))
	})

	It("go with the turn from which a task beside the target goes on", func() {
		s := start(beside)
		s.save("slow", 0, "empty")
		s.save("slow", 1, "turn 1")
		s.save("slow", 2, "turn 2")
		s.finish("notes")
		s.save("slow", 3, "turn 3")
		s.answer("gate", approved)
		s.save("ship", 0, "turn 3")
		s.finish("slow", "ship")
		s.request(v1alpha1.ActionRewind, "gate", 0)
		Expect(restored(s)).To(Equal("turn 2"))
		s.prepared()
		Expect(s.assignment("slow").From).To(Equal(&protocol.Origin{RunID: "slow.1-1", Turn: 3}))
	})

	It("are restored after a task that reads them has ended, however long that takes", func() {
		s := start(`
agents: [{name: writer, tools: [Bash]}, {name: reader, tools: [Read]}]
tasks: [{name: a, agent: writer}, {name: audit, agent: reader, timeout: 3h}]`)
		s.save("a", 0, "empty")
		s.finish("a")
		s.request(v1alpha1.ActionRewind, "a", 0)
		s.wait(2 * time.Hour)
		s.finish("audit")
		s.prepared()
		Expect(s.phases()).To(Equal("a/2 Running, audit Completed"))
	})

	It("are not looked for on a volume that was replaced in the pass that missed it", func() {
		s := start(`
agents: [{name: writer, tools: [Bash]}, {name: thinker}]
tasks: [{name: idea, agent: thinker}, {name: a, agent: writer, blockedBy: [idea]}]`)
		s.finish("idea")
		s.save("a", 0, "on the first volume")
		s.save("a", 1, "")
		s.fail("a")
		s.world.Volume.UID = "second"
		s.request(v1alpha1.ActionRetry, "", 0)
		s.finish("a")
		Expect(s.request(v1alpha1.ActionRewind, "idea", 0)).To(ContainSubstring("volume has been replaced"))
	})

	It("go with the turn of a retried task whose last writes were never saved", func() {
		s := start(beside)
		s.save("slow", 0, "empty")
		s.save("slow", 1, "turn 1")
		s.fail("slow")
		s.request(v1alpha1.ActionRetry, "", 0)
		s.finish("notes")
		s.request(v1alpha1.ActionRewind, "gate", 0)
		Expect(restored(s)).To(Equal("turn 1"))
		s.prepared()
		Expect(s.assignment("slow").From).To(Equal(&protocol.Origin{RunID: "slow.1-1", Turn: 2}))
	})

	It("are chosen by the journal's order, whatever the clocks say", func() {
		s := start(`{agents: [{name: x, tools: [Bash]}], tasks: [{name: a}, {name: b, blockedBy: [a]}]}`)
		s.save("a", 1, "after a")
		s.wait(time.Minute)
		s.finish("a")
		s.wait(-time.Hour)
		s.save("b", 0, "before b")
		s.save("b", 1, "after turn 1")
		s.finish("b")
		s.request(v1alpha1.ActionRewind, "b", 0)
		Expect(restored(s)).To(Equal("before b"))
		Expect(s.task("a").Number).To(BeEquivalentTo(1))
	})

	It("are never those of a path that an earlier rewind has left", func() {
		s := start(`{agents: [{name: x, tools: [Bash]}], tasks: [{name: a}, {name: gate, human: true, blockedBy: [a]}, {name: b, blockedBy: [gate]}]}`)
		s.save("a", 1, "after a")
		s.finish("a")
		s.answer("gate", approved)
		s.save("b", 0, "before b")
		s.save("b", 1, "after b")
		s.finish("b")
		s.request(v1alpha1.ActionRewind, "gate", 0)
		s.prepared()
		s.answer("gate", approved)
		s.request(v1alpha1.ActionRewind, "gate", 0)
		Expect(restored(s)).To(Equal("before b"))
	})

	It("must have been saved, or the rewind is refused", func() {
		s := start(`{agents: [{name: x, tools: [Bash]}], tasks: [{name: a}, {name: b, blockedBy: [a]}]}`)
		s.save("a", 0, "empty")
		s.save("a", 1, "")
		s.finish("a")
		s.save("b", 0, "")
		s.save("b", 1, "after b")
		s.finish("b")
		Expect(s.request(v1alpha1.ActionRewind, "b", 0)).To(ContainSubstring("not saved then"))
		Expect(s.phases()).To(Equal("a Completed, b Completed"))
		Expect(s.request(v1alpha1.ActionRewind, "a", 0)).To(BeEmpty())
	})
})

var _ = Describe("A rewind's target", func() {
	It("is refused where it could be a task or another's AgentTask, and is taken with a round", func() {
		s := start(`tasks: [{name: notes}, {name: notes-r1, blockedBy: [notes]}]`)
		s.finish("notes", "notes-r1")
		Expect(s.request(v1alpha1.ActionRewind, "notes-r1", 0)).To(ContainSubstring("both a task and the AgentTask"))
		Expect(s.send(v1alpha1.Request{Action: v1alpha1.ActionRewind, Task: "notes-r1", Round: 1})).To(BeEmpty())
		Expect(s.phases()).To(Equal("notes Completed, notes-r1/2 Running"))
		Expect(s.send(v1alpha1.Request{Action: v1alpha1.ActionRewind, Task: "notes", Round: 2})).To(ContainSubstring("has not run"))
	})

	DescribeTable("is refused for a turn of a conversation that an edit has outdated", func(edited int) {
		const chain = `tasks: [{name: a}, {name: b, blockedBy: [a]}]`
		s := start(chain)
		s.finish("a")
		s.save("b", 1, "unused")
		s.world.Suspend = true
		spec := parse(chain)
		spec.Tasks[edited].Description = "New."
		s.apply(spec)
		Expect(s.request(v1alpha1.ActionRewind, "b", 2)).To(ContainSubstring("has been edited since"))
		Expect(s.events("")).NotTo(ContainElement("Rewound"))
	}, Entry("of the task", 1), Entry("upstream", 0))

	It("is refused for a turn that an earlier rewind has undone", func() {
		s := start(`tasks: [{name: a}]`)
		for turn := range int32(5) {
			s.save("a", turn, "unused")
		}
		Expect(s.request(v1alpha1.ActionRewind, "a", 2)).To(BeEmpty())
		Expect(s.request(v1alpha1.ActionRewind, "a", 4)).To(ContainSubstring("no turn 4"))
	})

	It("may be reworked while its files are still being restored", func() {
		s := start(`
agents: [{name: x, tools: [Bash]}]
tasks: [{name: code}, {name: gate, human: true, blockedBy: [code]}, {name: ship, blockedBy: [gate]}]
transitions: [{from: gate, event: rejected, to: code}]`)
		s.save("code", 1, "after code")
		s.finish("code")
		s.answer("gate", v1alpha1.Answer{Outcome: "approved"})
		s.finish("ship")
		s.request(v1alpha1.ActionRewind, "gate", 0)
		s.answer("gate", v1alpha1.Answer{Outcome: "rejected"})
		Expect(s.task("code").Status.Reason).To(Equal("PreparingWorkspace"))
		s.prepared()
		Expect(s.phases()).To(Equal("code/2 Running, gate/3 Blocked, ship/2 Blocked"))
	})
})
