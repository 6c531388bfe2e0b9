package journal

import (
	"context"
	"strings"
	"sync"
	"time"
)

// A topic names something that can change. Hearing of it is a hint to read again, and no more.
const (
	topicInbox = "inbox/"
	topicUsage = "usage/"
	topicPod   = "pod/"
	topicReply = "reply/"
)

// Listener hears of changes that the controller should act on.
type Listener interface {
	// InboxChanged: the scope has a new request, runner or Event.
	InboxChanged(scope string)
	// UsageChanged: a model call of the scope was counted.
	UsageChanged(scope string)
	// Reconnected: changes to any scope may have been missed.
	Reconnected()
}

// hub wakes the goroutines that wait for a change.
type hub struct {
	mu        sync.Mutex
	watchers  map[string]map[chan struct{}]struct{}
	listeners []Listener
}

// Listen adds a listener, whose methods must not block.
func (h *hub) Listen(l Listener) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners = append(h.listeners, l)
}

// await calls done now and after each change to the topic, until it reports true or fails, or the
// time is up.
func (h *hub) await(ctx context.Context, topic string, limit time.Duration, done func() (bool, error)) error {
	changed := make(chan struct{}, 1)
	h.mu.Lock()
	if h.watchers == nil {
		h.watchers = map[string]map[chan struct{}]struct{}{}
	}
	if h.watchers[topic] == nil {
		h.watchers[topic] = map[chan struct{}]struct{}{}
	}
	h.watchers[topic][changed] = struct{}{}
	h.mu.Unlock()
	defer func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.watchers[topic], changed)
		if len(h.watchers[topic]) == 0 {
			delete(h.watchers, topic)
		}
	}()

	timeUp := time.After(limit)
	for {
		ok, err := done()
		if ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-timeUp:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (h *hub) publish(topics ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, topic := range topics {
		wake(h.watchers[topic])
		for _, l := range h.listeners {
			if scope, ok := strings.CutPrefix(topic, topicInbox); ok {
				l.InboxChanged(scope)
			} else if scope, ok := strings.CutPrefix(topic, topicUsage); ok {
				l.UsageChanged(scope)
			}
		}
	}
}

func (h *hub) publishAll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, watchers := range h.watchers {
		wake(watchers)
	}
	for _, l := range h.listeners {
		l.Reconnected()
	}
}

func wake(watchers map[chan struct{}]struct{}) {
	for watcher := range watchers {
		select {
		case watcher <- struct{}{}:
		default:
		}
	}
}
