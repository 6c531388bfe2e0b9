package plan_test

import (
	"fmt"
	"maps"
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/statelog"
)

// disturbVolume does to the workspace what a cluster may. Runners lose their leases first, and with them the
// checkpoints that they were saving.
func (p *player) disturbVolume() {
	switch pick(p.t, "volume's fate", "node lost", "misplaced", "deleted", "expires", "store fails") {
	case "node lost":
		p.loseNode()
	case "misplaced":
		p.world.Runners = nil
		for name, pool := range p.world.Pools {
			pool.Misplaced = "its Pod cannot be scheduled there"
			p.world.Pools[name] = pool
		}
		p.settle()
	case "deleted":
		p.world.Volume.UID += "'"
	case "expires":
		p.world.Volume.DefaultRetention = pick[v1alpha1.Duration](p.t, "retention", "1ms", "")
	case "store fails":
		p.storeFails = !p.storeFails
	}
	// If the files could not move, the node comes back.
	p.world.Volume.NodeFault = plan.NodeFault{}
	for name := range p.world.Pools {
		p.world.Pools[name] = plan.Pool{Key: "pool"}
	}
	if len(p.world.Runners) == 0 {
		p.newRunner()
	}
	p.settle()
}

// checkpoint copies the files, and returns the copy's id, or "" if the store fails.
func (p *player) checkpoint() string {
	if p.storeFails {
		return ""
	}
	id := fmt.Sprint("checkpoint ", len(p.checkpoints))
	p.checkpoints[id] = maps.Clone(p.files)
	return id
}

// followVolume empties the files when the planner goes over to another volume, and notes what a move has lost.
func (p *player) followVolume(decision plan.Decision) {
	for _, record := range decision.Records {
		if record.Scope == nil {
			continue
		}
		was, now := p.workspace, record.Scope.Workspace
		p.workspace = now
		replaced := func(t statelog.Transition) bool { return t.Cause == statelog.WorkspaceReplaced }
		switch {
		case now.Moves != was.Moves:
			p.checkMove(was, now, record.Transitions)
			p.files = map[write]bool{}
		case was.UID != "" && now.UID != was.UID, slices.ContainsFunc(record.Transitions, replaced):
			p.files, p.writes = map[write]bool{}, map[string][]write{}
		}
	}
}

func (p *player) checkMove(was, now statelog.Workspace, transitions []statelog.Transition) {
	p.must(!p.state.FilesLeased(), "a lease has outlived a move")
	rewound := slices.ContainsFunc(transitions, func(t statelog.Transition) bool { return t.Cause == statelog.Rewound })
	if was.Preparing || was.Gone || rewound {
		return // The files on the volume were about to be replaced.
	}
	stored := p.checkpoints[now.Checkpoint]
	lostTurns := map[string]int{}
	for written := range p.files {
		if !stored[written] {
			p.lost[written] = true
			lostTurns[written.run]++
			p.must(lostTurns[written.run] == 1, "a move has cost run %s more than one turn", written.run)
		}
	}
	kept := slices.Contains(now.KeptClaims(), was.Moves)
	deleted := was.UID != p.world.Volume.UID
	p.must(len(lostTurns) == 0 || kept || deleted, "a volume was given up though the store lacks %v", lostTurns)
	for _, round := range p.state.Rounds {
		lostSome := lostTurns[round.Attempt.RunID] > 0
		p.must(!lostSome || !round.Result.Given, "a move has lost files of %v, which had finished", round.Key)
	}
}

// checkLossIsTold makes sure that a conversation that goes on hears of the last of its writes that a move has lost.
func (p *player) checkLossIsTold(granted *plan.Round) {
	conversation := statelog.Origin{Earlier: granted.Lead.From, RunID: granted.Attempt.RunID}
	for _, origin := range conversation.Chain() {
		for _, written := range slices.Backward(p.writes[origin.RunID]) {
			if !p.lost[written] || origin.Turn != 0 && written.turn >= origin.Turn {
				continue
			}
			told := p.state.Assignment(granted, nil).LostFiles
			p.must(told != nil && told.Turn >= written.turn, "%v is not told that it has lost %v", granted.Key, written)
			return
		}
	}
}
