package controller

import (
	"iter"
	"sync/atomic"
	"time"

	"belay.dev/belay/internal/plan"
)

// fewTasks is as many AgentTasks as a pass can look at for next to nothing.
const fewTasks = 64

// taskListing says when a pass lists the scope's AgentTasks and looks at them all.
//
// A scope has a pass or two for each task. If each looked at every AgentTask, a task among a thousand would cost
// more than one among a hundred. So a large scope goes by its own writes and leaves alone the rounds that are at
// rest, until something else touches an AgentTask or progressEvery has passed.
type taskListing struct {
	edited *atomic.Bool
	// at is when the last listing was made, and generation what the root's was then.
	at         time.Time
	generation int64
	// fresh is true if this pass has made one.
	fresh bool
}

// begin reports whether this pass is to list the AgentTasks, of which the last listing found so many.
func (l *taskListing) begin(p *pass, count int) bool {
	edited := l.edited.Swap(false) || l.generation != p.root.GetGeneration()
	due := l.at.Add(progressEvery)
	l.fresh = count <= fewTasks || edited || !due.After(p.now)
	if l.fresh {
		l.at, l.generation = p.now, p.root.GetGeneration()
	} else {
		p.wakeAt(due)
	}
	return l.fresh
}

// expire has the next pass make a listing, since this one leaves something undone or unknown.
func (l *taskListing) expire() { l.at = time.Time{} }

// rounds goes through those whose AgentTasks this pass is to look at.
func (l *taskListing) rounds(state *plan.State) iter.Seq[*plan.Round] {
	return func(yield func(*plan.Round) bool) {
		for _, round := range state.Rounds {
			if (l.fresh || !round.AtRest()) && !yield(round) {
				return
			}
		}
	}
}
