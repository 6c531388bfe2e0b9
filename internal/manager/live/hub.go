// Package live passes a task's drafts from its runner to those who watch it, and stores nothing.
//
// A manager has a feed for each task that is watched through it. The feed holds the task's drafts and its last few
// records, once for all watchers. Each watcher only has a position in that, so none can hold up a runner or another
// watcher, and one that is too slow skips text.
//
// A feed makes a demand known to all managers, and repeats it while it lasts. A runner polls for the demands on its
// scope, and sends drafts only while there is one. The manager that gets a piece passes it on to the others if one of
// them has a demand. A feed that has missed a piece changes its demand, which has the runner send all drafts again.
package live

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"sync"

	"k8s.io/utils/clock"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/manager/journal"
)

var log = logf.Log.WithName("live")

// The most watchers that one manager serves.
const (
	MaxWatchers            = 400
	MaxWatchersOfNamespace = 200
)

// ErrTooManyWatchers refuses a watcher past the limits.
var ErrTooManyWatchers = errors.New("the manager has as many watchers as it takes")

// Topic is an AgentTask or a BackgroundJob that can be watched.
type Topic struct {
	Scope string `json:"scope"`
	Task  string `json:"task"`
}

// Hub is one manager's part in live output. It is safe for concurrent use.
type Hub struct {
	journal *journal.Journal
	clock   clock.WithTicker
	// id tells this manager's messages from those of others.
	id       string
	outgoing chan []byte
	// running ends when the hub is stopped, and routines are all that it has started.
	running  context.Context
	routines sync.WaitGroup

	mu    sync.Mutex
	feeds map[Topic]*feed
	// watchers counts them by namespace, and allWatchers together.
	watchers    map[string]int
	allWatchers int
	// scopes has those with a demand or with a runner that polls.
	scopes map[string]*scopeDemands
	// readings has the present reading of each scope whose activities were asked for.
	readings map[string]*reading
}

// NewHub returns a Hub, which must be started before it is used.
func NewHub(j *journal.Journal, c clock.WithTicker) *Hub {
	return &Hub{
		journal:  j,
		clock:    c,
		id:       rand.Text(),
		outgoing: make(chan []byte, maxOutgoing),
		feeds:    map[Topic]*feed{},
		watchers: map[string]int{},
		scopes:   map[string]*scopeDemands{},
		readings: map[string]*reading{},
	}
}

// Start runs the hub until stop is called.
func (h *Hub) Start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	h.running = ctx
	h.routines.Go(func() { h.journal.HearBroadcasts(ctx, h.hear) })
	h.routines.Go(func() { h.sendOutgoing(ctx) })
	h.routines.Go(func() { h.renewDemands(ctx) })
	return func() {
		// No feed starts after this, since they start under the lock.
		h.mu.Lock()
		cancel()
		h.mu.Unlock()
		h.routines.Wait()
	}
}

// Publish passes a runner's pieces on to the task's watchers. It never waits.
func (h *Hub) Publish(topic Topic, pieces []livetext.Piece) {
	h.mu.Lock()
	local := h.feeds[topic]
	elsewhere := h.isWatchedElsewhere(topic)
	h.mu.Unlock()
	for _, piece := range pieces {
		if local != nil {
			local.add(piece)
		}
		if elsewhere {
			h.broadcastPiece(topic, piece)
		}
	}
}

// Watch calls send with each frame of a topic, until ctx ends, send fails or the topic's records are gone.
// The first frame comes at once.
func (h *Hub) Watch(ctx context.Context, namespace string, topic Topic, send func(livetext.Frame) error) error {
	f, err := h.join(namespace, topic)
	if err != nil {
		return err
	}
	defer h.leave(namespace, f)
	return f.serve(ctx, send)
}

func (h *Hub) join(namespace string, topic Topic) (*feed, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.running.Err(); err != nil {
		return nil, err
	}
	if h.allWatchers >= MaxWatchers || h.watchers[namespace] >= MaxWatchersOfNamespace {
		return nil, ErrTooManyWatchers
	}
	h.allWatchers++
	h.watchers[namespace]++
	f := h.feeds[topic]
	if f == nil {
		ctx, stop := context.WithCancel(h.running)
		f = newFeed(topic, stop)
		h.feeds[topic] = f
		h.routines.Go(func() { f.follow(ctx, h.journal) })
		h.announce(f)
	}
	f.watchers++
	return f, nil
}

func (h *Hub) leave(namespace string, f *feed) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.allWatchers--
	h.watchers[namespace]--
	maps.DeleteFunc(h.watchers, func(_ string, count int) bool { return count == 0 })
	f.watchers--
	if f.watchers == 0 {
		f.stop()
		delete(h.feeds, f.topic)
		h.tell(message{Topic: f.topic})
	}
}
