package viewmodel_test

import (
	"encoding/json"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// stateLog writes each transition as a commit of its own.
type stateLog []statelog.Record

func (l *stateLog) add(record statelog.Record, transition statelog.Transition) {
	transition.Number = int64(len(*l) + 1)
	record.Format, record.Commit = statelog.Format, transition.Number
	record.Transitions = []statelog.Transition{transition}
	*l = append(*l, record)
}

func (l *stateLog) move(round statelog.Round, cause statelog.Cause) {
	round.Name = round.ID
	if cause != statelog.Skipped {
		round.Attempt.Started = moment
	}
	if cause.EndsRound() {
		round.End.Cause = cause
	}
	l.add(statelog.Record{Round: &round}, statelog.Transition{Cause: cause})
}

func (l stateLog) steps() []viewmodel.Step {
	GinkgoHelper()
	var h viewmodel.History
	for _, each := range l {
		Expect(h.Add([]protocol.Record{record(protocol.RecordState, "", each)})).To(Succeed())
	}
	return h.Steps()
}

func tasksOf(results []protocol.Result) (names []string) {
	for _, result := range results {
		names = append(names, result.Task)
	}
	return names
}

var _ = Describe("A history", func() {
	It("shows an item in place of its list, and the ending that a finally task was told", func() {
		var l stateLog
		l.add(statelog.Record{Spec: &statelog.Spec{
			Inputs: map[string]v1alpha1.Text{"list": "[7]", "tone": "dry"},
			Tasks:  []v1alpha1.WorkflowTask{{Name: "tidy", Description: "Tidy.", ForEach: &v1alpha1.ForEach{Input: "list"}}},
		}}, statelog.Transition{Cause: statelog.Applied})
		ending := statelog.Status{Phase: v1alpha1.Cancelled}
		l.move(statelog.Round{ID: "tidy", Number: 1, Lead: statelog.Lead{Ending: ending}}, statelog.Started)
		created := &statelog.Creation{By: "tidy", Item: &statelog.Item{Position: 1, Value: "7"}}
		l.move(statelog.Round{ID: "tidy.1", Number: 1, Created: created}, statelog.Started)
		Expect(l.steps()[2].Input).To(Equal(&viewmodel.Input{
			Description: "Tidy.", Inputs: map[string]v1alpha1.Text{"tone": "dry"}, Item: "7", Ending: ending,
		}))
	})

	DescribeTable("shows what the planner handed to an attempt", func(topic v1alpha1.Text, feedback []string) {
		var l stateLog
		apply := func(topic v1alpha1.Text, cause statelog.Cause) {
			spec := &statelog.Spec{
				Inputs: map[string]v1alpha1.Text{"topic": topic},
				Agents: []v1alpha1.NamedAgent{{Name: "worker"}},
				Tasks: []v1alpha1.WorkflowTask{
					{Name: "draft", Description: "Draft."},
					{Name: "extra", Description: "Add."},
					{Name: "review", Description: "Review."},
					{Name: "write", Description: "Write.", BlockedBy: []v1alpha1.Name{"draft", "extra"}},
				},
			}
			l.add(statelog.Record{Spec: spec}, statelog.Transition{Cause: cause})
		}
		run := func(id string) {
			l.move(statelog.Round{ID: id, Number: 1}, statelog.Started)
			l.move(statelog.Round{ID: id, Number: 1}, statelog.Completed)
		}
		apply("ropes", statelog.Applied)
		run("review")
		apply(topic, statelog.Edited)
		run("draft")
		l.move(statelog.Round{ID: "extra", Number: 1}, statelog.Skipped)
		write := statelog.Round{ID: "write", Number: 1}
		write.Lead.Rows = &statelog.RowsTaken{SentBy: []statelog.Key{{ID: "review", Number: 1}}}
		l.move(write, statelog.Started)

		state, err := plan.Reduce(l)
		Expect(err).NotTo(HaveOccurred())
		handed := state.Assignment(state.Round(write.Key), nil)
		run("extra") // A skipped task may come back, which changes nothing about the past.
		Expect(l.steps()).To(ContainElement(And(
			HaveField("Task", "write"),
			HaveField("Input.Upstream", And(Equal([]string{"draft"}), Equal(tasksOf(handed.Upstream)))),
			HaveField("Input.Feedback", And(Equal(feedback), Equal(tasksOf(handed.Feedback)))))))
	},
		Entry("without a blocker that was skipped", v1alpha1.Text("ropes"), []string{"review"}),
		Entry("without feedback about other inputs", v1alpha1.Text("knots"), []string(nil)))

	It("tells a rewind from a retry, and says what it did", func() {
		var l stateLog
		scope := statelog.Record{Scope: &statelog.Scope{}}
		l.add(scope, statelog.Transition{Time: moment, Cause: statelog.Retried, Request: "one"})
		l.add(scope, statelog.Transition{Time: moment, Cause: statelog.Rewound, Request: "two", Detail: "went back"})
		Expect(json.Marshal(l.steps())).To(MatchJSON(`[
			{"time": "2027-01-01T00:00:00Z", "id": "", "round": 0, "reason": "Requested", "message": "one",
				"action": "Retry"},
			{"time": "2027-01-01T00:00:00Z", "id": "", "round": 0, "reason": "Requested", "message": "two",
				"action": "Rewind", "detail": "went back"}]`))
	})

	It("does not guess what a request in format 2 was", func() {
		var h viewmodel.History
		stored := protocol.Record{Kind: protocol.RecordState, Data: []byte(`{"root": {"request": {"id": "one"}}}`)}
		Expect(h.Add([]protocol.Record{stored})).To(Succeed())
		Expect(h.Steps()).To(HaveExactElements(And(HaveField("Reason", "Requested"), HaveField("Action", BeEmpty()))))
	})
})
