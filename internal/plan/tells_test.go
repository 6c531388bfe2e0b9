package plan_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
)

// tell sends some texts to a task in one pass, and returns the refusal of the last.
func (s *sim) tell(id string, texts ...string) (refusal string) {
	for _, text := range texts {
		number := int32(len(s.world.Tells) + 1)
		s.world.Tells = append(s.world.Tells, plan.Tell{Number: number, Task: id, Text: text})
	}
	s.settle()
	tells := s.state.People().Tells
	s.Expect(tells).To(HaveLen(min(len(s.world.Tells), 32)), "each tell must be acknowledged once")
	return tells[len(tells)-1].Refusal
}

// toldTo returns what a task's runner is to pass on, and remarksOf what it has in its first message.
func (s *sim) toldTo(id string) (texts []string) {
	for _, told := range s.assignment(id).Told {
		texts = append(texts, told.Output)
	}
	return texts
}

func (s *sim) remarksOf(id string) (texts []string) {
	for _, remark := range s.assignment(id).Remarks {
		texts = append(texts, remark.Output)
	}
	return texts
}

// finishHavingHeard completes a task whose agent has heard all that it was told.
func (s *sim) finishHavingHeard(id string) {
	told := s.assignment(id).Told
	s.ask(id, protocol.Request{Finish: &protocol.Finish{Output: "done", Heard: told[len(told)-1].Number}})
}

