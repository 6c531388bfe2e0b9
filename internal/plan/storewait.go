package plan

import (
	"fmt"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// The files of an isolated task have no volume to stay on, so its runner waits while the store refuses them. That time
// does not count against the task's timeout.

// maxStoreWait bounds all such waits of one attempt together. A shell in the Pod can claim one too.
const maxStoreWait = 24 * time.Hour

// noteStoreWait begins or ends the wait of a round's runner.
func (p *pass) noteStoreWait(round *Round, refusal protocol.StoreWait) {
	if !round.hasRunner() {
		return
	}
	attempt := &round.Attempt
	refusal.Message = OneLine(refusal.Message, causeLength)
	attempt.Lease.StoreWait = refusal
	waits := refusal.Message != ""
	runClock(&attempt.StoreClock, waits, p.now)
	switch {
	case waits:
		runClock(&attempt.Clock, false, p.now)
		p.wakeAt(p.now.Add(maxStoreWait - attempt.StoreClock.Spent))
	case round.Stage == working:
		p.startClock(round)
	}
}

// storeProblem returns no problem for a round that does not wait for the store.
func storeProblem(round *Round) Problem {
	refusal := round.Attempt.Lease.StoreWait
	switch {
	case refusal.Message == "":
		return Problem{}
	case refusal.Full:
		return Problem{v1alpha1.ReasonStoreFull, "waiting for room for its files: " + refusal.Message}
	}
	return Problem{v1alpha1.ReasonStoreUnavailable, "waiting for the store to take its files: " + refusal.Message}
}

// failForStore reports whether it has ended an attempt that has waited too long for the store.
func (p *pass) failForStore(round *Round) bool {
	problem := storeProblem(round)
	if !problem.Exists() || !p.due(p.now.Add(maxStoreWait-elapsed(round.Attempt.StoreClock, p.now))) {
		return false
	}
	message := fmt.Sprintf("it gave up after %s of %s", maxStoreWait, problem.Message)
	p.fail(round, statelog.Failed, protocol.Fail{Reason: problem.Reason, Message: message, Final: true})
	return true
}
