package plan_test

import (
	"cmp"
	"slices"

	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/statelog"
)

// checkPromises is given every pass of a game.
func (p *player) checkPromises(decision plan.Decision) {
	p.checkNumbers(decision.Records)
	p.followVolume(decision)
	for _, record := range decision.Records {
		if record.Round != nil {
			p.checkRecord(p.stored[record.Round.Key], *record.Round, record.Transitions)
			p.stored[record.Round.Key] = *record.Round
		}
	}
	leases := 0
	for _, round := range p.state.Rounds {
		if onRunner(round) {
			leases++
			p.must(round.Phase == v1alpha1.Running && !round.Retirement.Retired, "%v has a lease, and must not", round.Key)
		}
		p.must(round.Status.Phase == round.Phase, "%v shows another phase than it has", round.Key)
		if p.state.Scope.Phase == v1alpha1.Completed && !round.Retirement.Retired {
			p.checkNoFalseSuccess(round)
		}
	}
	p.must(leases <= int(cmp.Or(p.state.Spec.Parallelism, 10)), "%d tasks run at once", leases)
	p.checkFinally()
	for _, round := range decision.Granted {
		p.checkFiles(round)
		p.checkLossIsTold(round)
	}
}

// must is much quicker than a matcher while it passes.
func (p *player) must(holds bool, format string, args ...any) {
	if !holds {
		p.Expect(holds).To(BeTrue(), append([]any{format}, args...)...)
	}
}

// checkNumbers makes sure that transitions are numbered without a gap.
func (p *player) checkNumbers(records []statelog.Record) {
	var numbers []int64
	for _, record := range records {
		for _, transition := range record.Transitions {
			numbers = append(numbers, transition.Number)
		}
	}
	slices.Sort(numbers)
	for _, number := range numbers {
		p.number++
		p.must(number == p.number, "transition %d comes where %d should", number, p.number)
	}
}

func (p *player) checkRecord(was, now statelog.Round, transitions []statelog.Transition) {
	phase := was.Phase
	for _, transition := range transitions {
		p.must(transition.From == phase, "%v changed its phase without a transition", now.Key)
		phase = transition.Phase
	}
	p.must(phase == now.Phase, "%v changed its phase without a transition", now.Key)
	if was.Stage == statelog.StageEnded {
		p.must(now.Phase == was.Phase && now.Result == was.Result && now.End == was.End, "%v had ended", now.Key)
	}
	p.must(!was.Result.Given || now.Result == was.Result, "%v had its result", now.Key)
	if was.Attempt.Started.IsZero() && !now.Attempt.Started.IsZero() && !now.Retirement.Retired {
		p.checkStart(p.state.Round(now.Key))
	}
	if now.Kind == statelog.KindFanOut && was.End.Cause == "" && now.End.Cause == statelog.Completed {
		p.checkFanOut(p.state.Round(now.Key))
	}
}

func (p *player) checkStart(round *plan.Round) {
	p.must(!round.Def.OnDemand || len(round.Lead.SentBy()) > 0, "%v ran though nothing led to it", round.Key)
	if round.IsItem() {
		p.checkItemStart(round)
	}
	// A fan-out can start, end and take a row in one commit. That row may bring back a blocker that had been skipped.
	if round.Kind == statelog.KindFanOut && round.Route.Fired != nil {
		return
	}
	for _, blocker := range p.state.Blockers(round) {
		if round.Def.Finally && !blocker.Def.Finally && round.Created == nil {
			continue
		}
		let := blocker.Route.Passed || blocker.Route.Fired != nil || blocker.Phase == v1alpha1.Skipped
		p.must(let, "%v started though %v had not let it", round.Key, blocker.Key)
	}
	if round.Created != nil {
		return
	}
	p.checkUpstream(round, round, false)
}

// checkUpstream makes sure that all upstream of a round that starts has ended. Behind a task that has run, an
// on-demand task may wait for a row again. If that fires, everything after it gets a new round.
func (p *player) checkUpstream(started, from *plan.Round, behindResult bool) {
	for _, blocker := range p.state.Blockers(from) {
		mayWait := behindResult && blocker.Phase == v1alpha1.Blocked
		p.must(blocker.Phase.Ended() || mayWait, "%v started while %v is upstream of it", started.Key, blocker.Key)
		p.checkUpstream(started, blocker, behindResult || blocker.Event() != "")
	}
}

// checkNoFalseSuccess is given each current round of a scope that has completed.
func (p *player) checkNoFalseSuccess(round *plan.Round) {
	declared := round
	for declared.Created != nil {
		if declared.IsItem() {
			return // checkFanOut has counted the failures of items.
		}
		declared = p.task(declared.Created.By)
	}
	// A failure does not stand where a row says, of that very task, that it ends the workflow well.
	accepted := declared.Route.Fired != nil && declared.Route.Fired.End == "Completed"
	p.must(accepted || round.Phase != v1alpha1.Failed, "the scope completed though %v has failed", round.Key)
	if fired := round.Route.Fired; fired != nil && fired.To != "" {
		target := p.task(string(fired.To))
		dropped := target == nil || target.Status.Reason == v1alpha1.ReasonNotNeeded
		p.must(!dropped, "%v sent for %v, which never ran", round.Key, fired.To)
	}
	if round.Number > 1 && round.Status.Reason == v1alpha1.ReasonEndedByTransition {
		endedLater := slices.ContainsFunc(p.state.Rounds, func(other *plan.Round) bool {
			fired := other.Route.Fired
			return fired != nil && fired.End != "" && fired.Commit >= round.Born
		})
		p.must(endedLater, "%v was asked for, and never ran", round.Key)
	}
}

// checkFiles makes sure that a round that gets a runner finds the files of all the tasks that have completed.
func (p *player) checkFiles(granted *plan.Round) {
	if !granted.Def.Agent.UsesFiles {
		return
	}
	for _, round := range p.state.Rounds {
		if round.Retirement.Retired || round.Phase != v1alpha1.Completed {
			continue
		}
		conversation := statelog.Origin{Earlier: round.Lead.From,
			RunID: round.Attempt.RunID}
		for _, origin := range conversation.Chain() {
			for _, written := range p.writes[origin.RunID] {
				undone := origin.Turn != 0 && written.turn >= origin.Turn
				p.must(undone || p.files[written] || p.lost[written], "%v has completed, and the files lack its write %v", round.Key, written)
			}
		}
	}
}