var _ = Describe("A tell", func() {
	const reviewed = `{tasks: [{name: code}, {name: other}, {name: review, blockedBy: [code], outcomes: [good, bad]},
		{name: ship, blockedBy: [review]}], transitions: [{from: review, event: bad, to: code}]}`

	It("reaches a running agent under the lease that it has, in order", func() {
		s := start(reviewed)
		lease := s.task("code").Attempt.Lease
		var notices []string
		s.check = func(d plan.Decision) {
			for _, notice := range d.Notices {
				notices = append(notices, notice.Output)
			}
		}
		Expect(s.tell("code", "one", "two")).To(BeEmpty())
		Expect(s.tell("code", "three")).To(BeEmpty())
		Expect(notices).To(Equal([]string{"one", "two", "three"}))
		Expect(s.toldTo("code")).To(Equal(notices))
		Expect(s.task("code").Attempt.Lease).To(Equal(lease))
		Expect(s.remarksOf("code")).To(BeEmpty(), "the first message must stay as it was sent")
		Expect(s.toldTo("other")).To(BeEmpty())
	})

	It("stays in front of the task and its reviewer in later rounds, and of nobody else", func() {
		s := start(reviewed)
		s.tell("code", "Keep the API.")
		s.finishHavingHeard("code")
		Expect(s.remarksOf("review")).To(Equal([]string{"Keep the API."}))
		s.finish("review:bad")
		Expect(s.remarksOf("code")).To(Equal([]string{"Keep the API."}))
		Expect(s.toldTo("code")).To(BeEmpty())
		s.finish("code")
		Expect(s.remarksOf("review")).To(Equal([]string{"Keep the API."}))
		s.finish("review:good")
		Expect(s.remarksOf("ship")).To(BeEmpty())
	})

	It("takes up a finished workflow in the same conversation, and runs what follows again", func() {
		s := start(reviewed)
		run := s.task("code").Attempt.RunID
		s.finish("code", "other", "review:good", "ship")
		Expect(s.tell("code", "One more change.", "And another.")).To(BeEmpty())
		Expect(s.phases()).To(Equal("code/2 Running, other Completed, review/2 Blocked, ship/2 Blocked"))
		Expect(s.assignment("code").From).To(Equal(&protocol.Origin{RunID: run}))
		Expect(s.toldTo("code")).To(Equal([]string{"One more change.", "And another."}))
		s.finishHavingHeard("code")
		s.finish("review:good", "ship")
		Expect(s.root()).To(Equal("Completed"))
	})

	It("goes on, once, with a task whose result has crossed it", func() {
		s := start(reviewed)
		s.tell("code", "Too late?")
		s.finish("code")
		Expect(s.phases()).To(Equal("code/2 Running, other Running, review Blocked, ship Blocked"))
		Expect(s.toldTo("code")).To(Equal([]string{"Too late?"}))
		s.finish("code")
		Expect(s.task("code").Phase).To(Equal(v1alpha1.Completed))
	})

	It("goes on with a created task whose result has crossed it, before its creator ends", func() {
		s := start("tasks: [{name: lead}]")
		s.ask("lead", protocol.Request{TaskCreate: &protocol.TaskCreate{Subject: "Part", Description: "Part."}})
		s.finish("lead")
		s.tell("1", "Too late?")
		s.finish("1")
		Expect(s.phases()).To(Equal("1/2 Running, lead Running"))
		s.finishHavingHeard("1")
		Expect(s.tell("1", "More.")).To(ContainSubstring("was created by lead-r1; tell that"))
		Expect(s.tell("lead", "More.")).To(BeEmpty())
		Expect(s.phases()).To(Equal("1/2 Completed, lead/2 Running"))
	})

	It("brings a conversation what a person has said at a later task meanwhile", func() {
		s := start("tasks: [{name: code}, {name: gate, human: true, blockedBy: [code]}]")
		s.finish("code")
		s.answer("gate", v1alpha1.Answer{Outcome: "approved", Text: "Fine, but never touch main.go."})
		s.tell("code", "One more change.")
		Expect(s.toldTo("code")).To(Equal([]string{"Fine, but never touch main.go.", "One more change."}))
	})

	It("is how the comment on an approved call reaches its agent", func() {
		s := start("{agents: [{name: a, tools: [TaskList], requireApproval: [TaskList]}], tasks: [{name: code}]}")
		s.ask("code", protocol.Request{Approval: &protocol.ToolCall{Name: "TaskList"}})
		s.answer("code", v1alpha1.Answer{Outcome: "approved", Text: "Only this once."})
		Expect(s.toldTo("code")).To(Equal([]string{"Only this once."}))
	})

	It("is dropped by a rewind to before it", func() {
		s := start(reviewed)
		s.tell("code", "A bad idea.")
		Expect(s.request(v1alpha1.ActionRewind, "code", 0)).To(BeEmpty())
		Expect(s.remarksOf("code")).To(BeEmpty())
		Expect(s.toldTo("code")).To(BeEmpty())
	})

	It("outlasts a rewind to a later turn, for reviewers too", func() {
		s := start(reviewed)
		s.tell("code", "Keep the API.")
		s.save("code", 1, "after turn 1")
		s.tell("code", "A bad idea.")
		Expect(s.request(v1alpha1.ActionRewind, "code", 2)).To(BeEmpty())
		Expect(s.toldTo("code")).To(Equal([]string{"Keep the API."}))
		s.finishHavingHeard("code")
		Expect(s.remarksOf("review")).To(Equal([]string{"Keep the API."}))
	})

	It("runs a command again with the text, but only once that has ended", func() {
		s := start("{agents: [{name: a, command: [make]}], tasks: [{name: build}]}")
		Expect(s.tell("build", "Faster.")).To(ContainSubstring("tell it once it has ended"))
		s.finish("build")
		Expect(s.tell("build", "Smaller.")).To(BeEmpty())
		Expect(s.phases()).To(Equal("build/2 Running"))
		Expect(s.remarksOf("build")).To(Equal([]string{"Smaller."}))
	})

	It("is refused where nobody would hear it, and past its limits", func() {
		s := start("tasks: [{name: a}, {name: gate, human: true}, {name: after, blockedBy: [gate]}]")
		Expect(s.tell("gate", "Hello.")).To(ContainSubstring("answer it instead"))
		Expect(s.tell("nobody", "Hello.")).To(Equal(`there is no task "nobody"`))
		Expect(s.tell("a", " ")).To(ContainSubstring("must be JSON"))
		s.answer("gate", v1alpha1.Answer{Outcome: "rejected"})
		Expect(s.tell("after", "Hello.")).To(ContainSubstring("is skipped"))
		long := strings.Repeat("x", v1alpha1.MaxTell)
		for range 15 {
			Expect(s.tell("a", long)).To(BeEmpty())
		}
		Expect(s.tell("a", long)).To(ContainSubstring("as much as it can be"))
	})

	It("is refused if a copy of a workflow has brought it along", func() {
		s := newSim(Default)
		s.world.Tells = []plan.Tell{{Number: 7, Task: "code", Text: "Old."}}
		s.apply(parse(reviewed))
		Expect(s.state.People().Tells).To(ConsistOf(HaveField("Refusal", ContainSubstring("before the work had started"))))
		Expect(s.remarksOf("code")).To(BeEmpty())
	})
})
