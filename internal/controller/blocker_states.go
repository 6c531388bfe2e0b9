package controller

import (
	"context"
	"errors"
	"sync"

	"k8s.io/utils/lru"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
)

// mostBlockerStates is how many scopes' states are kept for their dependents.
const mostBlockerStates = 32

// blockerStates has the states of the scopes that lone tasks have lately asked about, so that a log is reduced once
// for each version, however many tasks depend on it. A scope's own state cannot serve for this: its passes change
// it without a lock, and ahead of the journal.
type blockerStates struct {
	// mu makes one step of looking for a scope and adding it.
	mu      sync.Mutex
	byScope *lru.Cache
}

// blockerState is one scope's state at a version. Its lock is held while that is read, so others wait for the result.
type blockerState struct {
	mu      sync.Mutex
	state   *plan.State
	version int64
}

func newBlockerStates() *blockerStates {
	return &blockerStates{byScope: lru.New(mostBlockerStates)}
}

// offer returns how a task of a scope stands now, or journal.ErrNotFound if the scope is gone.
func (all *blockerStates) offer(ctx context.Context, from *journal.Journal, scopeID, taskID string) (offer, error) {
	shared := all.of(scopeID)
	shared.mu.Lock()
	defer shared.mu.Unlock()

	// The version is read under the lock, since whoever had it before may have read a later one than the caller saw.
	scope, err := from.Scope(ctx, scopeID)
	if errors.Is(err, journal.ErrNotFound) {
		all.forget(scopeID)
		return offer{}, err
	}
	if err != nil {
		return offer{}, journalError{err}
	}
	if shared.state == nil || shared.version != scope.Version {
		shared.state, shared.version, err = readState(ctx, from, scopeID)
		if err != nil {
			return offer{}, err
		}
	}
	return offer{shared.state.Offer(taskID, scope.Name), shared.version}, nil
}

func (all *blockerStates) of(scopeID string) *blockerState {
	all.mu.Lock()
	defer all.mu.Unlock()
	if known, ok := all.byScope.Get(scopeID); ok {
		return known.(*blockerState)
	}
	added := &blockerState{}
	all.byScope.Add(scopeID, added)
	return added
}

// forget is for a scope that has been deleted from the journal.
func (all *blockerStates) forget(scopeID string) { all.byScope.Remove(scopeID) }
