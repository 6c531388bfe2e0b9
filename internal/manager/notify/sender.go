package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
)

const (
	// lookEvery is how soon a message is noticed that has become due again. A new one is noticed at once.
	lookEvery = 500 * time.Millisecond
	// The wait after a failed try doubles from the first to the longest.
	firstWait   = time.Second
	longestWait = 10 * time.Minute
	giveUpAfter = 24 * time.Hour
	// receiversAtOnce is for each namespace, so that no namespace can take another's share.
	receiversAtOnce = 64
)

var log = logf.Log.WithName("notify")

var tries = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "belay_notifications_total",
	Help: "Messages of notify that were delivered or abandoned, and tries that failed.",
}, []string{"namespace", "result"})

// Sender delivers the journal's messages while its manager leads. Each receiver gets one message at a time, from a
// goroutine of its own, so a slow one holds up no other.
type Sender struct {
	Journal *journal.Journal
	Poster  *Poster
	Clock   clock.PassiveClock
	// Leading is false while another manager may have taken over.
	Leading func() bool

	mu sync.Mutex
	// busy has the receivers that are being served, and busyIn counts them by namespace.
	busy   map[journal.Receiver]bool
	busyIn map[string]int
}

// Start implements manager.Runnable.
func (s *Sender) Start(ctx context.Context) error {
	s.busy, s.busyIn = map[journal.Receiver]bool{}, map[string]int{}
	var serving sync.WaitGroup
	defer serving.Wait()
	look := func() error {
		receivers, err := s.Journal.DueReceivers(ctx, s.Clock.Now())
		for _, receiver := range receivers {
			if s.claim(receiver) {
				serving.Go(func() { s.serve(ctx, receiver) })
			}
		}
		return err
	}
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		// An outage of the journal is reported by the controllers.
		if err := s.Journal.WatchNotifications(ctx, lookEvery, look); err != nil {
			log.V(1).Info("Cannot read the queue", "cause", err.Error())
		}
	}, lookEvery)
	return nil
}

func (s *Sender) claim(receiver journal.Receiver) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.busy[receiver] || s.busyIn[receiver.Namespace] >= receiversAtOnce {
		return false
	}
	s.busy[receiver] = true
	s.busyIn[receiver.Namespace]++
	return true
}

func (s *Sender) release(receiver journal.Receiver) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.busy, receiver)
	s.busyIn[receiver.Namespace]--
	if s.busyIn[receiver.Namespace] == 0 {
		delete(s.busyIn, receiver.Namespace)
	}
}

// serve tries a receiver's messages until none is due.
func (s *Sender) serve(ctx context.Context, receiver journal.Receiver) {
	defer s.release(receiver)
	for ctx.Err() == nil && s.Leading() {
		n, err := s.Journal.NextNotification(ctx, receiver, s.Clock.Now())
		if err != nil {
			return
		}
		s.record(ctx, s.try(ctx, n))
	}
}

// outcome writes what has become of a try to the journal.
type outcome func(context.Context) error

// record insists, because a message whose outcome is not written would be sent again and again.
func (s *Sender) record(ctx context.Context, write outcome) {
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		return ctx.Err() == nil && write(ctx) == nil, nil
	})
}

func (s *Sender) try(ctx context.Context, n journal.Notification) outcome {
	if s.Clock.Since(n.Created) >= giveUpAfter {
		return s.abandon(n)
	}
	err := s.Poster.Post(ctx, n)
	if err != nil {
		return s.postpone(n, err)
	}
	tries.WithLabelValues(n.About.Namespace, "delivered").Inc()
	return func(ctx context.Context) error { return s.Journal.RemoveNotification(ctx, n) }
}

// postpone has an Event for a message's first failure only.
func (s *Sender) postpone(n journal.Notification, cause error) outcome {
	tries.WithLabelValues(n.About.Namespace, "failed").Inc()
	pause := firstWait << min(n.Tries, 20)
	if refused, ok := errors.AsType[*refusal](cause); ok {
		pause = max(pause, refused.retryAfter)
	}
	due := s.Clock.Now().Add(min(pause, longestWait))
	n.Tries++
	n.Problem = cause.Error()
	var events []journal.Event
	if n.Tries == 1 {
		events = append(events, s.event(n, v1alpha1.ReasonNotifyFailed, "is tried again for a day"))
	}
	return func(ctx context.Context) error { return s.Journal.PostponeNotification(ctx, n, due, events...) }
}

func (s *Sender) abandon(n journal.Notification) outcome {
	tries.WithLabelValues(n.About.Namespace, "abandoned").Inc()
	event := s.event(n, v1alpha1.ReasonNotifyAbandoned, "is dropped after a day")
	// The workflow may be gone, and the Event with it.
	log.Info("Giving up", "namespace", n.About.Namespace, "name", n.About.Name, "cause", event.Message)
	return func(ctx context.Context) error { return s.Journal.RemoveNotification(ctx, n, event) }
}

func (s *Sender) event(n journal.Notification, reason, fate string) journal.Event {
	message := fmt.Sprintf("the message to the URL in Secret %q was not delivered, and %s: %s",
		n.To.URLSecretRef.Name, fate, cmp.Or(n.Problem, "it could not be tried in time"))
	return journal.Event{Object: n.About, Time: s.Clock.Now(), Reason: reason, Message: message, Warning: true}
}
