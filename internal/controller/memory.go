package controller

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
)

// memory is what one pass over a scope keeps for the next. All of it can be rebuilt from the journal
// and the API server.
type memory struct {
	uid types.UID
	// misreadCheck outlasts a quiet time, since it tells the faults of an edit from those that were there before.
	misreadCheck misreadCheck
	recollection
}

type recollection struct {
	// state is the journal's at version, or nil before it is loaded.
	state   *plan.State
	version int64
	// busy is when the scope last had something to do.
	busy time.Time

	generation int64
	spec       *plan.Spec
	invalid    error

	usage     map[journal.Ref]journal.Usage
	usageRead time.Time

	workflows overlay[*v1alpha1.AgentWorkflow]
	tasks     overlay[*v1alpha1.AgentTask]
	pods      overlay[*corev1.Pod]
	claims    overlay[*corev1.PersistentVolumeClaim]

	// objects are the AgentTasks by round.
	objects map[plan.Key]*v1alpha1.AgentTask
	synced  map[plan.Key]definition
	shown   map[plan.Key]shown
	// rootShown is when the workflow's status was last written.
	rootShown time.Time

	claim     *corev1.PersistentVolumeClaim
	claimRead time.Time
	// grownTo is the size that the claim was last asked to grow to.
	grownTo string
	// preparationFailure outlasts the failed Pod, so that the message stays while the next one tries.
	preparationFailure string

	podList   []*corev1.Pod
	watches   map[types.UID]*podWatch
	observed  time.Time
	templates map[*plan.Agent]template
	// refusals are the API server's last objections to creating something, by what it was for.
	refusals map[string]refusal
	hints    map[types.UID]hint
}

func (m *memory) drop() {
	m.recollection = recollection{
		usage: map[journal.Ref]journal.Usage{}, synced: map[plan.Key]definition{}, shown: map[plan.Key]shown{},
		watches: map[types.UID]*podWatch{}, templates: map[*plan.Agent]template{},
		refusals: map[string]refusal{}, hints: map[types.UID]hint{},
		// Forgetting these could make a Pod twice, or take a new volume for a lost one.
		pods: m.pods, claims: m.claims,
	}
}

// memories holds the memory of every scope, and tells the journal's news to the work queue.
type memories struct {
	mu     sync.Mutex
	byKey  map[rootKey]*memory
	keys   map[types.UID]rootKey
	unread map[types.UID]bool
	// enqueue is set once this manager leads.
	enqueue func(rootKey, time.Duration)
}

func newMemories() *memories {
	return &memories{byKey: map[rootKey]*memory{}, keys: map[types.UID]rootKey{}, unread: map[types.UID]bool{}}
}

func (ms *memories) of(key rootKey, r root) *memory {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.byKey[key] == nil {
		ms.byKey[key], ms.keys[r.GetUID()] = &memory{uid: r.GetUID()}, key
		ms.byKey[key].drop()
	}
	return ms.byKey[key]
}

// replaced returns the UID that the name last stood for, if that object is gone or going.
func (ms *memories) replaced(key rootKey, r root) types.UID {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if m := ms.byKey[key]; m != nil && (m.uid != r.GetUID() || r.GetDeletionTimestamp() != nil) {
		return m.uid
	}
	return ""
}

func (ms *memories) forget(key rootKey) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	delete(ms.keys, ms.byKey[key].uid)
	delete(ms.unread, ms.byKey[key].uid)
	delete(ms.byKey, key)
}

// inNamespace returns the scopes beside an object.
func (ms *memories) inNamespace(_ context.Context, object client.Object) (keys []rootKey) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for key := range ms.byKey {
		if key.Namespace == object.GetNamespace() {
			keys = append(keys, key)
		}
	}
	return keys
}

// usageUnread reports whether usage has changed since it was last taken.
func (ms *memories) usageUnread(uid types.UID, take bool) bool {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	unread := ms.unread[uid]
	if take {
		delete(ms.unread, uid)
	}
	return unread
}

// InboxChanged implements journal.Listener.
func (ms *memories) InboxChanged(scope string) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if key, known := ms.keys[types.UID(scope)]; known {
		ms.enqueue(key, 0)
	}
}

// UsageChanged implements journal.Listener.
func (ms *memories) UsageChanged(scope string) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if key, known := ms.keys[types.UID(scope)]; known && !ms.unread[types.UID(scope)] {
		ms.unread[types.UID(scope)] = true
		ms.enqueue(key, progressEvery)
	}
}

// Reconnected implements journal.Listener.
func (ms *memories) Reconnected() {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for uid, key := range ms.keys {
		ms.unread[uid] = true
		ms.enqueue(key, 0)
	}
}

// overlay gives a scope its own writes until the cache has caught up with them.
type overlay[T client.Object] struct {
	written map[types.UID]write[T]
}

type write[T client.Object] struct {
	object T
	at     time.Time
}

// cacheLag is how long an object that the cache has never shown is believed to exist.
const cacheLag = 10 * time.Second

func (o *overlay[T]) put(object T, now time.Time) {
	if o.written == nil {
		o.written = map[types.UID]write[T]{}
	}
	object.SetManagedFields(nil)
	o.written[object.GetUID()] = write[T]{object, now}
}

// over returns the cached objects, with newer writes in their place and new objects added.
func (o *overlay[T]) over(cached []T, now time.Time) []T {
	unseen := maps.Clone(o.written)
	for i, object := range cached {
		if w, ok := unseen[object.GetUID()]; ok {
			delete(unseen, object.GetUID())
			if order, _ := resourceversion.CompareResourceVersion(w.object.GetResourceVersion(), object.GetResourceVersion()); order > 0 {
				cached[i] = w.object
				o.written[object.GetUID()] = write[T]{object: w.object} // once it leaves the cache, it is gone
			} else {
				delete(o.written, object.GetUID())
			}
		}
	}
	for _, uid := range slices.Sorted(maps.Keys(unseen)) {
		if now.Sub(unseen[uid].at) < cacheLag {
			cached = append(cached, unseen[uid].object)
		} else {
			delete(o.written, uid)
		}
	}
	return cached
}

func (o *overlay[T]) remove(object T) { delete(o.written, object.GetUID()) }

// pointers returns a pointer to each item of a list.
func pointers[T any](items []T) []*T {
	out := make([]*T, len(items))
	for i := range items {
		out[i] = &items[i]
	}
	return out
}
