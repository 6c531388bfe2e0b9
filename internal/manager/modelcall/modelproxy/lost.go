package modelproxy

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
)

// missedBeats is how many beats in a row a call must miss before its manager is taken for dead.
const missedBeats = 6

// noteSent has the journal keep the call's estimate until its real usage is known. It does not take the caller's
// context: if a caller that leaves could interrupt the write, a call that is never sent might stay noted.
func (p *Proxy) noteSent(try journal.Try, req *request) error {
	err := p.journal.NoteSent(p.running, try, protocol.CallSummary{
		Name:        try.Name,
		Model:       req.Model.Name,
		Error:       "the manager stopped before it had recorded the reply",
		InputTokens: req.estimatedInput,
		Cost:        cost(journal.Usage{Input: req.estimatedInput}, req.Model.Spec.Pricing),
		Estimated:   true,
	})
	if errors.Is(err, journal.ErrLostTooOften) {
		return failf(http.StatusBadRequest, "%v", err)
	}
	return err
}

// lostCalls counts the calls that a manager sent and never recorded, because it died. The provider bills them, so a
// budget must see them: otherwise a manager that keeps dying would pay for the same calls on each start.
type lostCalls struct {
	journal *journal.Journal

	mu                  sync.Mutex
	predecessorsCounted bool

	// watched has the sent calls of all managers that share the journal, by try. Only count uses it.
	watched map[string]watchedCall
}

type watchedCall struct {
	beats  int64
	missed int
}

// countPredecessors must succeed before this manager sends a call. A SQLite journal has one manager at a time, so
// whatever it lists as sent until then was lost.
func (l *lostCalls) countPredecessors(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.predecessorsCounted || l.journal.Shared() {
		return nil
	}
	sent, err := l.journal.SentCalls(ctx)
	if err != nil {
		return err
	}
	if err := l.journal.CountLost(ctx, slices.Sorted(maps.Keys(sent))); err != nil {
		return err
	}
	l.predecessorsCounted = true
	return nil
}

// count is called once for each beat, and finds the lost calls that nobody asks for again. A look that fails is no
// missed beat, so an outage of the database makes no call seem lost.
func (l *lostCalls) count(ctx context.Context) error {
	if !l.journal.Shared() {
		return l.countPredecessors(ctx)
	}
	sent, err := l.journal.SentCalls(ctx)
	if err != nil {
		return err
	}
	watched := make(map[string]watchedCall, len(sent))
	var lost []string
	for try, beats := range sent {
		call := watchedCall{beats: beats}
		before, ok := l.watched[try]
		if ok && before.beats == beats {
			call.missed = before.missed + 1
		}
		if call.missed >= missedBeats {
			lost = append(lost, try)
		}
		watched[try] = call
	}
	l.watched = watched
	slices.Sort(lost)
	return l.journal.CountLost(ctx, lost)
}
