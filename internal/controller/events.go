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
	events = dueEvents(events, upTo)
	if len(events) == 0 {
		e.forget(scope, upTo)
		return reconcile.Result{}, nil
	}
	if err := e.createAll(ctx, events); err != nil {
		return reconcile.Result{}, err
	}
	if err := e.journal.Published(ctx, events); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: time.Nanosecond}, nil
}

// dueEvents returns the Events before the first change of phase that status does not show yet. Any other Event
// does not wait, since only another manager's clock can put it in the future.
func dueEvents(events []journal.Event, upTo time.Time) []journal.Event {
	for i, event := range events {
		if event.Time.After(upTo) && isPhaseChange(event) {
			return events[:i]
		}
	}
	return events
}

func isPhaseChange(event journal.Event) bool {
	return slices.Contains(v1alpha1.Phases, v1alpha1.Phase(event.Reason))
}

// forget drops a scope that has no Event due, unless another pass has come since the given time.
func (e *publisher) forget(scope string, upTo time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.shown[scope].Equal(upTo) {
		delete(e.shown, scope)
	}
}

// createAll creates Events in their order. Only a backlog is split, and then by object.
func (e *publisher) createAll(ctx context.Context, events []journal.Event) error {
	if len(events) <= batch {
		return e.createInOrder(ctx, events)
	}
	byObject := map[types.UID][]journal.Event{}
	for _, event := range events {
		byObject[event.Object.UID] = append(byObject[event.Object.UID], event)
	}
	var work []func() (*corev1.Event, error)
	for _, ofObject := range byObject {
		work = append(work, func() (*corev1.Event, error) { return nil, e.createInOrder(ctx, ofObject) })
	}
	_, err := inParallel(work)
	return err
}

func (e *publisher) createInOrder(ctx context.Context, events []journal.Event) error {
	for _, event := range events {
		if err := e.create(ctx, event); err != nil {
			return err
		}
	}
	return nil
}

func (e *publisher) create(ctx context.Context, event journal.Event) error {
	object := event.Object
	log := logf.FromContext(ctx).WithValues(
		"kind", object.Kind, "namespace", object.Namespace, "name", object.Name, "reason", event.Reason)
	created := newEvent(event)
	err := e.client.Create(ctx, created)
	switch {
	case err == nil:
		log.Info(created.Message)
		countEvent(event)
	case apierrors.IsAlreadyExists(err):
		// An earlier try has created it.
	case apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		// Its namespace is gone or going.
	case apierrors.IsInvalid(err):
		log.Error(err, "Dropping an Event")
	default:
		return err
	}
	return nil
}

func newEvent(event journal.Event) *corev1.Event {
	object := event.Object
	kind := corev1.EventTypeNormal
	if event.Warning {
		kind = corev1.EventTypeWarning
	}
	// The name sorts by the order in the journal. It has the UID too, since a new journal counts from 1.
	uidSum := crc32.ChecksumIEEE([]byte(object.UID))
	name := fmt.Sprintf("%s.%012d%08x", shorten(object.Name, 200), event.ID, uidSum)
	return &corev1.Event{
		Namespace: object.Namespace,
		Name:      name,
		InvolvedObject: corev1.ObjectReference{
			APIVersion: apiVersionOf(object.Kind),
			Kind:       object.Kind,
			Namespace:  object.Namespace,
			Name:       object.Name,
			UID:        object.UID,
		},
		Type:                kind,
		Reason:              event.Reason,
		Action:              event.Reason,
		Message:             plan.OneLine(event.Message, 1024),
		EventTime:           metav1.NewMicroTime(event.Time),
		FirstTimestamp:      metav1.NewTime(event.Time),
		LastTimestamp:       metav1.NewTime(event.Time),
		Count:               1,
		Source:              corev1.EventSource{Component: "belay"},
		ReportingController: "belay.dev/manager",
		ReportingInstance:   "belay-manager",
	}
}
