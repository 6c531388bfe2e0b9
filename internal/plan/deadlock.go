package plan

import (
	"slices"
	"strings"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// breakDeadlock ends one wait when rounds only wait for each other, and neither a runner nor a person can
// move any of them.
func (p *pass) breakDeadlock() (changed bool) {
	if p.anyCurrent((*Round).canMove) {
		return false
	}
	return p.refuseOutputWait() || p.giveUpOnDemand() || p.failCycle()
}

func (r *Round) canMove() bool {
	needsPerson := slices.Contains([]waitKind{forResume, forAnswer, forBudget, forValidSpec}, r.wait.kind)
	return r.isActive() || needsPerson
}

// refuseOutputWait serves agents that wait for each other's output.
func (p *pass) refuseOutputWait() bool {
	for _, request := range p.world.Inbox {
		round := p.roundOfRun(request.Run)
		if round != nil && round.wait.kind == forOutput && round.Attempt.Held.Request == request.ID {
			p.refuse(round, request, "Task %s cannot end while you wait for it.", request.TaskOutput.TaskID)
			return true
		}
	}
	return false
}

// giveUpOnDemand serves on-demand tasks that only each other could send for.
func (p *pass) giveUpOnDemand() bool {
	for round := range p.currentRounds() {
		if round.wait.kind == forRow {
			round.Lead.Unneeded = true
			return true
		}
	}
	return false
}

// failCycle serves a created task that waits for a declared one, which an edit has put after its creator.
func (p *pass) failCycle() bool {
	for round := range p.currentRounds() {
		if round.Created == nil || round.wait.kind != forBlockers {
			continue
		}
		if cycle := p.cycleWith(edges{round.ID: round.Def.BlockedBy}); cycle != "" {
			message := "since an edit, each of these tasks waits for the next: " + cycle
			p.end(round, statelog.Failed, Problem{v1alpha1.ReasonDependencyCycle, message})
			return true
		}
	}
	return false
}

// edges has, for each task's ID, the IDs of tasks that it waits for.
type edges map[string][]string

// cycleWith spells out the cycle that more edges would close, or returns "". A task waits for its blockers
// and for the tasks that it created, and a finally task also for all the work.
func (p *pass) cycleWith(more edges) string {
	all := edges{}
	var starts, work []string
	for round := range p.currentRounds() {
		if len(more[round.ID]) > 0 {
			starts = append(starts, round.ID)
		}
		if round.Created == nil && !round.Def.Finally {
			work = append(work, round.ID)
		}
		if round.Created != nil && !round.isOver() {
			all[round.Created.By] = append(all[round.Created.By], round.ID)
		}
		all[round.ID] = slices.Concat(more[round.ID], round.Def.BlockedBy, all[round.ID])
	}
	for _, def := range p.Spec.finally {
		all[def.ID] = slices.Concat(all[def.ID], work)
	}
	_, cycle := sortTopologically(starts, func(id string) []string { return all[id] })
	return strings.Join(cycle, " -> ")
}
