package plan

import (
	"fmt"
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// rewinding is a rewind that has been found possible.
type rewinding struct {
	target *Round
	then   moment
	// origin is where the target's conversation goes on from, or nil if it starts afresh.
	origin *statelog.Origin
	// writers are the declared tasks that may have changed a file since, and files is what undoes that.
	writers []string
	files   Mark
	// account says, for people, what the rewind does.
	account string
}

// rewind undoes what has followed from a moment. Work that neither follows from the target nor could have
// changed a file since keeps its result.
func (p *pass) rewind(request v1alpha1.Request) (refusal error) {
	target, refusal := p.findTarget(request)
	if refusal != nil {
		return refusal
	}
	r := p.toStart(target)
	if request.Turn != 0 {
		r, refusal = p.toTurn(target, request)
	}
	if refusal == nil {
		refusal = p.findFiles(&r)
	}
	if refusal == nil {
		refusal = p.checkRestorable(r.files)
	}
	if refusal != nil {
		return refusal
	}

	p.tell(statelog.Transition{Cause: statelog.Rewound, Request: request.ID, Detail: r.account})
	if p.Scope.Workspace.Gone {
		nameNewClaim(&p.Scope.Workspace, departure{why: "the workspace's volume was deleted"})
	}
	p.undo(r)
	if p.Spec.Workspace.Isolated {
		p.setHead(p.headAt(r.then))
	}
	// What comes back may be of a definition that has been edited since.
	p.forgetRowsToNowhere()
	if stale := p.editedTasks(); len(stale) > 0 {
		p.redo(stale, nil)
	}
	p.reopen()
	if r.files.Checkpoint != "" {
		prepare(&p.Scope.Workspace, r.files.Checkpoint)
	}
	return nil
}

// findTarget returns the round that a rewind names: by its task and number, by its AgentTask, or as the last
// round of a task that ran.
func (p *pass) findTarget(request v1alpha1.Request) (*Round, error) {
	reference := request.Task
	if reference == "" && p.Spec.Lone {
		reference = statelog.LoneID
	}
	var target *Round
	for _, round := range p.Rounds {
		byTask := round.ID == reference && (request.Round == 0 || request.Round == round.Number)
		byObject := round.Name == reference && request.Round == 0
		if byObject && !byTask && p.current[reference] != nil {
			return nil, fmt.Errorf("%q is both a task and the AgentTask of round %d of task %q; name a task and its round",
				reference, round.Number, round.ID)
		}
		// A round that started in this very pass is not in the log yet, and there is nothing to undo of it.
		ran := !round.saved.Attempt.Started.IsZero() && round.hasStarted()
		if (byTask || byObject) && ran && !round.Retirement.Abandoned && round.Def != nil {
			target = round
		}
	}
	switch {
	case target == nil && request.Round != 0:
		return nil, fmt.Errorf("round %d of task %q has not run, or was undone", request.Round, request.Task)
	case target == nil:
		return nil, fmt.Errorf("no task %q has run", request.Task)
	case target.IsItem():
		return nil, fmt.Errorf("task %q is one item; rewind to task %q, which runs them all", request.Task, target.Created.By)
	case target.Created != nil:
		return nil, fmt.Errorf("task %q was created by an agent; rewind to a turn of its creator", request.Task)
	}
	return target, nil
}

// toStart goes back to before a round. One that went on with a conversation began where that did.
func (p *pass) toStart(target *Round) rewinding {
	first := target
	for origin := target.Lead.From; origin != nil; origin = origin.Earlier {
		first = p.byKey[origin.Round]
	}
	for p.goesOnWithItems(first) {
		first = p.roundBefore(first)
	}
	past := p.world.Past
	return rewinding{target: target, then: past.at(past.startOf(first)), account: "went back to before " + first.Name}
}

// goesOnWithItems reports whether a round of a fan-out has taken over the items of the round before, as after a retry.
func (p *pass) goesOnWithItems(round *Round) bool {
	before := p.roundBefore(round)
	if round.Kind != statelog.KindFanOut || before == nil || !before.hasStarted() || before.Retirement.Abandoned {
		return false
	}
	past := p.world.Past
	then := past.at(past.startOf(round)).state
	return slices.ContainsFunc(then.children(round), func(item *Round) bool {
		return item.Result.Given || item.Lead.From != nil
	})
}

func (s *State) roundBefore(round *Round) *Round {
	return s.byKey[statelog.Key{ID: round.ID, Number: round.Number - 1}]
}

// toTurn goes back to before a turn of a round's conversation.
func (p *pass) toTurn(target *Round, request v1alpha1.Request) (rewinding, error) {
	past := p.world.Past
	position, found := past.endOfTurn(beforeTurn(target.Round, 0), request.Turn-1)
	if !found || !target.Def.hasConversation() {
		return rewinding{}, fmt.Errorf("task %q has no turn %d to go back to", request.Task, request.Turn)
	}
	then := past.at(position)
	if edited := p.editedUpstream(target, then); edited != "" {
		return rewinding{}, fmt.Errorf("task %q has been edited since, so the conversation of %s cannot go on; "+
			"undo the edit, or rewind without a turn", edited, target.Name)
	}
	account := fmt.Sprintf("went back to turn %d of %s", request.Turn, target.Name)
	return rewinding{target: target, then: then, origin: beforeTurn(target.Round, request.Turn), account: account}, nil
}

// editedUpstream returns the target, or a task upstream of it, whose definition is not that of the moment.
func (p *pass) editedUpstream(target *Round, then moment) (id string) {
	for _, def := range p.Spec.Order {
		was := then.state.current[def.ID]
		if (was == nil || was.Hash != def.hash) && p.Spec.downstream(def.ID)[target.ID] {
			return def.ID
		}
	}
	return ""
}

// findFiles says which files the rewind restores, if any may have changed since.
func (p *pass) findFiles(r *rewinding) (refusal error) {
	if p.Spec.Workspace.Isolated {
		r.writers = p.undoneByHeadAt(r.then)
		return nil
	}
	writers := p.writersSince(r.then)
	if len(writers) == 0 {
		return nil
	}
	if p.Spec.Checkpoints() {
		r.files, refusal = p.world.Past.filesAt(r.then, r.origin == nil)
	}
	if r.files.Checkpoint == "" {
		r.account += "; the workspace has no checkpoint, so its files stay as they are"
	} else {
		r.writers = writers
	}
	return refusal
}

// checkRestorable refuses files that neither the store nor the present volume has.
func (p *pass) checkRestorable(files Mark) (refusal error) {
	workspace := p.Scope.Workspace
	onVolume := p.world.Past.isOnVolume(files.Checkpoint)
	switch {
	case workspace.Gone && (onVolume || files.Checkpoint == ""):
		return errVolumeGone
	case onVolume && workspace.Moves > 0:
		return errOnOldVolume
	}
	return nil
}

// writersSince returns the declared tasks that may have changed a file since a moment, themselves or through
// the tasks that they created.
func (p *pass) writersSince(then moment) (ids []string) {
	for _, round := range p.Rounds {
		was := then.state.byKey[round.Key]
		if round.Attempt.Leases > 0 && round.writesFiles() && (was == nil || !was.hasEnded()) {
			ids = append(ids, p.declaredAncestor(round))
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
