package controller

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
)

// +kubebuilder:rbac:groups="",resources=events,verbs=create

// publisher creates the Events of the journal's outbox. client-go's recorders drop and merge Events,
// so it creates them itself, under names that make a repeat harmless.
type publisher struct {
	client  client.Client
	journal *journal.Journal

	mu    sync.Mutex
	queue workqueue.TypedRateLimitingInterface[string]
	// shown is, for each scope with work here, the time up to which status has been written.
	shown map[string]time.Time
}

// publish has the scope's Events created, up to those of the pass at the given time.
func (e *publisher) publish(scope string, upTo time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.shown[scope] = upTo
	if e.queue != nil {
		e.queue.Add(scope)
	}
}

// start is the controller's source.
func (e *publisher) start(_ context.Context, queue workqueue.TypedRateLimitingInterface[string]) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.queue = queue
	for scope := range e.shown {
		queue.Add(scope)
	}
	return nil
}

func (e *publisher) Reconcile(ctx context.Context, scope string) (reconcile.Result, error) {
	e.mu.Lock()
	upTo := e.shown[scope]
	e.mu.Unlock()
	events, err := e.journal.Outbox(ctx, scope)
	if err != nil {
		return reconcile.Result{}, err
	}
	// An Event that only another manager's clock puts in the future is not held up by that.
	waiting := func(event journal.Event) bool {
		return event.Time.After(upTo) && slices.Contains(v1alpha1.Phases, v1alpha1.Phase(event.Reason))
	}
	if i := slices.IndexFunc(events, waiting); i >= 0 {
		events = events[:i]
	}
	if len(events) == 0 {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.shown[scope].Equal(upTo) {
			delete(e.shown, scope)
		}
		return reconcile.Result{}, nil
	}

	// Events are created in order. Only a backlog is split, and then by object.
	lanes := map[types.UID][]journal.Event{"": events}
	if len(events) > batch {
		clear(lanes)
		for _, event := range events {
			lanes[event.Object.UID] = append(lanes[event.Object.UID], event)
		}
	}
	var work []func() (*corev1.Event, error)
	for _, lane := range lanes {
		work = append(work, func() (*corev1.Event, error) {
			for _, event := range lane {
				if err := e.create(ctx, event); err != nil {
					return nil, err
				}
			}
			return nil, nil
		})
	}
	if _, err = inParallel(work); err == nil {
		err = e.journal.Published(ctx, events)
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: time.Nanosecond}, nil
}

func (e *publisher) create(ctx context.Context, event journal.Event) error {
	object, at := event.Object, metav1.NewTime(event.Time)
	kind := corev1.EventTypeNormal
	if event.Warning {
		kind = corev1.EventTypeWarning
	}
	// The name sorts by the order in the journal. It has the UID too, since a new journal counts from 1.
	name := fmt.Sprintf("%s.%012d%08x", shorten(object.Name, 200), event.ID, crc32.ChecksumIEEE([]byte(object.UID)))
	message := plan.OneLine(event.Message, 1024)
	err := e.client.Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: object.Namespace, Name: name},
		InvolvedObject: corev1.ObjectReference{APIVersion: apiVersionOf(object.Kind), Kind: object.Kind,
			Namespace: object.Namespace, Name: object.Name, UID: object.UID},
		Type: kind, Reason: event.Reason, Action: event.Reason, Message: message,
		EventTime: metav1.NewMicroTime(event.Time), FirstTimestamp: at, LastTimestamp: at, Count: 1,
		Source: corev1.EventSource{Component: "belay"}, ReportingController: "belay.dev/manager", ReportingInstance: "belay-manager",
	})
	log := logf.FromContext(ctx).WithValues("kind", object.Kind, "namespace", object.Namespace, "name", object.Name, "reason", event.Reason)
	switch {
	case err == nil:
		log.Info(message)
		countEvent(event)
	case apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
	case apierrors.IsInvalid(err):
		log.Error(err, "Dropping an Event")
	default:
		return err
	}
	return nil
}
