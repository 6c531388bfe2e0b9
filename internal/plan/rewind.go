package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// Mark is a moment in a run: a checkpoint of the workspace, or else the end of a turn.
type Mark struct {
	Run        string
	Time       time.Time
	Turn       int32
	Checkpoint string
}

// target returns the round that a rewind names: by its AgentTask, or the last of a task that ran.
func (s *State) target(request v1alpha1.Request) *Task {
	for _, t := range slices.Backward(s.Tasks) {
		named := t.ID == request.Task || t.Name == request.Task || s.Spec.Lone && request.Task == "" && t.ID == LoneID
		if named && t.started() && !t.Abandoned && t.Def != nil {
			return t
		}
	}
	return nil
}

// RewindRuns returns the runs whose Marks a rewind needs, nearest first.
func (s *State) RewindRuns(request v1alpha1.Request) (runs []string) {
	if t := s.target(request); t != nil {
		runs = append(runs, t.RunID)
		for from := t.From; from != nil; from = from.Earlier {
			runs = append(runs, from.RunID)
		}
	}
	return runs
}

// rewind undoes what has followed from a moment. Work that neither follows from it nor could have
// changed a file since keeps its result.
func (p *pass) rewind(request v1alpha1.Request) (refusal string) {
	target := p.target(request)
	switch {
	case target == nil:
		return fmt.Sprintf("no task %q has run", request.Task)
	case target.Created != nil:
		return fmt.Sprintf("task %q was created by an agent; rewind to a turn of its creator", request.Task)
	case p.Root.Workspace.Gone:
		return "the workspace's volume is gone, and its checkpoints with it"
	}
	// A round that went on with a conversation began where that did.
	first := target
	for earlier := target.From; earlier != nil; earlier = earlier.Earlier {
		first = p.rounds[earlier.Round]
	}
	moment, where := first.Started, "before "+first.Name
	var from *Origin
	if request.Turn != 0 {
		mark, ok := p.turnEnd(p.RewindRuns(request), request.Turn-1)
		if !ok || resumption(target) == nil {
			return fmt.Sprintf("task %q has no turn %d to go back to", request.Task, request.Turn)
		}
		moment, where = mark.Time, fmt.Sprintf("turn %d of %s", request.Turn, target.Name)
		from = &Origin{Origin: protocol.Origin{RunID: target.RunID, Turn: request.Turn}, Round: target.Key, Earlier: target.From}
	}

	writers := p.writersAfter(moment)
	files := ""
	switch checkpoint := p.checkpointAt(moment, from != nil); {
	case len(writers) == 0:
	case p.Spec.Checkpoints() && checkpoint != "":
		p.Root.Workspace.prepare(checkpoint)
	default:
		writers, files = nil, "; the workspace has no checkpoint, so its files stay as they are"
	}
	p.undo(target, from, moment, writers)
	if stale := p.edited(); len(stale) > 0 {
		p.redo(stale, nil)
	}
	p.reopen()
	p.note(nil, false, "Rewound", "went back to %s%s", where, files)
	return ""
}

// turnEnd returns the end of a turn, in the nearest run that has it.
func (p *pass) turnEnd(runs []string, turn int32) (Mark, bool) {
	for _, run := range runs {
		if i := slices.IndexFunc(p.w.Marks, func(m Mark) bool { return m.Run == run && m.Turn == turn && m.Checkpoint == "" }); i >= 0 {
			return p.w.Marks[i], true
		}
	}
	return Mark{}, false
}

// checkpointAt returns the id of the workspace's files at a moment. A turn ends with its checkpoint.
// A task starts before its own, or before that of the next task to change anything; the last one
// before it could be from a path that has been abandoned since.
func (p *pass) checkpointAt(moment time.Time, turnEnd bool) (id string) {
	for _, m := range p.w.Marks {
		switch {
		case m.Checkpoint == "":
		case !m.Time.After(moment):
			id = m.Checkpoint
		case !turnEnd || id == "":
			return m.Checkpoint
		}
	}
	return id
}

// writersAfter returns the workflow's tasks that may have changed a file since the moment,
// themselves or through those that they created.
func (p *pass) writersAfter(moment time.Time) (ids []string) {
	for _, t := range p.Tasks {
		if t.Leases > 0 && t.writesFiles() && (!t.ended() || t.Ended.After(moment)) {
			ids = append(ids, p.declared(t))
		}
	}
	return ids
}

