package viewmodel_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

var moment = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func record[T any](kind, run string, data T) protocol.Record {
	raw, err := json.Marshal(data)
	Expect(err).NotTo(HaveOccurred())
	return protocol.Record{Time: moment, Kind: kind, RunID: run, Data: raw}
}

// moved returns the record of a task's first round, with one transition.
func moved(id string, number int64, cause statelog.Cause, phase v1alpha1.Phase, round statelog.Round) protocol.Record {
	round.Key, round.Name, round.Phase = statelog.Key{ID: id, Number: 1}, "wf-"+id, phase
	transition := statelog.Transition{Number: number, Cause: cause, Phase: phase}
	if cause == statelog.Leased {
		transition.From = phase
	}
	return record(protocol.RecordState, round.Attempt.RunID,
		statelog.Record{Format: statelog.Format, Round: &round, Transitions: []statelog.Transition{transition}})
}

func inRun(run string) statelog.Round {
	return statelog.Round{Attempt: statelog.Attempt{Number: 1, RunID: run}}
}

func said(run string, turn int32) protocol.Record {
	return record(string(protocol.EntryAssistant), run, protocol.Entry{Turn: turn, Text: fmt.Sprint(run, turn)})
}

func workflow(blockers map[v1alpha1.Name][]v1alpha1.Name, order ...v1alpha1.Name) *v1alpha1.AgentWorkflow {
	w := &v1alpha1.AgentWorkflow{}
	for _, name := range order {
		w.Spec.Tasks = append(w.Spec.Tasks, v1alpha1.WorkflowTask{Name: name, BlockedBy: blockers[name]})
	}
	return w
}

func round(id string, number int, phase v1alpha1.Phase, superseded bool) *v1alpha1.AgentTask {
	return &v1alpha1.AgentTask{
		Name: fmt.Sprint(id, number), Labels: map[string]string{v1alpha1.LabelTask: id, v1alpha1.LabelRound: strconv.Itoa(number)},
		Status: v1alpha1.AgentTaskStatus{Progress: v1alpha1.Progress{Phase: phase}, Superseded: superseded, Usage: v1alpha1.Usage{TotalTokens: 10}},
	}
}

var _ = Describe("An overview", func() {
	It("orders tasks after their blockers, and still shows a spec with a cycle or an unknown blocker", func() {
		b := viewmodel.NewOverview(workflow(map[v1alpha1.Name][]v1alpha1.Name{"last": {"first", "typo"}, "loop": {"last", "loop"}}, "loop", "last", "first"), nil)
		Expect(b.Tasks).To(HaveExactElements(HaveField("ID", "first"), HaveField("ID", "last"), HaveField("ID", "loop")))
		Expect(b.Edges()).NotTo(ContainElement(HaveField("From", "typo")))
	})

	It("puts a fan-out's items between it and its dependents, and a finally task last", func() {
		w := workflow(map[v1alpha1.Name][]v1alpha1.Name{"sum": {"judge"}}, "tidy", "sum", "judge")
		w.Spec.Tasks[0].Finally, w.Spec.Tasks[2].ForEach = true, &v1alpha1.ForEach{Input: "list"}
		items := []*v1alpha1.AgentTask{round("judge.10", 1, v1alpha1.Running, false), round("judge.9", 1, v1alpha1.Failed, false)}
		for _, item := range items {
			item.Labels[v1alpha1.LabelItemOf] = "judge"
		}
		b := viewmodel.NewOverview(w, items)
		Expect(b.Tasks).To(HaveExactElements(HaveField("ID", "judge"), HaveField("ID", "judge.9"), HaveField("ID", "judge.10"),
			HaveField("ID", "sum"), HaveField("ID", "tidy")))
		Expect(b.Edges()).To(ContainElements(viewmodel.Edge{From: "judge", To: "judge.9", Label: "for each"},
			viewmodel.Edge{From: "judge.9", To: "sum"}, viewmodel.Edge{From: "any end", To: "tidy", Label: "finally"}))
	})

	It("takes the round that a rewind has brought back as current, and counts the tokens of all", func() {
		b := viewmodel.NewOverview(workflow(nil, "a"), []*v1alpha1.AgentTask{round("a", 2, v1alpha1.Failed, true), round("a", 1, v1alpha1.Completed, false)})
		Expect(b.Tasks[0].Current().Name).To(Equal("a1"))
		Expect(b.Tasks[0].Tokens).To(BeEquivalentTo(20))
	})

	It("has the last completed tasks as its result, past skipped ones and without created ones", func() {
		b := viewmodel.NewOverview(workflow(map[v1alpha1.Name][]v1alpha1.Name{"skip": {"a"}, "b": {"skip"}, "unused": {"c"}}, "a", "skip", "b", "c", "unused"),
			[]*v1alpha1.AgentTask{round("a", 1, v1alpha1.Completed, false), round("skip", 1, v1alpha1.Skipped, false), round("b", 1, v1alpha1.Completed, false),
				round("c", 1, v1alpha1.Completed, false), round("unused", 1, v1alpha1.Skipped, false), round("7", 1, v1alpha1.Completed, false)})
		Expect(b.Results()).To(ConsistOf(HaveField("ID", "b"), HaveField("ID", "c")))
	})
})

