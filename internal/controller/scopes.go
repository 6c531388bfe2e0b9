package controller

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// scopes holds every scope that this manager knows, and tells the journal's news to the work queue.
type scopes struct {
	mu    sync.Mutex
	byKey map[rootKey]*scope
	keys  map[types.UID]rootKey
	// enqueue is set once this manager leads.
	enqueue func(rootKey, time.Duration)
}

func newScopes() *scopes {
	return &scopes{byKey: map[rootKey]*scope{}, keys: map[types.UID]rootKey{}}
}

func (all *scopes) of(key rootKey, r root) *scope {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byKey[key] == nil {
		s := &scope{uid: r.GetUID()}
		s.forget()
		all.byKey[key] = s
		all.keys[s.uid] = key
	}
	return all.byKey[key]
}

// replaced returns the UID that the name last stood for, if that object is gone or going.
func (all *scopes) replaced(key rootKey, r root) types.UID {
	all.mu.Lock()
	defer all.mu.Unlock()
	if s := all.byKey[key]; s != nil && (s.uid != r.GetUID() || r.GetDeletionTimestamp() != nil) {
		return s.uid
	}
	return ""
}

func (all *scopes) forget(key rootKey) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.keys, all.byKey[key].uid)
	delete(all.byKey, key)
}

// inNamespace returns the scopes beside an object.
func (all *scopes) inNamespace(_ context.Context, object client.Object) (keys []rootKey) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for key := range all.byKey {
		if key.Namespace == object.GetNamespace() {
			keys = append(keys, key)
		}
	}
	return keys
}

// taskEdited returns the scope of an AgentTask, and has its next pass list its AgentTasks.
func (all *scopes) taskEdited(ctx context.Context, task client.Object) []rootKey {
	keys := ownerOrItself(ctx, task)
	all.mu.Lock()
	defer all.mu.Unlock()
	if s := all.byKey[keys[0]]; s != nil {
		s.tasksEdited.Store(true)
	}
	return keys
}

// InboxChanged implements journal.Listener.
func (all *scopes) InboxChanged(id string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if key, known := all.keys[types.UID(id)]; known {
		all.enqueue(key, 0)
	}
}

// UsageChanged implements journal.Listener.
func (all *scopes) UsageChanged(id string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	key, known := all.keys[types.UID(id)]
	if known && !all.byKey[key].usageChanged.Swap(true) {
		all.enqueue(key, progressEvery)
	}
}

// Reconnected implements journal.Listener.
func (all *scopes) Reconnected() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for key, s := range all.byKey {
		s.usageChanged.Store(true)
		all.enqueue(key, 0)
	}
}
