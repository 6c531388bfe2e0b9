// Package templates is the controller of AgentWorkflowTemplates. Package templateplan has its rules.
//
// Every trigger takes the same three steps, each of which can be repeated after a crash:
//
//  1. It is added to the journal under a key, which makes a repeat of it harmless. That fixes the name of its run.
//  2. The leader creates the run of that name, or finds why not, and settles the trigger with the outcome.
//  3. The outcome becomes an Event, and shows in the template's status.
//
// "kubectl belay run --template" creates its run itself, with the person's own rights. The queue is kept on the runs,
// so such a run waits in it like any other.
package templates

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/templateplan"
)

// +kubebuilder:rbac:groups=belay.dev,resources=agentworkflowtemplates,verbs=get;list;watch
// +kubebuilder:rbac:groups=belay.dev,resources=agentworkflowtemplates/status,verbs=update
// +kubebuilder:rbac:groups=belay.dev,resources=agentworkflows,verbs=create;patch;delete

const (
	// templateIndex has the runs in the cache by the name of their template.
	templateIndex = "template"
	// triggerLife is how long a trigger's key is remembered.
	triggerLife = 7 * 24 * time.Hour
)

// Deps is what the controller works with.
type Deps struct {
	// Client reads from the cache, and Live from the API server.
	Client  client.Client
	Live    client.Reader
	Journal *journal.Journal
	Clock   clock.PassiveClock
	// Namespaces are those that this manager serves. None means all.
	Namespaces []string
	// Leading is false while another manager may have taken over.
	Leading func() bool
	// NewEvent and SignOfCopy are those of package controller.
	NewEvent   func(journal.Event) *corev1.Event
	SignOfCopy func(client.Object) string
}

type workQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Setup adds the controller to a manager. It runs while that leads.
func Setup(ctx context.Context, mgr manager.Manager, d Deps) error {
	err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.AgentWorkflow{}, templateIndex, indexByTemplate)
	if err != nil {
		return err
	}
	options := controller.Options{
		MaxConcurrentReconciles: 8,
		ReconciliationTimeout:   time.Minute,
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](
			10*time.Millisecond, 5*time.Second),
	}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.AgentWorkflowTemplate{}).
		WithOptions(options).
		Watches(&v1alpha1.AgentWorkflow{}, handler.EnqueueRequestsFromMapFunc(templateOf),
			builder.WithPredicates(predicate.Funcs{UpdateFunc: isNewsToTemplate})).
		WatchesRawSource(source.Func(d.watchJournal)).
		Complete(&reconciler{Deps: d})
}

func indexByTemplate(run client.Object) []string {
	name := run.GetLabels()[v1alpha1.LabelTemplate]
	if name == "" {
		return nil
	}
	return []string{name}
}

func templateOf(_ context.Context, run client.Object) (requests []reconcile.Request) {
	for _, name := range indexByTemplate(run) {
		requests = append(requests, reconcile.Request{Namespace: run.GetNamespace(), Name: name})
	}
	return requests
}

// isNewsToTemplate leaves out the updates in which a run only makes progress.
func isNewsToTemplate(e event.UpdateEvent) bool {
	was, now := e.ObjectOld.(*v1alpha1.AgentWorkflow), e.ObjectNew.(*v1alpha1.AgentWorkflow)
	return was.Status.Phase != now.Status.Phase || was.Generation != now.Generation ||
		was.Labels[v1alpha1.LabelTemplate] != now.Labels[v1alpha1.LabelTemplate] ||
		templateplan.Ended(was) != templateplan.Ended(now) || templateplan.HasTicket(was) != templateplan.HasTicket(now)
}

// journalWatch wakes a template when any manager adds a trigger to it. It implements journal.Listener.
type journalWatch struct {
	Deps
	queue       workQueue
	reconnected chan struct{}
}

// watchJournal is a source of the controller.
func (d Deps) watchJournal(ctx context.Context, queue workQueue) error {
	w := &journalWatch{Deps: d, queue: queue, reconnected: make(chan struct{}, 1)}
	d.Journal.Listen(w)
	go func() {
		for ctx.Err() == nil {
			if err := w.catchUp(ctx); err != nil && ctx.Err() == nil {
				logf.FromContext(ctx).Error(err, "Reading the journal's triggers")
			}
			select {
			case <-ctx.Done():
			case <-w.reconnected:
			case <-time.After(time.Minute):
			}
		}
	}()
	return nil
}

// catchUp wakes the templates whose triggers came while this manager did not listen, and forgets old triggers.
func (w *journalWatch) catchUp(ctx context.Context) error {
	templates, err := w.Journal.TemplatesWithOpenTriggers(ctx)
	for _, template := range templates {
		w.wake(template)
	}
	return errors.Join(err, w.Journal.ForgetTriggers(ctx, w.Clock.Now().Add(-triggerLife)))
}

func (w *journalWatch) wake(template types.NamespacedName) {
	if len(w.Namespaces) == 0 || slices.Contains(w.Namespaces, template.Namespace) {
		w.queue.Add(reconcile.Request{NamespacedName: template})
	}
}

func (w *journalWatch) InboxChanged(inbox string) {
	if template, isTemplate := journal.TemplateOfInbox(inbox); isTemplate {
		w.wake(template)
	}
}

func (w *journalWatch) UsageChanged(string) {}

func (w *journalWatch) Reconnected() {
	select {
	case w.reconnected <- struct{}{}:
	default:
	}
}
