package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"belay.dev/belay/api/v1alpha1"
)

// ReasonInvalid is the reason of a workflow or lone task whose spec cannot work.
const ReasonInvalid = "InvalidSpec"

// watchHalts acts on what ends unfinished work from outside the graph.
func (p *pass) watchHalts() {
	if p.Root.Halt.Phase != "" {
		return
	}
	timeout := p.Spec.Timeout.Or(0)
	var halt Standing
	switch {
	case p.w.Cancel:
		halt = Standing{v1alpha1.Cancelled, "Cancelled", "cancelled through spec.cancel"}
	case p.Root.Workspace.Gone:
		halt = workspaceLost
	case timeout > 0 && p.Root.Clock.read(p.now) >= timeout:
		halt = Standing{v1alpha1.Failed, "Timeout", fmt.Sprintf("the workflow ran longer than its timeout of %s", timeout)}
	default:
		return
	}
	// Work that has just come to its own end keeps that end.
	for p.findStop(); p.judge() || p.settle(); p.findStop() {
	}
	for p.derive(); p.skipUnneeded(); p.derive() {
	}
	if slices.ContainsFunc(p.live(), func(t *Task) bool { return !t.Phase.Ended() }) {
		p.Root.Halt = halt
	}
}

// sumUp gives the workflow or lone task its phase.
func (p *pass) sumUp() {
	r := &p.Root
	switch {
	case p.w.Invalid != nil:
		r.Standing = Standing{v1alpha1.Failed, ReasonInvalid, OneLine(p.w.Invalid.Error(), 4096)}
	case p.w.Lone && r.Halt == workspaceLost:
		r.Standing = r.Halt
	case p.w.Lone:
		r.Standing = p.current[LoneID].Standing
	default:
		r.Standing = p.workflowStanding()
	}
	if r.Started.IsZero() && slices.ContainsFunc(p.Tasks, func(t *Task) bool { return t.started() }) {
		r.Started = p.now
	}
	if !r.Phase.Ended() {
		r.Ended = time.Time{}
	} else if r.Ended.IsZero() || len(p.Outputs) > 0 {
		r.Ended = p.now
	}
	if p.Spec != nil && !p.w.Lone {
		counts := r.Phase == v1alpha1.Running || r.Phase == v1alpha1.Pending
		r.Clock.run(counts, p.now)
		if timeout := p.Spec.Timeout.Or(0); timeout > 0 && counts {
			p.due(p.now.Add(max(timeout-r.Clock.read(p.now), time.Nanosecond)))
		}
	}
}

func (p *pass) workflowStanding() Standing {
	var active, troubled, asking, suspended, open *Task
	started := false
	for _, t := range p.live() {
		started = started || t.started()
		switch {
		case t.Phase.Ended():
			continue
		case t.Phase == v1alpha1.WaitingInput && (asking == nil || t.Reason == ReasonBudget && asking.Reason != ReasonBudget):
			asking = t
		case t.Phase == v1alpha1.Suspended:
			suspended = cmp.Or(suspended, t)
		case t.active():
			active = t
			if t.Reason != "" && t.Reason != ReasonSlot && t.Reason != ReasonRunner {
				troubled = cmp.Or(troubled, t)
			}
		}
		open = t
	}
	// about lets the workflow's row in kubectl get say why a task waits.
	about := func(phase v1alpha1.Phase, t *Task) Standing {
		if t == nil {
			return Standing{Phase: phase}
		}
		if t.Reason == ReasonBudget {
			return Standing{phase, t.Reason, t.Message}
		}
		return Standing{phase, t.Reason, p.nameOf(t) + ": " + t.Message}
	}
	switch failures := p.failures(); {
	case p.Root.Halt.Phase != "":
		return p.Root.Halt
	case open != nil && p.w.Suspend:
		return Standing{v1alpha1.Suspended, "Suspended", "spec.suspend is set"}
	case active != nil && !started && p.Root.Started.IsZero():
		return about(v1alpha1.Pending, cmp.Or(troubled, active))
	case active != nil:
		return about(v1alpha1.Running, cmp.Or(troubled, asking))
	case asking != nil:
		return about(v1alpha1.WaitingInput, asking)
	case suspended != nil:
		return about(v1alpha1.Suspended, suspended)
	case open != nil:
		return about(v1alpha1.Running, open)
	case p.stop.Phase == v1alpha1.Failed:
		return p.stop
	case len(failures) > 0:
		return p.blame(failures[0])
	case p.stop.Phase != "":
		return p.stop
	}
	return Standing{Phase: v1alpha1.Completed}
}
