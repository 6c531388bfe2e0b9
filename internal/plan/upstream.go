package plan

import (
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// skip is why a round that has not started is not to, as things stand.
type skip struct {
	kind skipKind
	// by is the round whose end is why, and external the name of such an AgentTask of another scope.
	by       *Round
	external string
}

type skipKind int

const (
	notSkipped skipKind = iota
	// These come from the graph.
	barred
	barredByExternal
	notNeeded
	blockersSkipped
	listSkipped
	// This keeps more items from starting, and lets those under way finish.
	tooManyFailures
	// These are interruptions, which also end a round that has started.
	scopeHalted
	scopeStopped
	creatorEnded
)

// lookUpstream returns why other tasks keep a new round from starting. It returns neither a wait nor a skip if
// they do not.
func (p *pass) lookUpstream(round *Round) (wait, skip) {
	if why := p.interruption(round); why.kind != notSkipped {
		return wait{}, why
	}
	if len(round.Def.external) > 0 {
		return p.lookAtExternal(round)
	}
	if round.IsItem() {
		return p.lookAtFanOut(round)
	}
	if round.Def.Finally && round.Created == nil && round.Lead.Ending.Phase == "" {
		return wait{kind: forWork}, skip{}
	}
	// An item that is retried may be skipped. The tasks that it had created go with it.
	if creator := p.creator(round); creator != nil && creator.IsItem() {
		p.assess(creator)
		if creator.skip.kind != notSkipped {
			return wait{}, skip{kind: creatorEnded, by: creator}
		}
	}
	// A lone task that is retried may be blocked or skipped again. The tasks that it had created go with it.
	if lone := p.current[statelog.LoneID]; p.Spec.Lone && lone != round && lone.isNew() {
		p.assess(lone)
		switch lone.phaseAhead() {
		case v1alpha1.Skipped:
			return wait{}, skip{kind: creatorEnded, by: lone}
		case v1alpha1.Blocked:
			return wait{kind: forCreator}, skip{}
		}
	}

	allSkipped := p.lookAtBlockers(round)
	sentFor := len(round.Lead.SentBy()) > 0
	awaitsRow := round.Def.OnDemand && !sentFor
	switch {
	case len(round.barredBy) > 0:
		return wait{}, skip{kind: barred, by: round.barredBy[len(round.barredBy)-1]}
	case awaitsRow && round.Lead.Unneeded:
		return wait{}, skip{kind: notNeeded}
	case awaitsRow:
		return wait{kind: forRow}, skip{}
	case len(round.open) > 0:
		return wait{kind: forBlockers}, skip{}
	case allSkipped && !sentFor:
		return wait{}, skip{kind: blockersSkipped}
	case p.skippedSource(round) != nil && !sentFor:
		return wait{}, skip{kind: listSkipped, by: p.skippedSource(round)}
	}
	if gate := p.closedGate(round); gate != nil {
		round.barredBy = []*Round{gate}
		return wait{}, skip{kind: barred, by: gate}
	}
	return wait{}, skip{}
}

// skippedSource returns the task that was to give a fan-out its list, if that is skipped.
func (p *pass) skippedSource(round *Round) *Round {
	if round.Def.forEach == nil {
		return nil
	}
	source := p.current[string(round.Def.forEach.Task)]
	if source == nil || source.skip.kind == notSkipped {
		return nil
	}
	return source
}

// lookAtBlockers fills in what a round waits for upstream and what bars it. It reports whether the round has
// blockers, and all of them are skipped.
func (p *pass) lookAtBlockers(round *Round) (allSkipped bool) {
	blockers := p.Blockers(round)
	skipped := 0
	for _, blocker := range blockers {
		p.assess(blocker)
		switch {
		case round.Created == nil && round.Def.Finally && !blocker.Def.Finally:
			// It is handed that task's result, and runs whatever that is.
		case !blocker.isOver():
			round.addOpen(blocker)
		case round.Created == nil && blocker.skippedByGraph():
			skipped++
			round.lookPast(blocker)
		case !blocker.Route.Passed:
			round.addBar(blocker)
		}
	}
	return skipped > 0 && skipped == len(blockers)
}

func (r *Round) skippedByGraph() bool {
	return slices.Contains([]skipKind{barred, notNeeded, blockersSkipped, listSkipped}, r.skip.kind)
}

// lookPast takes on what holds back a blocker that is skipped.
//
// Say that left and right both block report, which blocks teardown. If left fails, report is skipped at once,
// though right still runs. A row may then send for teardown, which must still wait for right.
func (r *Round) lookPast(blocker *Round) {
	for _, by := range blocker.barredBy {
		r.addBar(by)
	}
	if len(blocker.open) > 0 && !slices.Contains(r.Def.BlockedBy, blocker.open[0].ID) {
		// One is enough to wait for, since the next pass looks again.
		r.addOpen(blocker.open[0])
	}
}

func (r *Round) addOpen(upstream *Round) {
	if len(r.open) == 0 || r.open[len(r.open)-1] != upstream {
		r.open = append(r.open, upstream)
	}
}

// addBar notes that a round upstream has ended without letting its dependents start.
//
// If it took a row instead, that bars only the tasks which the row does not lead to. Say that check ends with
// incomplete, and a row leads to more. Then publish, which is blocked by both, follows from the row and runs.
func (r *Round) addBar(by *Round) {
	if by.Route.Fired != nil && slices.Contains(r.Lead.Firings(), by.Route.Fired.Number) {
		return
	}
	// Nothing gets past a round that took no row. Once there is one, more would only make the list long.
	settled := slices.ContainsFunc(r.barredBy, func(known *Round) bool { return known.Route.Fired == nil })
	if !settled && !slices.Contains(r.barredBy, by) {
		r.barredBy = append(r.barredBy, by)
	}
}