var _ = Describe("A history", func() {
	It("shows a row that is taken long after the round's end at its own time", func() {
		completed := inRun("a-1")
		completed.Key, completed.End.Cause = statelog.Key{ID: "a", Number: 1}, statelog.Completed
		row := &v1alpha1.Transition{From: "a", Event: v1alpha1.EventDone, End: "Completed"}
		later := statelog.Record{Format: statelog.Format, Commit: 2, Round: &completed,
			Transitions: []statelog.Transition{{Number: 2, Cause: statelog.Routed, Row: row}}}
		var h viewmodel.History
		Expect(h.Add([]protocol.Record{
			moved("a", 1, statelog.Completed, v1alpha1.Completed, completed),
			record(protocol.RecordState, "a-1", later),
		})).To(Succeed())
		Expect(h.Steps()).To(HaveExactElements(HaveField("Transition", BeNil()), HaveField("Transition", row)))
	})

	It("puts an end before the start that it caused, however they were journaled, and leaves out what is no transition", func() {
		var h viewmodel.History
		spec := &statelog.Spec{AgentWorkflowSpec: workflow(map[v1alpha1.Name][]v1alpha1.Name{"b": {"a"}}, "b", "a").Spec}
		applied := []statelog.Transition{{Number: 1, Cause: statelog.Applied}}
		completed := inRun("a-1")
		completed.Result, completed.End.Cause = statelog.Result{Given: true, Output: "the"}, statelog.Completed
		Expect(h.Add([]protocol.Record{
			record(protocol.RecordState, "", statelog.Record{Format: statelog.Format, Spec: spec, Transitions: applied}),
			moved("a", 2, statelog.Started, v1alpha1.Running, inRun("a-1")),
			moved("a", 3, statelog.Leased, v1alpha1.Running, inRun("a-1")),
			moved("b", 5, statelog.Started, v1alpha1.Running, inRun("b-1")),
			moved("a", 4, statelog.Completed, v1alpha1.Completed, completed),
			record(protocol.RecordOutput, "a-1", protocol.Output{Text: "the whole"}),
		})).To(Succeed())
		Expect(h.Steps()).To(HaveExactElements(HaveField("Reason", "Applied"), HaveField("Task", "wf-a"),
			HaveField("Output", "the whole"), HaveField("Input.Upstream", ConsistOf("wf-a"))))
	})
})

var _ = Describe("A transcript", func() {
	It("starts with the turns that it inherits through two rewinds", func() {
		t := viewmodel.Transcript{Earlier: func(run string) ([]protocol.Record, error) {
			return map[string][]protocol.Record{"a": {said("a", 1), said("a", 2), said("a", 3)}, "b": {said("b", 2), said("b", 3)}}[run], nil
		}}
		third := inRun("c")
		third.Lead.From = &statelog.Origin{RunID: "b", Turn: 3, Earlier: &statelog.Origin{RunID: "a", Turn: 2}}
		inherited := func(text string) OmegaMatcher { return And(HaveField("Text", text), HaveField("Inherited", true)) }
		Expect(t.Add([]protocol.Record{moved("t", 1, statelog.Started, v1alpha1.Running, third), said("c", 3)})).To(HaveExactElements(
			inherited("a1"), inherited("b2"), HaveField("Text", "goes on from before turn 3"), And(HaveField("Text", "c3"), HaveField("Inherited", false))))
		Expect(t.Ended()).To(BeFalse())
	})

	It("shows a command agent by its model calls, its standard error and its output", func() {
		t := viewmodel.Transcript{Command: true}
		Expect(t.Add([]protocol.Record{
			record(protocol.RecordCall, "r", protocol.CallSummary{Text: "Hello", Tools: []protocol.ToolSummary{{Name: "Edit", Input: `{"path":"a","lines":[1]}`}, {Name: "Cut", Input: `{"pa`}}}),
			record(string(protocol.EntryLog), "r", protocol.Entry{Text: "warning"}),
			record(protocol.RecordOutput, "r", protocol.Output{Text: "result"}),
			moved("t", 1, statelog.Completed, v1alpha1.Completed, statelog.Round{}),
		})).To(HaveExactElements(HaveField("Text", "Hello"), HaveField("Text", "path: a\nlines: [1]"), HaveField("Text", `{"pa`),
			HaveField("Kind", viewmodel.LineStderr), HaveField("Text", "result"), HaveField("Title", "Completed")))
		Expect(t.Ended()).To(BeTrue())
	})
})
