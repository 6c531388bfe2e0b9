package plan

import (
	"fmt"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

const (
	// statusOutput is how much of an output status holds, and statusMessage how much of a message.
	statusOutput  = 2 << 10
	statusMessage = 1024
	// causeLength leaves room in a message for the words around a cause.
	causeLength = 900

	defaultBackoff = 2 * time.Second
	longestBackoff = 10 * time.Minute
)

// newAttempt numbers the round's next attempt. The caller says who does it, and moves the round.
func (p *pass) newAttempt(round *Round) {
	attempt := &round.Attempt
	if !round.hasStarted() {
		attempt.Started = p.now
	}
	attempt.Number++
	attempt.RunID = fmt.Sprintf("%s-%d", round.UID, attempt.Number)
	attempt.Clock, attempt.StoreClock = statelog.Clock{}, statelog.Clock{}
	attempt.Losses = statelog.Losses{}
	attempt.Retry = statelog.Retry{Count: attempt.Retry.Count}
	attempt.Stuck = time.Time{}
	p.noteExternalRounds(round)
	p.beginOnHead(round)
}

// freeRunner takes the round from its runner, and stops its clock. The attempt goes on under a later lease.
func (p *pass) freeRunner(round *Round) {
	round.Attempt.Lease = statelog.Lease{}
	runClock(&round.Attempt.Clock, false, p.now)
	runClock(&round.Attempt.StoreClock, false, p.now)
}

// closeAttempt lets go of all that an attempt holds: its runner, its question, and the tasks that it claimed.
func (p *pass) closeAttempt(round *Round) {
	p.freeRunner(round)
	round.Questions.Open = nil
	round.Attempt.Held = statelog.Held{}
	round.Attempt.Stuck = time.Time{}
	round.Copy.Merge = statelog.Merge{}
	round.heldBy = wait{}
	if p.Scope.Created == 0 {
		return
	}
	for claimed := range p.currentRounds() {
		if claimed.Attempt.ClaimedBy == round.ID && claimed.Stage == working {
			p.unclaim(claimed)
		}
	}
}

// end gives a round its last phase.
func (p *pass) end(round *Round, cause statelog.Cause, why Problem) {
	phase := rules[cause].phases[0]
	if cause == statelog.Superseded && round.isNew() {
		phase = v1alpha1.Skipped
	}
	p.closeAttempt(round)
	if cause == statelog.Completed {
		p.endOnHead(round)
	}
	round.outlook = outlook{}
	round.End = statelog.End{Cause: cause, Time: p.now, Reason: why.Reason, Message: OneLine(why.Message, statusMessage)}
	// The rows are for declared tasks, so nothing but its completion decides on a created task's dependents.
	round.Route.Passed = round.Created != nil && cause == statelog.Completed
	p.move(round, phase, statelog.Transition{Cause: cause})
}

// finish takes the result of an agent or a person.
func (p *pass) finish(round *Round, outcome, output string) {
	p.keepResult(round, outcome, output)
	p.releaseChildren(round)
	p.complete(round)
}

// keepResult gives a round its result, which is final from here on.
func (p *pass) keepResult(round *Round, outcome, output string) {
	p.closeAttempt(round)
	round.Result = statelog.Result{Given: true, Outcome: outcome, Output: protocol.Cut(output, statusOutput)}
	p.decision.Outputs = append(p.decision.Outputs, Output{Round: round, Text: output})
	p.move(round, round.Phase, statelog.Transition{Cause: statelog.Finished})
}

// fail ends an attempt, and the round too unless it has retries left. The cause is Failed or TimedOut.
func (p *pass) fail(round *Round, cause statelog.Cause, failure protocol.Fail) {
	why := OneLine(failure.Reason+": "+failure.Message, causeLength)
	retries := round.Attempt.Retry.Count
	switch {
	case failure.Final || round.Def.Retries == 0:
		p.end(round, cause, Problem{failure.Reason, failure.Message})
	case retries >= round.Def.Retries:
		message := fmt.Sprintf("all %d attempts failed, the last with %s", retries+1, why)
		p.end(round, cause, Problem{v1alpha1.ReasonRetryLimitExceeded, message})
	default:
		p.backOff(round, why, failure.Transient)
	}
}

// backOff leaves the round to wait for its next attempt. That starts its conversation afresh, unless only
// the provider was at fault.
func (p *pass) backOff(round *Round, why string, keepConversation bool) {
	if keepConversation {
		round.Lead.From = whereItStopped(round)
	} else {
		round.Lead.From = nil
		p.abandonChildren(round)
	}
	p.closeAttempt(round)
	round.Result, round.Copy = statelog.Result{}, round.copyToGoOn(round.Lead.From)
	retries := round.Attempt.Retry.Count
	next := statelog.Backoff{Retry: retries + 1, Of: round.Def.Retries, Wait: backoff(round.Def, retries)}
	round.Attempt.Retry = statelog.Retry{Count: next.Retry, At: p.now.Add(next.Wait), After: why}
	round.wait = wait{kind: forRetry}
	p.move(round, v1alpha1.Pending, statelog.Transition{Cause: statelog.AttemptFailed, Detail: why, Backoff: next})
}

// backoff doubles with each retry up to longestBackoff, but is never less than what the task asks for.
func backoff(def *Definition, retries int32) time.Duration {
	first := def.RetryBackoff.Or(defaultBackoff)
	if first >= longestBackoff {
		return first
	}
	const mostDoublings = 20 // More could overflow.
	return min(first<<min(retries, mostDoublings), longestBackoff)
}

// whereItStopped returns the point from which a round's conversation can go on, or nil if it has none.
func whereItStopped(round *Round) *statelog.Origin {
	switch {
	case !round.Def.hasConversation():
		return nil
	case round.Attempt.Leases == 0 || !round.Attempt.Retry.At.IsZero():
		// No attempt was under way, so the next begins where that one would have.
		return round.Lead.From
	}
	return beforeTurn(round.Round, 0)
}

// beforeTurn returns the point before a turn of a round's last attempt. Turn 0 stands for its end.
func beforeTurn(round statelog.Round, turn int32) *statelog.Origin {
	point := protocol.Origin{RunID: round.Attempt.RunID, Turn: turn}
	return &statelog.Origin{Origin: point, Round: round.Key, Earlier: round.Lead.From}
}
