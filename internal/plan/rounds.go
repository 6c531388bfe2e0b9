package plan

import (
	"maps"
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// Rework, edits, retries and rewinds all come down to what is in this file: a new round of some
// tasks and of all that follows them.

// renew returns a round of the task that is yet to start: the current one if it is such, else a new
// one. With from, the conversation goes on from there and keeps the tasks that it created.
func (p *pass) renew(id string, from *Origin) *Task {
	old := p.current[id]
	if old != nil && from == nil {
		p.dropChildren(old)
	}
	t := old
	if old == nil || !old.fresh() {
		t = &Task{TaskState: TaskState{Key: Key{id, 1}, Born: p.now}}
		for p.rounds[t.Key] != nil {
			t.Round++
		}
		if old != nil {
			p.retire(old)
			t.Lead, t.Previous, t.Created, t.Released = old.Lead, old.Previous, old.Created, old.Released
			if old.Event() != "" && from == nil {
				t.Previous = old.Key
			}
			if p.w.Lone && id == LoneID { // its rounds share one AgentTask
				t.Attempt, t.Questions, t.Answer = old.Attempt, old.Questions, old.Answer
			}
		}
		p.add(t)
	}
	p.define(t)
	t.From, t.Unneeded = from, false
	if t.Def != nil {
		t.Hash = t.Def.hash
	}
	return t
}

// retire makes a round history, and cancels it if it has not ended.
func (p *pass) retire(t *Task) {
	if !t.ended() {
		phase := v1alpha1.Cancelled
		if t.fresh() {
			phase = v1alpha1.Skipped
		}
		p.end(t, Standing{phase, "Superseded", "a transition, an edit or a rewind has replaced this round"})
	}
	t.Retired = p.now
	delete(p.current, t.ID)
}

// dropChildren abandons the tasks that a conversation created, since it is not going on.
func (p *pass) dropChildren(creator *Task) {
	if p.Root.Created == 0 {
		return
	}
	for _, t := range p.Tasks {
		if t.Created != nil && t.Created.By == creator.ID && !t.Abandoned {
			p.abandon(t)
		}
	}
}

func (p *pass) abandon(t *Task) {
	t.Abandoned = true
	if t.Retired.IsZero() {
		p.retire(t)
		p.dropChildren(t)
	}
}

// renewAll renews a set of the workflow's tasks. Those in from go on with their conversations.
func (p *pass) renewAll(set map[string]bool, from map[string]*Origin) {
	for _, def := range p.Spec.Order {
		if !set[def.ID] {
			continue
		}
		old := p.current[def.ID]
		t := p.renew(def.ID, from[def.ID])
		if t.Lead == nil || t.From != nil {
			continue
		}
		// An on-demand task stays demanded only by a task that is not to run again. Other tasks
		// keep their feedback until a round has heard it.
		lead := *t.Lead
		if def.OnDemand {
			lead.SentBy = slices.DeleteFunc(slices.Clone(lead.SentBy), func(k Key) bool { return set[k.ID] })
		} else if t != old {
			lead.SentBy = nil
		}
		if len(lead.SentBy) != len(t.Lead.SentBy) {
			lead.At, lead.Before = p.now, t.Lead
			t.Lead = &lead
		}
	}
	p.reconsider(set)
}

// reconsider lets the on-demand tasks that the set may lead to wait again.
func (p *pass) reconsider(set map[string]bool) {
	for _, row := range p.Spec.Transitions {
		if t := p.current[string(row.To)]; t != nil && (set[row.From] || row.From == anyTask) {
			t.Unneeded = false
		}
	}
}

// following returns the given tasks, all downstream of them, and those whose current rounds were
// sent for by one of these and meet the condition.
func (p *pass) following(ids []string, counts func(*Task) bool) map[string]bool {
	for {
		set := p.Spec.downstream(ids...)
		ids = slices.Collect(maps.Keys(set))
		for _, t := range p.current {
			if !set[t.ID] && t.Def != nil && t.Lead != nil && counts(t) &&
				slices.ContainsFunc(t.Lead.SentBy, func(k Key) bool { return set[k.ID] }) {
				ids = append(ids, t.ID)
			}
		}
		if len(ids) == len(set) {
			return set
		}
	}
}

// redo starts the given tasks and all that follows them anew, at a person's wish: loops get their
// whole limit again, and a workflow that had been halted goes on.
func (p *pass) redo(ids []string, from map[string]*Origin) {
	lost := p.reopenWorkspace()
	if len(lost) > 0 {
		ids, from = append(ids, lost...), nil
	}
	set := p.following(ids, func(t *Task) bool { return t.Def.OnDemand })
	for _, t := range p.Tasks {
		if t.Fired != nil && set[t.ID] {
			t.Forgiven = true
		}
	}
	p.renewAll(set, from)
	p.reopen()
}

func (p *pass) reopen() {
	if !p.w.Cancel {
		p.Root.Halt = Standing{}
	}
	if p.Root.Phase.Ended() {
		p.Root.Clock = Clock{}
	}
}

// resumption returns the point from which a round's conversation can go on, if it has one.
func resumption(t *Task) *Origin {
	switch {
	case t.Def.Agent == nil || len(t.Def.Agent.Command) > 0:
		return nil
	case t.Leases == 0 || !t.RetryAt.IsZero():
		return t.From
	}
	return &Origin{Origin: protocol.Origin{RunID: t.RunID}, Round: t.Key, Earlier: t.From}
}

// applyEdits works like make: what has changed gets a new round, with all that follows it.
func (p *pass) applyEdits() {
	spec := p.w.Spec
	if spec == nil {
		return
	}
	var stale []string
	if p.Spec == nil || p.Spec.digest != spec.digest {
		p.NewSpec = &spec.Source
		p.followRenames(spec)
		p.use(spec)
		for _, t := range p.live() {
			if t.Def == nil && t.Retired.IsZero() {
				if t.Deleted = t.fresh(); t.Created != nil {
					stale = append(stale, p.declared(t))
				}
				p.abandon(t)
			}
		}
		stale = append(stale, p.edited()...)
	}
	if t := p.current[LoneID]; p.w.Lone && t != nil && t.Seen != nil {
		for _, blocker := range p.w.External {
			if round, seen := (*t.Seen)[blocker.UID]; seen && blocker.Round > round {
				stale = append(stale, LoneID)
			}
		}
	}
	if len(stale) > 0 {
		p.redo(stale, nil)
	}
}

// followRenames keeps created tasks with their agent where only its name has changed.
func (p *pass) followRenames(spec *Spec) {
	for _, t := range p.Tasks {
		if t.Created == nil || t.Def == nil || spec.Agents[t.Created.Agent] != nil {
			continue
		}
		for _, named := range spec.Source.Agents {
			if name := string(named.Name); spec.Agents[name].hash == t.Def.Agent.hash {
				renamed := *t.Created
				renamed.Agent, t.Created = name, &renamed
				break
			}
		}
	}
}

// edited returns the tasks whose current rounds are not of their current definitions.
func (p *pass) edited() (ids []string) {
	for _, def := range p.Spec.Order {
		if t := p.current[def.ID]; t == nil || t.Hash != def.hash {
			ids = append(ids, def.ID)
		}
	}
	return ids
}

// retry goes on from wherever the work failed or was cancelled.
func (p *pass) retry() (refusal string) {
	if phase := p.Root.Phase; phase != v1alpha1.Failed && phase != v1alpha1.Cancelled && len(p.failures()) == 0 {
		return "nothing has failed or been cancelled"
	}
	var ids []string
	from := map[string]*Origin{}
	for _, t := range p.failures() {
		row, looped := p.Spec.row(t.ID, t.Event())
		switch {
		case looped && row.To != "" && t.Fired == nil && t.Phase == v1alpha1.Completed:
			p.forgive(row)
		case t.Phase == v1alpha1.Completed:
			ids = append(ids, t.ID)
		default:
			ids, from[t.ID] = append(ids, t.ID), resumption(t)
		}
	}
	// A conversation cannot go on from inputs that are about to change.
	for _, id := range ids {
		for other := range p.Spec.downstream(p.Spec.defs[id].blocks...) {
			delete(from, other)
		}
	}
	// Nor does a failed handler go on beside the task that it handled.
	for _, id := range ids {
		if t := p.current[id]; t.Def.OnDemand && t.Lead != nil &&
			!slices.ContainsFunc(t.Lead.SentBy, func(k Key) bool { return !slices.Contains(ids, k.ID) }) {
			delete(from, id)
		}
	}
	p.redo(ids, from)
	for _, t := range p.live() {
		if t.Created == nil && !t.ended() {
			p.retryChildren(t)
		}
	}
	p.note(nil, false, "Retrying", "going on from where the work stopped, as request %s asks", p.w.Request.ID)
	return ""
}

func (p *pass) retryChildren(creator *Task) {
	for _, t := range p.children(creator) {
		if t.failed() {
			t = p.renew(t.ID, resumption(t))
		}
		if !t.ended() {
			p.retryChildren(t)
		}
	}
}

// applyRequest carries out the annotation, once for each id.
func (p *pass) applyRequest() {
	request := p.w.Request
	if !p.Pending(request) {
		return
	}
	var refusal string
	switch {
	case p.w.Invalid != nil:
		refusal = "the spec is invalid"
	case request.Action != v1alpha1.ActionRetry && request.Action != v1alpha1.ActionRewind:
		refusal = `the annotation must be JSON such as {"id": "1", "action": "Retry"}, with Retry or Rewind as the action`
	case p.w.Cancel:
		refusal = "spec.cancel is set; unset it first"
	case request.Action == v1alpha1.ActionRetry:
		refusal = p.retry()
	default:
		refusal = p.rewind(*request)
	}
	p.requests[request.ID] = true
	p.Root.Request = &v1alpha1.RequestStatus{ID: request.ID, Refusal: refusal}
	if refusal != "" {
		p.note(nil, true, "RequestRefused", "request %s: %s", request.ID, refusal)
	}
}

// Pending reports whether there is a request, and it is yet to be acknowledged.
func (s *State) Pending(request *v1alpha1.Request) bool {
	return request != nil && !s.requests[request.ID]
}
