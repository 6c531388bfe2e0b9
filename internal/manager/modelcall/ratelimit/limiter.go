// Package ratelimit holds the calls to a provider under its rate limits. It paces them evenly, takes turns
// between scopes, and shares its state with other managers through a Store.
package ratelimit

import (
	"context"
	"crypto/rand"
	"sync"
	"time"
)

// Store keeps the State of each limit.
type Store interface {
	// Update applies change to a key's state, alone and with the store's own time. Only the last try counts.
	Update(ctx context.Context, key string, change func(now time.Time, state *State)) error
}

// Limiter is one manager's queues.
type Limiter struct {
	store Store
	id    string

	// mu guards the lanes and all that they hold.
	mu    sync.Mutex
	lanes map[string]*lane
}

// New returns a Limiter on the store.
func New(store Store) *Limiter {
	return &Limiter{store: store, id: rand.Text(), lanes: map[string]*lane{}}
}

// Request asks to start a call.
type Request struct {
	// Key names the limit.
	Key string
	// Owner is who declares Limits. Where owners of one Key differ, the lowest figures hold for all.
	Owner  string
	Limits Limits
	// Scope is the unit of fairness.
	Scope string
	// Input is the estimated input, in tokens.
	Input int64
}

// Acquire waits for the call's turn. The caller must Release the permit.
func (l *Limiter) Acquire(ctx context.Context, r Request) (*Permit, error) {
	l.mu.Lock()
	ln := l.lanes[r.Key]
	if ln == nil {
		ln = newLane(l, r.Key)
		l.lanes[r.Key] = ln
		go ln.run()
	}
	w := ln.enqueue(r)
	l.mu.Unlock()

	select {
	case <-w.ready:
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case w.permit != nil:
		return w.permit, nil
	case w.err != nil:
		return nil, w.err
	}
	ln.remove(w)
	ln.wake()
	return nil, context.Cause(ctx)
}

// Permit is a call's place under the limit.
type Permit struct {
	// Waited is whether the limit held the call back.
	Waited bool

	lane *lane
	// input and output are what the call has been charged so far.
	input, output float64
}

// Input replaces the estimated input, as soon as the provider has counted it.
func (p *Permit) Input(tokens int64) {
	p.lane.change(func() {
		p.lane.tokens += float64(tokens) - p.input
		p.input = float64(tokens)
	})
}

// Pause holds back every call under this limit.
func (p *Permit) Pause(d time.Duration) {
	p.lane.change(func() { p.lane.pause = max(p.lane.pause, d) })
}

// Release ends the call, with the tokens that it used.
func (p *Permit) Release(input, output int64) {
	p.lane.change(func() {
		p.lane.tokens += float64(input+output) - p.input - p.output
		p.lane.active--
		if output > 0 {
			p.lane.usualOutput += (float64(output) - p.lane.usualOutput) / 4
		}
	})
}

// Memory is the Store of a single manager.
type Memory struct {
	mu     sync.Mutex
	states map[string]*State
}

// Update implements Store.
func (m *Memory) Update(_ context.Context, key string, change func(time.Time, *State)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if m.states[key] == nil {
		states := map[string]*State{key: {}}
		for other, state := range m.states {
			if now.Sub(state.At) < Forgotten {
				states[other] = state
			}
		}
		m.states = states
	}
	change(now, m.states[key])
	return nil
}

// Forgotten is the time after which a State that nobody has updated may be dropped.
const Forgotten = 10 * time.Minute
