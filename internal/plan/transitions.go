package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"belay.dev/belay/api/v1alpha1"
)

// judge decides what follows from each of the workflow's tasks that has ended. It stops at the
// first row that fires, since that may replace other rounds, and reports whether one did.
func (p *pass) judge() bool {
	for _, def := range p.Spec.Order {
		t := p.current[def.ID]
		event := t.Event()
		if event == "" || t.Passed || t.Fired != nil || p.stopped(t) {
			continue
		}
		row, ok := p.Spec.row(t.ID, event)
		switch {
		case !ok:
			t.Passed = t.Phase == v1alpha1.Completed && Passes(def.Work, t.Outcome)
		case row.To == "" || len(p.firings(row)) < limit(row):
			p.fire(t, row)
			return true
		}
	}
	return false
}

func limit(row v1alpha1.Transition) int { return int(cmp.Or(row.Limit, 3)) }

// firings returns the rounds that count against a row's limit.
func (p *pass) firings(row v1alpha1.Transition) (rounds []*Task) {
	for _, t := range p.Tasks {
		if t.Fired != nil && t.Fired.From == row.From && t.Fired.Event == row.Event && !t.Forgiven && !t.Abandoned {
			rounds = append(rounds, t)
		}
	}
	return rounds
}

func (p *pass) forgive(row v1alpha1.Transition) {
	for _, t := range p.firings(row) {
		t.Forgiven = true
	}
}

func (p *pass) fire(from *Task, row v1alpha1.Transition) {
	p.Root.Firings++
	from.Fired = &Firing{Transition: row, Number: p.Root.Firings, At: p.now}
	if row.To == "" {
		return
	}
	excused := []int{p.Root.Firings}
	if from.Lead != nil {
		excused = append(excused, from.Lead.Excused...)
	}
	set := p.Spec.downstream(string(row.To))
	p.renewAll(set, nil)

	// Only the firing of a round that still stands can skip anything.
	standing := map[int]bool{}
	for _, t := range p.current {
		if t.Fired != nil {
			standing[t.Fired.Number] = true
		}
	}
	for id := range set {
		t := p.current[id]
		before := cmp.Or(t.Lead, &Lead{})
		lead := &Lead{At: p.now, SentBy: before.SentBy}
		if t.Born.Before(p.now) {
			lead.Before = t.Lead
		}
		lead.Excused = slices.DeleteFunc(slices.Concat(before.Excused, excused), func(n int) bool { return !standing[n] })
		slices.Sort(lead.Excused)
		lead.Excused = slices.Compact(lead.Excused)
		if id == string(row.To) {
			if t.Born.Equal(p.now) && before.At.Before(p.now) {
				lead.SentBy = nil
			}
			lead.SentBy = append(slices.Clone(lead.SentBy), from.Key)
		}
		if len(lead.SentBy)+len(lead.Excused) > 0 {
			t.Lead = lead
		}
	}
}

// findStop looks for what ends the whole scope: a halt, or a row with an end.
func (p *pass) findStop() {
	p.stop, p.stopAt = p.Root.Halt, time.Time{}
	var last *Task
	for _, t := range p.current {
		if t.Fired != nil && t.Fired.End != "" && (last == nil || t.Fired.Number > last.Fired.Number) {
			last = t
		}
	}
	if last != nil && p.stop.Phase == "" {
		p.stop, p.stopAt = ending(last), last.Fired.At
	}
}

func ending(t *Task) Standing {
	return Standing{v1alpha1.Phase(t.Fired.End), reasonEnded, fmt.Sprintf("task %q ended with %q, which ends the workflow", t.ID, t.Event())}
}

func (p *pass) stopped(t *Task) bool {
	return p.stop.Phase != "" && (p.stopAt.IsZero() || !t.Born.After(p.stopAt))
}

const reasonEnded = "EndedByTransition"

// failed reports whether the round ended in failure, or was cancelled by someone other than an agent.
func (t *Task) failed() bool {
	return t.ended() && t.Phase != v1alpha1.Completed && t.Reason != reasonStopped
}

// undone reports whether a created task's work is missing through no agent's choice.
func (t *Task) undone() bool {
	return t.failed() || t.Phase == v1alpha1.Skipped && (t.Reason == reasonEnded ||
		slices.ContainsFunc(t.cuts, func(by *Task) bool { return by.Created == nil || by.undone() }))
}

// failures returns the current rounds of the workflow's tasks that keep it from completing.
func (p *pass) failures() (rounds []*Task) {
	for _, def := range p.Spec.Order {
		t := p.current[def.ID]
		switch {
		case t.Interrupted && p.failedChild(t) != nil:
			rounds = append(rounds, t)
		case !t.ended() || t.Passed || t.Interrupted:
		case t.Fired != nil && t.Fired.End == string(v1alpha1.Completed):
		case t.Fired != nil && t.Fired.To != "" && t.Phase == v1alpha1.Completed:
		case t.Fired == nil && t.Phase == v1alpha1.Completed && p.unjudged(t):
		default:
			rounds = append(rounds, t)
		}
	}
	return rounds
}

// failedChild returns a failed task that descends from t, or nil.
func (p *pass) failedChild(t *Task) *Task {
	for _, c := range p.children(t) {
		if c.Phase == v1alpha1.Failed {
			return c
		}
		if below := p.failedChild(c); below != nil {
			return below
		}
	}
	return nil
}

// unjudged reports whether a completed round would pass or fire, had the scope not stopped first.
func (p *pass) unjudged(t *Task) bool {
	if row, ok := p.Spec.row(t.ID, t.Event()); ok {
		return row.End != string(v1alpha1.Failed) && (row.To == "" || len(p.firings(row)) < limit(row))
	}
	return Passes(t.Def.Work, t.Outcome)
}

// blame says why a round keeps the workflow from completing.
func (p *pass) blame(t *Task) Standing {
	row, ok := p.Spec.row(t.ID, t.Event())
	switch {
	case t.Interrupted:
		return p.blame(p.failedChild(t))
	case t.Fired != nil && t.Fired.End != "":
		return ending(t)
	case ok && t.Fired == nil && row.To != "" && t.Created == nil && len(p.firings(row)) >= limit(row):
		return Standing{v1alpha1.Failed, "LoopLimitExceeded", fmt.Sprintf(
			"task %q ended with %q, and that transition has led to %q %d times, its limit", t.ID, t.Event(), row.To, limit(row))}
	case t.Phase == v1alpha1.Completed:
		return Standing{v1alpha1.Failed, "UnhandledOutcome", fmt.Sprintf("task %q ended with %q, and no transition says what follows", t.ID, t.Outcome)}
	case t.Phase == v1alpha1.Cancelled:
		return Standing{v1alpha1.Failed, "TaskCancelled", fmt.Sprintf("task %q was cancelled", t.ID)}
	}
	return Standing{v1alpha1.Failed, "TaskFailed", fmt.Sprintf("task %q ended with %q: %s", t.ID, t.Event(), explain(t.Standing))}
}
