package plan

import (
	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// Assignment returns what a runner needs for a leased task, but for the outputs of other tasks
// and the models.
func (s *State) Assignment(t *Task, external map[string]External) protocol.Assignment {
	a := protocol.Assignment{
		Lease: t.Lease.ID, RunID: t.RunID, Task: t.ID, Round: t.Round,
		Subject: t.Def.Subject, Description: t.Def.Description, Outcomes: t.Def.Outcomes,
		Agent: t.Def.Agent.wire(), Checkpoints: t.Def.Agent.WritesFiles && s.Spec.Checkpoints(),
		Inputs: map[string]string{},
	}
	if t.Def.OutputSchema != nil {
		a.OutputSchema = t.Def.OutputSchema.Raw
	}
	for name, value := range s.Spec.Inputs {
		a.Inputs[name] = string(value)
	}
	if s.Spec.Lone && t.ID == LoneID {
		a.Task = t.Name
		for _, name := range s.Spec.External {
			if blocker, exists := external[name]; exists {
				a.Upstream = append(a.Upstream, blocker.Result)
			}
		}
	}
	for _, b := range s.Blockers(t) {
		if b.Event() != "" {
			a.Upstream = append(a.Upstream, b.result())
		}
	}
	if previous := s.rounds[t.Previous]; previous != nil {
		a.Previous = new(previous.result())
	}
	if t.Lead != nil {
		for _, key := range t.Lead.SentBy {
			a.Feedback = append(a.Feedback, s.rounds[key].result())
		}
	}
	if t.From != nil {
		a.From = &t.From.Origin
	}
	return a
}

// Origins returns where the round's conversation comes from, nearest first.
func (t *Task) Origins() (origins []protocol.Origin) {
	turn := int32(0)
	for from := t.From; from != nil; from = from.Earlier {
		if turn == 0 || from.Turn != 0 && from.Turn < turn {
			turn = from.Turn
		}
		origins = append(origins, protocol.Origin{RunID: from.RunID, Turn: turn})
	}
	return origins
}

// result has a RunID where the output is to be read from the journal.
func (t *Task) result() protocol.Result {
	r := protocol.Result{Task: t.ID, Event: t.Event(), RunID: t.RunID}
	if t.Def != nil {
		r.Subject = t.Def.Subject
	}
	if t.Phase != v1alpha1.Completed {
		r.RunID, r.FailedRun, r.Output = "", t.RunID, explain(t.Standing)
	}
	return r
}

// createdResults returns the results of all the completed tasks that descend from t.
func (s *State) createdResults(t *Task) (results []protocol.Result) {
	for _, c := range s.children(t) {
		if c.Phase == v1alpha1.Completed {
			results = append(append(results, c.result()), s.createdResults(c)...)
		}
	}
	return results
}