func (t *Task) writesFiles() bool {
	return t.Def == nil || t.Def.Agent != nil && t.Def.Agent.WritesFiles
}

// undo puts the target, the writers and all that follows them back as they stood at the moment.
func (p *pass) undo(target *Task, from *Origin, moment time.Time, writers []string) {
	set := p.sentFor(append(writers, target.ID), moment)
	stood := map[string]*Task{target.ID: target}
	var created []string
	for _, t := range p.Tasks {
		if !set[p.declared(t)] {
			continue
		}
		if stood[t.ID] != target && !t.Born.After(moment) && (t.Retired.IsZero() || t.Retired.After(moment)) {
			stood[t.ID] = t
		}
		if t.Created != nil && t.Round == 1 {
			created = append(created, t.ID)
		}
	}

	// kept are the tasks whose conversations stand as they did, with the tasks that those created.
	kept := map[string]bool{}
	redone := map[string]bool{}
	restore := func(id string) {
		then := stood[id]
		for _, t := range p.Tasks {
			if t.ID == id && (t == then || t.Born.After(moment) || t.Retired.IsZero()) {
				t.Abandoned = t.Abandoned || !t.fresh()
			}
		}
		if then != nil && then != target && then.Event() != "" && !then.Ended.After(moment) &&
			!slices.ContainsFunc(then.Def.BlockedBy, func(b string) bool { return redone[b] }) {
			p.reinstate(then, moment)
			kept[id] = true
			return
		}
		var origin *Origin
		if then == target {
			origin = from
		}
		t := p.renew(id, origin)
		was := cmp.Or(then, &Task{})
		t.Lead, t.Previous, t.Created, t.Released = leadAt(was.Lead, moment), was.Previous, creationAt(was.Created, moment), was.Released
		if t.Released.After(moment) {
			t.Released = time.Time{}
		}
		p.define(t)
		if origin != nil {
			t.Hash = then.Hash
		}
		// An on-demand task that was not needed then takes nothing back from those after it.
		kept[id], redone[id] = origin != nil, then == nil || then == target || then.started() && !then.Started.After(moment)
	}
	for _, def := range p.Spec.Order {
		if set[def.ID] {
			restore(def.ID)
		}
	}
	for _, id := range created {
		then := stood[id]
		if then != nil && then.Def != nil && kept[then.Created.By] {
			restore(id)
		} else if t := p.current[id]; t != nil {
			p.abandon(t)
		}
	}
	p.reconsider(set)
}

// sentFor returns the given tasks, all downstream of them, and those to which they have led since
// the moment.
func (p *pass) sentFor(ids []string, moment time.Time) map[string]bool {
	for {
		set := p.Spec.downstream(ids...)
		ids = slices.Collect(maps.Keys(set))
		for _, t := range p.Tasks {
			if f := t.Fired; f != nil && set[t.ID] && f.At.After(moment) && !set[string(f.To)] && p.Spec.defs[string(f.To)] != nil {
				ids = append(ids, string(f.To))
			}
		}
		if len(ids) == len(set) {
			return set
		}
	}
}

// reinstate makes an ended round its task's current one again.
func (p *pass) reinstate(t *Task, moment time.Time) {
	if now := p.current[t.ID]; now != nil && now != t {
		now.Abandoned = true
		p.retire(now)
	}
	t.Retired, t.Abandoned, t.Deleted = time.Time{}, false, false
	if cmp.Or(t.Fired, &Firing{}).At.After(moment) {
		t.Fired = nil
	}
	p.current[t.ID] = t
}

func leadAt(lead *Lead, moment time.Time) *Lead {
	for lead != nil && lead.At.After(moment) {
		lead = lead.Before
	}
	return lead
}

func creationAt(c *Creation, moment time.Time) *Creation {
	if c == nil {
		return nil
	}
	then := *c
	if n := slices.IndexFunc(c.Added, func(at time.Time) bool { return at.After(moment) }); n >= 0 {
		then.BlockedBy, then.Added = c.BlockedBy[:n], c.Added[:n]
	}
	return &then
}
