package plan

import (
	"encoding/json"
	"slices"
	"strings"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// Assignment returns what a runner needs for a round that has a lease. The gateway adds the models, and the
// outputs of the results that name a run.
func (s *State) Assignment(round *Round, external map[string]External) protocol.Assignment {
	if round.isMerging() {
		return s.mergeAssignment(round)
	}
	def, declared := round.Def, s.current[s.declaredAncestor(round)]
	a := protocol.Assignment{
		Lease: round.Attempt.Lease.ID, RunID: round.Attempt.RunID, Task: round.ID, Round: round.Number,
		Subject: def.Subject, Description: def.Description, Outcomes: def.Outcomes,
		Inputs: s.Spec.inputsBesideList(declared.Def),
		Agent:  def.Agent.wire(), Checkpoints: s.savesFiles(round),
		Upstream: s.upstreamResults(round, external), Feedback: s.feedback(round), Remarks: s.remarksFor(round),
		Lineage: s.lineage(round), Exclude: s.Spec.Workspace.Exclude, Beside: s.beside(round),
	}
	s.brief(round, &a)
	a.Push = s.pushOf(round)
	a.Told = s.toldSinceStart(round)
	if len(a.Told) > 0 {
		a.RemarksUntil = round.attemptBegan
	}
	a.UntrustedInputs = s.Spec.UntrustedInputs
	// The model is told of a lost runner, and has no use for the name of its Pod.
	lost := round.resumedAfter
	a.LostReason = lost.Reason
	a.LostRunner = strings.ReplaceAll(lost.Cause, "Pod "+lost.Pod, "the Pod")
	a.LostFiles = s.lostFiles(round)
	a.Copy = round.wireCopy()
	if round.Applied() {
		a.Task = round.Name
	}
	if def.OutputSchema != nil {
		a.OutputSchema = def.OutputSchema.Raw
	}
	if round.IsItem() {
		a.Item = json.RawMessage(round.Created.Item.Value)
		a.UntrustedItem = slices.Contains(a.UntrustedInputs, s.creator(round).Def.forEach.Input)
		a.Upstream, a.Feedback = s.itemUpstream(round), s.feedback(declared)
	}
	if ending := declared.Lead.Ending; def.Finally {
		a.Ending = &protocol.Ending{Phase: string(ending.Phase), Reason: ending.Reason, Message: ending.Message}
		a.CutShort = s.workCutShort()
	}
	// A result of another definition, such as the review of another pull request, is not the task's own.
	if previous := s.byKey[round.Lead.Previous]; previous != nil && previous.Hash == round.Hash {
		a.Previous = new(previous.result())
	}
	if round.Lead.From != nil {
		a.From = &round.Lead.From.Origin
	}
	return a
}

func (s *State) upstreamResults(round *Round, external map[string]External) (results []protocol.Result) {
	for _, name := range round.Def.external {
		if blocker, exists := external[name]; exists {
			results = append(results, blocker.Result)
		}
	}
	for _, blocker := range s.Blockers(round) {
		if blocker.Event() != "" {
			results = append(results, blocker.result())
		}
	}
	return results
}

// feedback returns the results of the rounds that sent for a round, unless they were about other inputs.
func (s *State) feedback(round *Round) (results []protocol.Result) {
	for _, key := range round.Lead.SentBy() {
		if sender := s.byKey[key]; !sender.hasStarted() || sender.attemptBegan > s.inputsSince {
			results = append(results, sender.result())
		}
	}
	return results
}

// result returns how the round ended. The output is left for the gateway to read from the journal.
func (r *Round) result() protocol.Result {
	result := protocol.Result{Task: r.ID, Event: r.Event(), FanOut: r.Kind == statelog.KindFanOut}
	if r.Def != nil {
		result.Subject = r.Def.Subject
	}
	if r.completed() {
		result.RunID = r.Attempt.RunID
	} else {
		result.FailedRun, result.Output = r.Attempt.RunID, explain(r.EndStatus())
	}
	return result
}

// createdResults returns the results of all the completed tasks that descend from a round.
func (s *State) createdResults(round *Round) (results []protocol.Result) {
	for _, child := range s.children(round) {
		if child.completed() {
			results = append(results, child.result())
			results = append(results, s.createdResults(child)...)
		}
	}
	return results
}
