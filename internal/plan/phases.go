package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"belay.dev/belay/api/v1alpha1"
)

// derive gives each current round that has not ended its phase. This is the phase table: the first
// case of standing that holds wins.
func (p *pass) derive() {
	for _, t := range p.current {
		t.derived = false
	}
	for _, t := range p.current {
		p.deriveOne(t)
	}
}

func (p *pass) deriveOne(t *Task) {
	if t.derived {
		return
	}
	t.derived, t.ready, t.cuts, t.Open = true, false, nil, nil
	if !t.ended() {
		t.Standing = p.standing(t)
	}
}

func (p *pass) standing(t *Task) Standing {
	if t.fresh() {
		if s := p.hindrance(t); s.Phase != "" {
			return s
		}
	}
	// A task that has started stays Running while it waits for a runner.
	idle := v1alpha1.Running
	if t.fresh() || !t.RetryAt.IsZero() {
		idle = v1alpha1.Pending
	}
	switch {
	case p.suspended(t):
		return Standing{v1alpha1.Suspended, "Suspended", "spec.suspend is set"}
	case t.ClaimedBy != "":
		return Standing{v1alpha1.Running, "Claimed", "done by the agent of " + p.current[t.ClaimedBy].Name}
	case t.Finished:
		return Standing{v1alpha1.Running, "WaitingForTasks", "waiting for the tasks that it created"}
	case t.wait.Phase != "":
		return t.wait
	case t.Question != nil:
		return p.asking(t)
	case t.leased():
		return p.running(t)
	case t.Created != nil && t.Released.IsZero() && t.fresh():
		return Standing{idle, "Planning", "held back while its creator plans"}
	case p.w.Invalid != nil && t.fresh():
		return Standing{idle, ReasonInvalid, "the spec is invalid"}
	case !t.RetryAt.IsZero() && !p.due(t.RetryAt):
		return Standing{idle, "Retrying", fmt.Sprintf("retry %d of %d starts at %s, after %s",
			t.Retries, t.Def.Retries, t.RetryAt.Format(time.TimeOnly+" MST"), t.Output)}
	case p.w.Overspent != "" && t.fresh() && t.Def.Agent != nil && len(t.Def.Agent.Command) == 0:
		return Standing{v1alpha1.WaitingInput, ReasonBudget, p.w.Overspent}
	}
	t.ready = true
	return Standing{idle, ReasonSlot, fmt.Sprintf("waiting for one of the %d slots that parallelism allows", p.parallelism())}
}

// running says what, if anything, a task that has a runner is waiting for.
func (p *pass) running(t *Task) Standing {
	if problem := p.w.Pools[t.Def.Agent.Name].Model; problem != "" {
		return Standing{v1alpha1.Running, reasonModel, problem}
	}
	return Standing{Phase: v1alpha1.Running}
}

func (p *pass) suspended(t *Task) bool {
	if p.w.Suspend || p.object(t).Suspend {
		return true
	}
	return t.Created != nil && p.suspended(p.current[t.Created.By])
}

// hindrance returns the phase of a round that cannot start because of other tasks.
func (p *pass) hindrance(t *Task) Standing {
	if s := p.interruption(t); s.Phase != "" {
		if s.Reason == reasonEnded {
			s.Phase = v1alpha1.Skipped
		}
		return s
	}
	if p.w.Lone && t.ID == LoneID {
		return p.externalHindrance(t)
	}
	blockers, skipped := p.Blockers(t), 0
	for _, b := range blockers {
		p.deriveOne(b)
		switch {
		case !b.Phase.Ended():
			t.Open = append(t.Open, p.nameOf(b))
		case b.Phase == v1alpha1.Skipped && t.Created == nil && b.Reason != reasonEnded:
			skipped++
			t.cutBy(b.cuts...)
		case !b.Passed:
			t.cutBy(b)
		}
	}
	demanded := t.Lead != nil && len(t.Lead.SentBy) > 0
	switch {
	case len(t.cuts) > 0:
		t.Open = nil
		return skippedBy(t.cuts)
	case t.Def.OnDemand && !demanded && t.Unneeded:
		t.Open = nil
		return Standing{v1alpha1.Skipped, "NotNeeded", "no transition led to it"}
	case t.Def.OnDemand && !demanded:
		return Standing{v1alpha1.Blocked, reasonOnDemand, "runs only if a transition leads to it"}
	case len(t.Open) > 0:
		return blocked
	case skipped > 0 && skipped == len(blockers) && !demanded:
		return Standing{v1alpha1.Skipped, "BlockersSkipped", "all of its blockers were skipped"}
	}
	return Standing{}
}

