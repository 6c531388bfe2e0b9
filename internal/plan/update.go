package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// update is a call of TaskUpdate.
type update struct {
	protocol.TaskUpdate
	caller, round *Round
	// edges are the blockers that the call adds, by the task that they would block.
	edges edges
}

// releases reports whether the call gives a claim up, and claims whether it makes or keeps one.
func (u update) releases() bool {
	if u.Owner != nil {
		return *u.Owner == "" && u.Status != statusCompleted
	}
	return u.Status == statusPending
}

func (u update) claims() bool {
	return !u.releases() && (u.Owner != nil || u.Status == statusInProgress || u.Status == statusCompleted)
}

// serveUpdate serves TaskUpdate. It checks all of the call before it changes anything.
func (p *pass) serveUpdate(caller *Round, request Request) {
	u := update{TaskUpdate: *request.TaskUpdate, caller: caller}
	if u.Status == statusDeleted && p.wasDeleted(u.TaskID) {
		p.reply(caller, request, asJSON(listing{ID: u.TaskID, Status: statusDeleted}))
		return
	}
	var objection string
	u.round, objection = p.findCreated(u.TaskID)
	if objection == "" && u.round.UID == "" && p.world.ObjectProblem == "" {
		// Its AgentTask is being created, and a claim needs the UID. The next pass serves the request.
		return
	}
	if objection == "" {
		u.edges, objection = p.newEdges(u)
	}
	if objection == "" {
		objection = cmp.Or(p.objectionToEdges(u), objectionToArguments(u), p.objectionToStatus(u))
	}
	if objection != "" {
		p.refuse(caller, request, "%s", objection)
		return
	}

	p.applyDefinition(u)
	p.reply(caller, request, asJSON(p.applyStatus(u)))
}

// wasDeleted reports whether a created task has no round any more. Deleting it again changes nothing.
func (p *pass) wasDeleted(id string) bool {
	first := p.byKey[statelog.Key{ID: id, Number: 1}]
	return first != nil && first.Created != nil && !first.IsItem() && p.current[id] == nil
}

func (p *pass) newEdges(u update) (edges, string) {
	added := edges{}
	add := func(blocked, blocker *Round) {
		if !slices.Contains(blocked.Def.BlockedBy, blocker.ID) && !slices.Contains(added[blocked.ID], blocker.ID) {
			added[blocked.ID] = append(added[blocked.ID], blocker.ID)
		}
	}
	for _, id := range u.AddBlockedBy {
		blocker, objection := p.findTask(id)
		if objection != "" {
			return nil, objection
		}
		if blocker.IsItem() {
			return nil, fmt.Sprintf("Task %s is an item of task %s, and no task can be blocked by one item.",
				blocker.ID, blocker.Created.By)
		}
		add(u.round, blocker)
	}
	for _, id := range u.AddBlocks {
		blocked, objection := p.findCreated(id)
		if objection != "" {
			return nil, objection
		}
		add(blocked, u.round)
	}
	return added, ""
}

func (p *pass) objectionToEdges(u update) string {
	if cycle := p.cycleWith(u.edges); cycle != "" {
		return fmt.Sprintf("That would close a cycle, in which each task waits for the next: %s. Nothing was changed.", cycle)
	}
	for round := range p.currentRounds() {
		more := len(u.edges[round.ID])
		switch {
		case more == 0:
		case !round.isNew():
			return fmt.Sprintf("Task %s is %s, so it can get no more blockers.", round.ID, toolStatus(round))
		case len(round.Def.BlockedBy)+more > maxBlockers:
			return fmt.Sprintf("A task may have %d blockers.", maxBlockers)
		}
	}
	return ""
}

func objectionToArguments(u update) string {
	switch {
	case !slices.Contains([]string{"", statusPending, statusInProgress, statusCompleted, statusDeleted}, u.Status):
		return "status must be pending, in_progress, completed or deleted."
	case u.Owner != nil && *u.Owner != "" && *u.Owner != ownerSelf:
		return `owner must be "self" to claim the task, or "" to release it.`
	case len(u.Description) > maxDescription || len(u.Output) > protocol.MaxOutput:
		return fmt.Sprintf("A description may have %d bytes, and an output %d.", maxDescription, protocol.MaxOutput)
	case u.Output != "" && u.Status != statusCompleted:
		return `output goes with status "completed".`
	}
	return ""
}

func (p *pass) objectionToStatus(u update) string {
	round := u.round
	if u.Status == statusDeleted && p.worksFor(u.caller, round) {
		return "You cannot delete the task that you are working for."
	}
	if u.Status == statusDeleted || !u.claims() && !u.releases() {
		return ""
	}

	var open []string
	for _, id := range slices.Concat(round.Def.BlockedBy, u.edges[round.ID]) {
		if blocker := p.current[id]; blocker != nil && !blocker.Route.Passed {
			open = append(open, id)
		}
	}
	mine := round.Attempt.ClaimedBy == u.caller.ID
	switch {
	case round == u.caller:
		return "That is the task you were given. It ends when you give your final answer."
	case round.isOver() && (!mine || u.Status != statusCompleted):
		return fmt.Sprintf("Task %s is %s already.", round.ID, toolStatus(round))
	case round.hasStarted() && !mine:
		return fmt.Sprintf("Task %s is already claimed by %s.", round.ID, p.listed(u.caller, round).Owner)
	case u.claims() && round.isNew() && len(open) > 0:
		return fmt.Sprintf("Task %s is blocked by %s, which must complete first.", round.ID, strings.Join(open, ", "))
	case u.claims() && round.UID == "":
		return "The task's object could not be created: " + p.world.ObjectProblem
	}
	return ""
}

func (p *pass) applyDefinition(u update) {
	for id, blockers := range u.edges {
		blocked := p.current[id]
		blocked.amend(func(created *statelog.Creation) { created.BlockedBy = slices.Concat(created.BlockedBy, blockers) })
		p.define(blocked)
	}
	if u.Subject == "" && u.Description == "" && u.ActiveForm == "" {
		return
	}
	u.round.amend(func(created *statelog.Creation) {
		created.Subject = cmp.Or(OneLine(u.Subject, maxSubject), created.Subject)
		created.ActiveForm = cmp.Or(OneLine(u.ActiveForm, maxSubject), created.ActiveForm)
		created.Description = cmp.Or(strings.TrimSpace(u.Description), created.Description)
	})
	p.define(u.round)
}

// applyStatus deletes, releases, claims or completes the task, and returns how it then stands.
func (p *pass) applyStatus(u update) listing {
	round := u.round
	if u.Status == statusDeleted {
		p.abandonChildren(round)
		p.retire(round)
		round.Retirement.Deleted = true
		return listing{ID: round.ID, Subject: round.Def.Subject, Status: statusDeleted}
	}
	if u.releases() && round.Stage == working {
		p.unclaim(round)
	}
	if u.claims() && round.isNew() {
		p.claim(round, u.caller)
	}
	if u.Status == statusCompleted && round.Stage == working {
		p.finish(round, "", u.Output)
	}
	return p.listed(u.caller, round)
}
