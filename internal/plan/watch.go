package plan

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

const (
	defaultTimeout = time.Hour
	// maxResumes is how often an attempt may resume in a row without getting any further.
	maxResumes = 5
)

// watchAttempts acts on what has happened to the rounds from outside: a cancel or a suspension, a person's
// answer, a timeout, a lost runner.
func (p *pass) watchAttempts() {
	runners := map[types.UID]Runner{}
	for _, runner := range p.world.Runners {
		runners[runner.UID] = runner
	}
	for round := range p.currentRounds() {
		switch {
		case round.hasEnded():
		case p.object(round).Cancel:
			message := fmt.Sprintf("spec.cancel is set by %s", p.actor(p.object(round).CancelledBy))
			p.end(round, statelog.Cancelled, Problem{v1alpha1.ReasonCancelled, message})
		case p.failForStore(round) || p.failOverdueMerge(round):
		case round.isMerging():
			p.watchRunner(round, runners)
		case round.Stage != working:
		case p.suspended(round):
			p.freeRunner(round)
		case round.Kind == statelog.KindPerson && p.finishWithAnswer(round):
		case p.overdue(round):
			message := fmt.Sprintf("it took longer than its timeout of %s", round.Def.Timeout.Or(defaultTimeout))
			p.fail(round, statelog.TimedOut, protocol.Fail{Reason: v1alpha1.ReasonTimeout, Message: message})
		case round.hasRunner():
			p.watchRunner(round, runners)
		}
	}
}

// suspended reports whether the scope is, or the round's AgentTask, or that of a task that it descends from.
func (p *pass) suspended(round *Round) bool {
	if p.world.Suspend {
		return true
	}
	for ; round != nil; round = p.creator(round) {
		if p.object(round).Suspend {
			return true
		}
	}
	return false
}

// deadline returns when a running clock passes the round's timeout. It reports false if nothing runs out.
func (p *pass) deadline(round *Round) (time.Time, bool) {
	attempt := round.Attempt
	if attempt.Clock.Since.IsZero() || round.Kind == statelog.KindPerson && round.Def.Timeout == "" {
		return time.Time{}, false
	}
	allowed := round.Def.Timeout.Or(defaultTimeout) + p.world.Queued[attempt.RunID] + p.world.Saving[attempt.RunID]
	return p.now.Add(allowed - elapsed(attempt.Clock, p.now)), true
}

func (p *pass) overdue(round *Round) bool {
	at, limited := p.deadline(round)
	return limited && p.due(at)
}

// startClock has the round's time count against its timeout.
func (p *pass) startClock(round *Round) {
	runClock(&round.Attempt.Clock, true, p.now)
	if at, limited := p.deadline(round); limited {
		p.wakeAt(at)
	}
}

// watchRunner takes a round from a runner that is lost. That is no failure, unless it keeps happening.
func (p *pass) watchRunner(round *Round, runners map[types.UID]Runner) {
	runner, exists := runners[round.Attempt.Lease.PodUID]
	loss := runner.Loss
	if !exists {
		loss = Problem{v1alpha1.ReasonDeleted, "the Pod was deleted"}
	}
	if !loss.Exists() {
		return
	}

	losses := &round.Attempt.Losses
	if progress := p.world.Progress[round.Attempt.RunID]; progress > losses.Progress {
		*losses = statelog.Losses{Progress: progress}
	}
	losses.Count++
	losses.Last = statelog.Loss{
		Pod: round.Attempt.Lease.Pod, Reason: loss.Reason, Cause: loss.Reason + ": " + loss.Message,
	}
	p.freeRunner(round)
	p.move(round, round.Phase, statelog.Transition{Cause: statelog.RunnerLost, Loss: losses.Last})
	if losses.Count > maxResumes {
		message := fmt.Sprintf("%d resumes in a row made no progress; then %s", maxResumes, losses.Last)
		p.fail(round, statelog.Failed, protocol.Fail{Reason: loss.Reason, Message: message})
	}
}
