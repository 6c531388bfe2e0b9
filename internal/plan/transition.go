package plan

import (
	"fmt"
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// rule says when a cause may happen to a round, and what the round is afterwards.
type rule struct {
	from []statelog.Stage
	// to is the stage afterwards. Without one, the round keeps its stage.
	to statelog.Stage
	// phases are those that the round may have afterwards. Without any, it keeps its phase.
	phases []v1alpha1.Phase
}

// These names keep the table short.
const (
	stageNew   = statelog.StageNew
	working    = statelog.StageWorking
	backingOff = statelog.StageBackingOff
	finished   = statelog.StageFinished
	ended      = statelog.StageEnded
	same       = statelog.Stage("")
)

func from(stages ...statelog.Stage) []statelog.Stage { return stages }
func as(phases ...v1alpha1.Phase) []v1alpha1.Phase   { return phases }

var (
	notEnded   = from(stageNew, working, backingOff, finished)
	anyStage   = from(stageNew, working, backingOff, finished, ended)
	waitPhases = as(v1alpha1.Blocked, v1alpha1.Pending, v1alpha1.Running, v1alpha1.WaitingInput, v1alpha1.Suspended)
)

// rules is the transition table: all that can happen to a round.
var rules = map[statelog.Cause]rule{
	statelog.Waiting:       {notEnded, same, waitPhases},
	statelog.Skipped:       {from(stageNew), same, as(v1alpha1.Skipped, v1alpha1.Cancelled)},
	statelog.Started:       {from(stageNew, backingOff), working, as(v1alpha1.Running, v1alpha1.WaitingInput)},
	statelog.Leased:        {from(working), same, as(v1alpha1.Running)},
	statelog.Resumed:       {from(working), same, as(v1alpha1.Running)},
	statelog.RunnerLost:    {from(working, finished), same, nil},
	statelog.Asked:         {from(working), same, as(v1alpha1.WaitingInput)},
	statelog.Answered:      {from(working), same, nil},
	statelog.Told:          {from(stageNew, working, backingOff), same, nil},
	statelog.Unclaimed:     {from(working), stageNew, nil},
	statelog.AttemptFailed: {from(working, finished), backingOff, as(v1alpha1.Pending)},
	statelog.Finished:      {from(working), finished, nil},
	statelog.Conflicted:    {from(finished), backingOff, as(v1alpha1.Pending)},
	statelog.Completed:     {from(finished), ended, as(v1alpha1.Completed)},
	statelog.Failed:        {notEnded, ended, as(v1alpha1.Failed)},
	statelog.TimedOut:      {from(working), ended, as(v1alpha1.Failed)},
	statelog.Cancelled:     {notEnded, ended, as(v1alpha1.Cancelled)},
	statelog.Stopped:       {notEnded, ended, as(v1alpha1.Cancelled)},
	statelog.Interrupted:   {from(working, backingOff, finished), ended, as(v1alpha1.Cancelled)},
	statelog.Superseded:    {notEnded, ended, as(v1alpha1.Cancelled, v1alpha1.Skipped)},
	statelog.Routed:        {from(ended), same, nil},
	statelog.ObjectCreated: {anyStage, same, nil},
}

func (r rule) allows(round *Round, phase v1alpha1.Phase) bool {
	if !slices.Contains(r.from, round.Stage) {
		return false
	}
	if r.phases == nil {
		return phase == round.Phase
	}
	return slices.Contains(r.phases, phase)
}

// roundTransition is a transition with the round that it is of, which is nil for the scope.
type roundTransition struct {
	round *Round
	// hasObject is true if the round had its AgentTask at the time.
	hasObject bool
	statelog.Transition
}

// move is the only function that changes a round's stage or phase. The caller gives the cause and its
// details, and has already set what the round now waits for or how it has ended.
func (p *pass) move(round *Round, phase v1alpha1.Phase, t statelog.Transition) {
	rule := rules[t.Cause]
	if !rule.allows(round, phase) {
		panic(fmt.Sprintf("round %d of task %q is %s and %s, and %s cannot make it %s",
			round.Number, round.ID, round.Stage, round.Phase, t.Cause, phase))
	}
	t.From = round.Phase
	round.Phase = phase
	if rule.to != same {
		round.Stage = rule.to
	}

	t.Status = statelog.Status{Phase: phase}
	if rule.phases != nil {
		t.Status = p.statusOf(round)
	}
	if round.Attempt.RunID != "" {
		t.Attempt, t.RunID = round.Attempt.Number, round.Attempt.RunID
	}
	p.journal(round, t)
}

// moveScope is the only function that changes the scope's phase. Any phase may follow any other, since the
// scope's only sums up those of its rounds.
func (p *pass) moveScope(status statelog.Status, t statelog.Transition) {
	t.From = p.Scope.Phase
	t.Status = status
	p.Scope.Phase = status.Phase
	p.journal(nil, t)
}

// tell journals something that has happened to the scope and leaves its phase as it is.
func (p *pass) tell(t statelog.Transition) {
	if t.Request != "" {
		t.By = p.actor(p.world.Names.Request)
	}
	p.moveScope(statelog.Status{Phase: p.Scope.Phase}, t)
}

func (p *pass) journal(round *Round, t statelog.Transition) {
	t.Number = p.transition + 1
	t.Time = p.now
	hasObject := round != nil && round.UID != ""
	p.transitions = append(p.transitions, roundTransition{round, hasObject, t})
	p.remember(round, t)
}
