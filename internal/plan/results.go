package plan

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// takeResults acts on the requests that end an attempt, ahead of any others that the attempt has open.
func (p *pass) takeResults() {
	for _, request := range p.world.Inbox {
		if request.Finish == nil && request.Fail == nil {
			continue
		}
		p.decision.Replies[request.ID] = protocol.Reply{}
		if round := p.roundOfRun(request.Run); round != nil {
			p.takeResult(round, request)
		}
	}
	p.takeMerges()
	p.repeat(p.completeFinished)
}

func (p *pass) takeResult(round *Round, request Request) {
	if request.Fail != nil {
		failure := *request.Fail
		failure.Reason = asReason(failure.Reason)
		p.fail(round, statelog.Failed, failure)
		return
	}
	outcome, outcomes := request.Finish.Outcome, round.Def.Outcomes
	if slices.Contains(outcomes, outcome) || len(outcomes) == 0 && outcome == "" {
		handIn(round, *request.Finish)
		p.finish(round, outcome, request.Finish.Output)
		p.goOnIfUnheard(round, request.Finish.Heard)
		return
	}
	message := fmt.Sprintf("the agent ended with the outcome %.80q, and the task's outcomes are %q", outcome, outcomes)
	p.fail(round, statelog.Failed, protocol.Fail{Reason: v1alpha1.ReasonInvalidOutcome, Message: message})
}

// asReason makes a runner's word fit for the reason of a condition.
func asReason(word string) string {
	const longest = 64
	letters := strings.Map(func(r rune) rune {
		if r < unicode.MaxASCII && unicode.IsLetter(r) {
			return r
		}
		return -1
	}, word)
	if letters == "" || slices.Contains(managersReasons, letters) {
		return v1alpha1.ReasonFailed
	}
	return protocol.Cut(letters, longest)
}

// managersReasons say that a whole scope cannot run, and programs act on them. A lone task shows the reason of
// its failure as that of its scope, so no runner may give one of these.
var managersReasons = []string{
	v1alpha1.ReasonInvalidSpec, v1alpha1.ReasonJournalLost, v1alpha1.ReasonRestored, v1alpha1.ReasonOrphaned,
}

// roundOfRun returns the round whose attempt under way is the run, or nil if that attempt is over.
func (p *pass) roundOfRun(run string) *Round {
	for round := range p.currentRounds() {
		isRunners := round.Kind.TakesLease() && round.Attempt.ClaimedBy == ""
		if round.Attempt.RunID == run && round.Stage == working && isRunners {
			return round
		}
	}
	return nil
}

// completeFinished ends the rounds that have a result, and whose created tasks are over.
func (p *pass) completeFinished() (changed bool) {
	for round := range p.currentRounds() {
		if round.Stage == finished && p.complete(round) {
			changed = true
		}
	}
	return changed
}

// complete ends a round that has a result, unless a task that it created is not over, or its files need a merge.
func (p *pass) complete(round *Round) (changed bool) {
	children := p.children(round)
	if slices.ContainsFunc(children, func(child *Round) bool { return !child.isOver() }) {
		return false
	}
	if i := slices.IndexFunc(children, (*Round).leftUndone); i >= 0 {
		child := children[i]
		status := p.statusOf(child)
		message := fmt.Sprintf("%s, which it created, is %s: %s", child.name(), status.Phase, explain(status))
		p.end(round, statelog.Failed, Problem{v1alpha1.ReasonCreatedTaskFailed, message})
		return true
	}
	if p.needsMerge(round) {
		return queueMerge(round)
	}
	p.end(round, statelog.Completed, explainPush(round))
	if created := p.createdResults(round); len(created) > 0 {
		p.decision.Outputs = append(p.decision.Outputs, Output{Round: round, Created: created})
	}
	return true
}

// failed reports whether the round has ended without completing, and not because an agent stopped it.
func (r *Round) failed() bool {
	return r.hasEnded() && !r.completed() && r.End.Cause != statelog.Stopped
}

// leftUndone reports whether a created task's work is missing through no agent's choice. For example, a task
// that is skipped behind one that its creator has stopped is not, but one behind a failed task is.
func (r *Round) leftUndone() bool {
	if r.failed() || r.skip.kind == scopeStopped {
		return true
	}
	return slices.ContainsFunc(r.barredBy, func(by *Round) bool { return by.Created == nil || by.leftUndone() })
}
