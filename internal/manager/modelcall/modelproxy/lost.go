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

// noteSent reserves the call's share of its budgets, and has the journal keep its estimate until it has ended.
// It does not take the caller's context: if a caller that leaves could interrupt the write, a call that is never sent
// might stay noted.
func (p *Proxy) noteSent(call *sharedCall, req *request) error {
	now := p.clock.Now()
	budgets, err := req.Budgets(p.running, now)
	if err != nil {
		return err
	}
	call.try.Account = journal.Account{Namespace: req.Model.Namespace, Model: req.Model.Name, Day: journal.DayOf(now)}
	estimate := protocol.CallSummary{
		Name:        call.try.Name,
		Model:       req.Model.Name,
		Error:       "the manager stopped before it had recorded the reply",
		InputTokens: req.estimatedInput,
		Cost:        cost(journal.Usage{Input: req.estimatedInput}, req.Model.Spec.Pricing),
		Estimated:   true,
	}
	sentCall := journal.SentCall{Estimate: estimate, Reserved: p.overruns.reservation(req)}
	err = p.journal.NoteSent(p.running, call.try, sentCall, budgets...)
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
	// abandoned are the tries that this manager has sent and given up recording.
	abandoned []string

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

// abandon has a try counted as lost once the journal takes writes again, so that it holds no reservation for good. On a
// shared journal its missing beats see to that.
func (l *lostCalls) abandon(try string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.journal.Shared() {
		l.abandoned = append(l.abandoned, try)
	}
}

func (l *lostCalls) countAbandoned(ctx context.Context) error {
	l.mu.Lock()
	tries := l.abandoned
	l.abandoned = nil
	l.mu.Unlock()
	err := l.journal.CountLost(ctx, tries)
	if err != nil {
		for _, try := range tries {
			l.abandon(try)
		}
	}
	return err
}

// count is called once for each beat, and finds the lost calls that nobody asks for again. A look that fails is no
// missed beat, so an outage of the database makes no call seem lost.
func (l *lostCalls) count(ctx context.Context) error {
	if !l.journal.Shared() {
		return errors.Join(l.countPredecessors(ctx), l.countAbandoned(ctx))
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
