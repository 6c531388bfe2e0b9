package live

import (
	"context"
	"crypto/rand"
	"maps"
	"time"

	"belay.dev/belay/internal/livetext"
)

const (
	// renewEvery is how often a manager repeats its demands, and demandLife how long one counts without that.
	renewEvery = 2 * time.Second
	demandLife = 5 * renewEvery
	// pollLength is the longest that a runner's poll is held.
	pollLength = time.Minute
)

// scopeDemands says which managers have watchers of a scope's tasks. The Hub's mutex guards it.
type scopeDemands struct {
	demands map[demandKey]demand
	// watched is what runners are told. It is replaced and never changed, and changed is closed when it is.
	watched livetext.Watched
	changed chan struct{}
	// polls counts the runners that wait for that.
	polls int
}

type demandKey struct{ manager, task string }

type demand struct {
	// version changes when the feed needs the drafts from their start.
	version string
	heard   time.Time
}

// AwaitWatched returns the tasks of a scope that are watched, once they differ from known or after a while.
func (h *Hub) AwaitWatched(ctx context.Context, scope string, known livetext.Watched) (livetext.Watched, error) {
	h.mu.Lock()
	s := h.scope(scope)
	s.polls++
	watched, changed := s.watched, s.changed
	h.mu.Unlock()
	if maps.Equal(watched, known) {
		select {
		case <-changed:
		case <-time.After(pollLength):
		case <-ctx.Done():
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	s.polls--
	h.forgetIfUnused(scope)
	return s.watched, ctx.Err()
}

// renewDemands repeats this manager's demands, and drops those of managers that have fallen silent.
func (h *Hub) renewDemands(ctx context.Context) {
	ticker := h.clock.NewTicker(renewEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C():
		}
		h.mu.Lock()
		for _, f := range h.feeds {
			h.announce(f)
		}
		for scope, s := range h.scopes {
			for key, d := range s.demands {
				if h.clock.Since(d.heard) > demandLife {
					h.note(message{From: key.manager, Scope: scope, Task: key.task})
				}
			}
		}
		h.mu.Unlock()
	}
}

// The methods below need the Hub's mutex.

func (h *Hub) announce(f *feed) { h.tell(message{Topic: f.topic, Demand: f.demand()}) }

// tell makes a demand, or its end, known to all managers.
func (h *Hub) tell(m message) {
	m.From = h.id
	h.note(m)
	h.broadcast(encode(m))
}

// note takes in a demand, or its end.
func (h *Hub) note(m message) {
	s := h.scope(m.Scope)
	defer h.forgetIfUnused(m.Scope)
	key := demandKey{m.From, m.Task}
	was := s.demands[key]
	if m.Demand == "" {
		delete(s.demands, key)
	} else {
		s.demands[key] = demand{m.Demand, h.clock.Now()}
	}
	if m.Demand == was.version {
		return
	}
	watched := livetext.Watched{}
	for key := range s.demands {
		watched[key.task] = s.watched[key.task]
	}
	if m.Demand != "" {
		watched[m.Task] = rand.Text()
	}
	close(s.changed)
	s.watched, s.changed = watched, make(chan struct{})
}

func (h *Hub) isWatchedElsewhere(topic Topic) bool {
	s := h.scopes[topic.Scope]
	if s == nil {
		return false
	}
	for key := range s.demands {
		if key.task == topic.Task && key.manager != h.id {
			return true
		}
	}
	return false
}

func (h *Hub) scope(scope string) *scopeDemands {
	if h.scopes[scope] == nil {
		h.scopes[scope] = &scopeDemands{demands: map[demandKey]demand{}, changed: make(chan struct{})}
	}
	return h.scopes[scope]
}

func (h *Hub) forgetIfUnused(scope string) {
	s := h.scopes[scope]
	if s.polls == 0 && len(s.demands) == 0 {
		delete(h.scopes, scope)
	}
}
