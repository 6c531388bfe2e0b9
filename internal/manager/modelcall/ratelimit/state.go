package ratelimit

import (
	"maps"
	"time"
)

const (
	// catchUp is how much lateness, from timers and the store, a queue may make up for.
	catchUp = 100 * time.Millisecond
	// maxDebt bounds the wait that past use can cause. No provider remembers a minute's limit for longer.
	maxDebt = 2 * time.Minute
	// limitsTTL is how long an AgentModel's limits bind the others after its last call.
	limitsTTL = time.Minute
	// refresh is how often a manager with calls shows that it is alive. One that does not loses its place in
	// line after turnTTL, and its slots after slotTTL.
	refresh = time.Second
	turnTTL = 3 * time.Second
	slotTTL = 15 * time.Second
	// poll is how often a manager looks at what only another one can change.
	poll = 20 * time.Millisecond
)

// Limits are the figures to hold. Zero is no limit.
type Limits struct {
	RequestsPerMinute float64 `json:"requestsPerMinute,omitempty"`
	TokensPerMinute   float64 `json:"tokensPerMinute,omitempty"`
	Concurrency       int     `json:"concurrency,omitempty"`
}

// State is what all managers share about one limit. Its methods do no I/O and read no clock.
type State struct {
	At time.Time `json:"at"`
	// Requests and Tokens are the use that an even pace has not yet caught up with, as of At.
	Requests    float64   `json:"requests"`
	Tokens      float64   `json:"tokens"`
	PausedUntil time.Time `json:"pausedUntil"`
	// Round is the Round of the manager that made the last call.
	Round    float64             `json:"round"`
	Declared map[string]declared `json:"declared"`
	Managers map[string]manager  `json:"managers"`
}

type declared struct {
	Limits
	Seen time.Time `json:"seen"`
}

type manager struct {
	Active  int  `json:"active"`
	Waiting bool `json:"waiting"`
	// Round goes up by one when each of the manager's scopes has had a call.
	Round float64   `json:"round"`
	Seen  time.Time `json:"seen"`
}

// report is what a manager brings to the state.
type report struct {
	manager  string
	declared map[string]Limits
	active   int
	// tokens corrects earlier estimates.
	tokens float64
	pause  time.Duration
	// next are the first calls in line, and scopes is how many scopes have calls waiting.
	next   []*waiter
	scopes int
}

// step takes in a report. It says how many of its calls may start, and when to ask again for the rest.
func (s *State) step(now time.Time, r report) (granted int, retry time.Duration) {
	s.expire(now, r)
	limits := s.strictest()
	// An idle limit saves up nothing, so that calls never start in a burst.
	var late time.Duration
	if s.Managers[r.manager].Waiting {
		late = catchUp
	}
	elapsed := max(now.Sub(s.At), 0)
	s.Requests = drained(s.Requests, 0, limits.RequestsPerMinute, elapsed, late)
	s.Tokens = drained(s.Tokens, r.tokens, limits.TokensPerMinute, elapsed, late)
	s.At = now
	until := now.Add(r.pause)
	if until.After(s.PausedUntil) {
		s.PausedUntil = until
	}

	self := manager{Active: r.active, Round: s.Managers[r.manager].Round, Seen: now}
	if !s.Managers[r.manager].Waiting {
		self.Round = max(self.Round, s.Round)
	}
	delete(s.Managers, r.manager)
	for _, w := range r.next {
		retry = s.wait(now, limits, self)
		if retry > 0 {
			break
		}
		s.Requests++
		s.Tokens += w.estimate
		s.Round = self.Round
		self.Round += 1 / float64(r.scopes)
		self.Active++
		granted++
	}
	self.Waiting = granted < len(r.next)
	if self.Waiting || self.Active > 0 {
		s.Managers[r.manager] = self
	}
	return granted, retry
}

func (s *State) expire(now time.Time, r report) {
	if s.Managers == nil {
		s.Managers, s.Declared = map[string]manager{}, map[string]declared{}
	}
	for owner, limits := range r.declared {
		s.Declared[owner] = declared{limits, now}
	}
	maps.DeleteFunc(s.Declared, func(_ string, d declared) bool { return now.Sub(d.Seen) > limitsTTL })
	maps.DeleteFunc(s.Managers, func(_ string, m manager) bool { return now.Sub(m.Seen) > slotTTL })
}

func (s *State) strictest() Limits {
	var l Limits
	for _, d := range s.Declared {
		l.RequestsPerMinute = lower(l.RequestsPerMinute, d.RequestsPerMinute)
		l.TokensPerMinute = lower(l.TokensPerMinute, d.TokensPerMinute)
		l.Concurrency = lower(l.Concurrency, d.Concurrency)
	}
	return l
}

// lower returns the stricter of two limits, of which zero is none.
func lower[N int | float64](a, b N) N {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// drained returns the use that an even pace has not caught up with, after some time and a correction. For a queue that
// was served late, it goes below zero by as much as the pace allows in that time.
func drained(debt, correction, perMinute float64, elapsed, late time.Duration) float64 {
	floor := -perMinute * late.Minutes()
	debt = max(debt-perMinute*elapsed.Minutes(), floor)
	return min(max(debt+correction, floor), perMinute*maxDebt.Minutes())
}

// wait is how long until self may start a call. s.Managers holds only the others.
func (s *State) wait(now time.Time, limits Limits, self manager) time.Duration {
	wait := max(
		s.PausedUntil.Sub(now),
		timeToDrain(s.Requests, limits.RequestsPerMinute),
		timeToDrain(s.Tokens, limits.TokensPerMinute),
	)
	if wait > 0 {
		return wait
	}
	active := self.Active
	for _, other := range s.Managers {
		if other.Waiting && now.Sub(other.Seen) < turnTTL && self.Round >= other.Round+1 {
			return poll
		}
		active += other.Active
	}
	switch {
	case limits.Concurrency == 0 || active < limits.Concurrency:
		return 0
	case len(s.Managers) > 0:
		return poll
	}
	return refresh
}

// timeToDrain is how long an even pace takes to catch up with past use.
func timeToDrain(debt, perMinute float64) time.Duration {
	if perMinute == 0 {
		return 0
	}
	return time.Duration(min(debt/perMinute, maxDebt.Minutes()) * float64(time.Minute))
}
