package ratelimit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	// batch is the most calls that one visit to the store starts.
	batch        = 32
	storeTimeout = 5 * time.Second
)

// lane is a manager's queue for one limit. Only its goroutine visits the store.
type lane struct {
	limiter *Limiter
	key     string
	woken   chan struct{}

	// turns are the scopes that have calls waiting, the next one first.
	turns  []string
	queues map[string][]*waiter
	// heldAt is when the limit last held a call back.
	heldAt time.Time
	active int
	// usualOutput is a moving average, charged up front since a call's own output is known only at its end.
	usualOutput float64

	// declared has the newest limits of each owner with calls waiting.
	declared map[string]Limits
	waiting  map[string]int

	// What the store has not yet been told.
	tokens  float64
	pause   time.Duration
	changed bool
}

type waiter struct {
	Request
	since    time.Time
	estimate float64
	// ready is closed once permit or err is set.
	ready  chan struct{}
	permit *Permit
	err    error
}

func newLane(l *Limiter, key string) *lane {
	return &lane{
		limiter: l, key: key, woken: make(chan struct{}, 1),
		queues: map[string][]*waiter{}, declared: map[string]Limits{}, waiting: map[string]int{},
	}
}

func (ln *lane) wake() {
	ln.changed = true
	select {
	case ln.woken <- struct{}{}:
	default:
	}
}

func (ln *lane) change(apply func()) {
	ln.limiter.mu.Lock()
	defer ln.limiter.mu.Unlock()
	apply()
	ln.wake()
}

func (ln *lane) enqueue(r Request) *waiter {
	w := &waiter{Request: r, since: time.Now(), ready: make(chan struct{})}
	if len(ln.queues[r.Scope]) == 0 {
		ln.turns = append(ln.turns, r.Scope)
	}
	ln.queues[r.Scope] = append(ln.queues[r.Scope], w)
	ln.declared[r.Owner] = r.Limits
	ln.waiting[r.Owner]++
	ln.wake()
	return w
}

// remove takes a call out of the queue, and reports whether it was still there.
func (ln *lane) remove(w *waiter) bool {
	queue := ln.queues[w.Scope]
	i := slices.Index(queue, w)
	if i < 0 {
		return false
	}
	ln.waiting[w.Owner]--
	if ln.waiting[w.Owner] == 0 {
		delete(ln.waiting, w.Owner)
		delete(ln.declared, w.Owner)
	}
	ln.queues[w.Scope] = slices.Delete(queue, i, i+1)
	if len(queue) == 1 {
		delete(ln.queues, w.Scope)
		ln.dropTurn(w.Scope)
	}
	return true
}

func (ln *lane) dropTurn(scope string) {
	i := slices.Index(ln.turns, scope)
	ln.turns = slices.Delete(ln.turns, i, i+1)
}

// next returns the first calls in line: one of each scope, then a second of each, and so on.
func (ln *lane) next() []*waiter {
	var next []*waiter
	for depth, found := 0, true; found; depth++ {
		found = false
		for _, scope := range ln.turns {
			if len(next) == batch {
				return next
			}
			queue := ln.queues[scope]
			if depth < len(queue) {
				queue[depth].estimate = float64(queue[depth].Input) + ln.usualOutput
				next = append(next, queue[depth])
				found = true
			}
		}
	}
	return next
}

// run serves the queue until it has been idle for a while.
func (ln *lane) run() {
	timer := time.NewTimer(refresh)
	defer timer.Stop()
	for {
		select {
		case <-ln.woken:
		case <-timer.C:
		}
		r, busy := ln.report()
		if !busy {
			return
		}
		var granted int
		var retry time.Duration
		ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
		err := ln.limiter.store.Update(ctx, ln.key, func(now time.Time, s *State) { granted, retry = s.step(now, r) })
		cancel()
		timer.Reset(ln.settle(r, granted, retry, err))
	}
}

// report gathers what the store must be told. If there is nothing, it closes the lane.
func (ln *lane) report() (r report, busy bool) {
	ln.limiter.mu.Lock()
	defer ln.limiter.mu.Unlock()
	if !ln.changed && ln.active == 0 && len(ln.turns) == 0 {
		delete(ln.limiter.lanes, ln.key)
		return r, false
	}
	r = report{
		manager: ln.limiter.id, declared: maps.Clone(ln.declared), active: ln.active,
		tokens: ln.tokens, pause: ln.pause, next: ln.next(), scopes: len(ln.turns),
	}
	ln.tokens, ln.pause, ln.changed = 0, 0, false
	return r, true
}

// settle answers the calls that the store has decided on, and says when to visit it again.
func (ln *lane) settle(r report, granted int, retry time.Duration, err error) time.Duration {
	ln.limiter.mu.Lock()
	defer ln.limiter.mu.Unlock()
	if err != nil {
		granted = len(r.next)
	}
	for _, w := range r.next[:granted] {
		switch {
		case !ln.remove(w):
			ln.tokens -= w.estimate
			ln.wake()
			continue
		case err != nil:
			w.err = fmt.Errorf("reading the shared rate limit: %w", err)
		default:
			ln.grant(w)
		}
		close(w.ready)
	}
	switch {
	case granted < len(r.next):
		ln.heldAt = time.Now()
		return min(retry, refresh)
	case len(ln.turns) > 0:
		return 0
	case ln.active > 0:
		return refresh
	}
	return limitsTTL
}

func (ln *lane) grant(w *waiter) {
	input := float64(w.Input)
	w.permit = &Permit{Waited: !ln.heldAt.Before(w.since), lane: ln, input: input, output: w.estimate - input}
	ln.active++
	if len(ln.queues[w.Scope]) > 0 {
		ln.dropTurn(w.Scope)
		ln.turns = append(ln.turns, w.Scope)
	}
}