const reasonOnDemand = "OnDemand"

var blocked = Standing{v1alpha1.Blocked, "Blocked", "waiting for its blockers"}

func (p *pass) nameOf(t *Task) string {
	if t.Name == "" {
		return t.ID
	}
	return t.Name
}

// cutBy adds those of the rounds whose ends t does not follow from.
func (t *Task) cutBy(rounds ...*Task) {
	for _, r := range rounds {
		excused := r.Fired != nil && t.Lead != nil && slices.Contains(t.Lead.Excused, r.Fired.Number)
		// One round that no row can excuse is as good as many.
		if !excused && !slices.ContainsFunc(t.cuts, func(c *Task) bool { return c == r || c.Fired == nil }) {
			t.cuts = append(t.cuts, r)
		}
	}
}

func skippedBy(cuts []*Task) Standing {
	by := cuts[len(cuts)-1]
	if by.Event() == "" {
		return Standing{v1alpha1.Skipped, v1alpha1.ReasonBlockerFailed, fmt.Sprintf("task %q was %s", by.ID, strings.ToLower(string(by.Phase)))}
	}
	reason := v1alpha1.ReasonBlockerFailed
	if by.Fired != nil {
		reason = "BranchNotTaken"
	}
	return Standing{v1alpha1.Skipped, reason, fmt.Sprintf("task %q ended with %q", by.ID, by.Event())}
}

func (p *pass) externalHindrance(t *Task) (s Standing) {
	for _, name := range p.Spec.External {
		switch b, exists := p.w.External[name]; {
		case !exists:
			t.Open, s = append(t.Open, name), Standing{v1alpha1.Blocked, "BlockerMissing", fmt.Sprintf("waiting for AgentTask %q, which does not exist yet", name)}
		case !b.Phase.Ended():
			if t.Open = append(t.Open, name); s.Phase == "" {
				s = blocked
			}
		case !b.Passed:
			t.Open = nil
			return Standing{v1alpha1.Skipped, v1alpha1.ReasonBlockerFailed, fmt.Sprintf("AgentTask %q ended with %q", name, b.Result.Event)}
		}
	}
	return s
}

// skipUnneeded gives up on the on-demand tasks that no row can lead to any more.
func (p *pass) skipUnneeded() (changed bool) {
	spec := p.Spec
	for _, def := range spec.Order {
		t := p.current[def.ID]
		if t.Reason != reasonOnDemand {
			continue
		}
		after := spec.downstream(t.ID) // these wait for t, so they cannot decide on it
		mayLead := func(d *Def) bool { return !after[d.ID] && !p.current[d.ID].Phase.Ended() }
		t.Unneeded = !slices.ContainsFunc(spec.Transitions, func(row v1alpha1.Transition) bool {
			if row.From == anyTask {
				return string(row.To) == t.ID && slices.ContainsFunc(spec.Order, mayLead)
			}
			return string(row.To) == t.ID && mayLead(spec.defs[row.From])
		})
		changed = changed || t.Unneeded
	}
	return changed
}

// unstick breaks a ring of waits once nothing else can move: of on-demand tasks that only each other
// could lead to, of agents that wait for each other's output, or one that an edit has closed.
func (p *pass) unstick() bool {
	var onDemand *Task
	for _, t := range p.live() {
		switch {
		case t.active(), t.Phase == v1alpha1.WaitingInput, t.Phase == v1alpha1.Suspended, t.Reason == ReasonInvalid:
			return false
		case t.Reason == reasonOnDemand && onDemand == nil:
			onDemand = t
		}
	}
	for _, r := range p.w.Inbox {
		if t := p.byRun(r.Run); !p.answered(r) && t != nil && t.Reason == reasonAwaiting {
			p.refuse(t, r, "Task %s cannot end while you wait for it.", r.TaskOutput.TaskID)
			return true
		}
	}
	if onDemand != nil {
		onDemand.Unneeded = true
		return true
	}
	for _, t := range p.live() {
		if t.Created == nil || t.Standing != blocked {
			continue
		}
		if cycle := p.cycleWith(map[string][]string{t.ID: t.Def.BlockedBy}); cycle != "" {
			p.end(t, Standing{v1alpha1.Failed, "DependencyCycle", "since an edit, each of these tasks waits for the next: " + cycle})
			return true
		}
	}
	return false
}

// active reports whether the round will move without a person or another task.
func (t *Task) active() bool {
	return t.ready || t.leased() || t.Phase == v1alpha1.Pending && !t.RetryAt.IsZero()
}
