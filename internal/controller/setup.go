package controller

import (
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"belay.dev/belay/api/v1alpha1"
)

// The cache's indexes.
const (
	ownerIndex   = "owner"
	blockerIndex = "blocker"
)

// CacheOptions keeps out of the cache every Pod, claim and Job that is not Belay's.
func CacheOptions(namespaces []string) cache.Options {
	hasScope, _ := labels.NewRequirement(v1alpha1.LabelScope, selection.Exists, nil)
	options := cache.Options{
		DefaultTransform:     stripManagedFields,
		DefaultLabelSelector: labels.NewSelector().Add(*hasScope),
		ByObject:             map[client.Object]cache.ByObject{},
	}
	ownKinds := []client.Object{
		&v1alpha1.AgentWorkflow{}, &v1alpha1.AgentTask{}, &v1alpha1.BackgroundJob{}, &v1alpha1.AgentModel{},
		&v1alpha1.AgentWorkflowTemplate{},
	}
	for _, kind := range ownKinds {
		options.ByObject[kind] = cache.ByObject{Label: labels.Everything()}
	}
	for _, namespace := range namespaces {
		if options.DefaultNamespaces == nil {
			options.DefaultNamespaces = map[string]cache.Config{}
		}
		options.DefaultNamespaces[namespace] = cache.Config{}
	}
	return options
}

// stripManagedFields saves the cache's memory.
func stripManagedFields(in any) (any, error) {
	object, ok := in.(client.Object)
	if ok && object.GetManagedFields() != nil && !keepsManagedFields(object) {
		object.SetManagedFields(nil)
	}
	return in, nil
}

// Setup adds all the controllers to a manager. They run while it leads.
func Setup(ctx context.Context, mgr manager.Manager, d Deps) error {
	d.events = &publisher{client: d.Client, journal: d.Journal, shown: map[string]time.Time{}}
	d.blockerStates = newBlockerStates()
	d.verifier = newVerifier(d.Verify)
	d.nodes = &nodeHealth{readings: map[string]nodeReading{}}
	return errors.Join(
		setupIndexes(ctx, mgr.GetFieldIndexer()),
		indexOrphans(ctx, mgr.GetFieldIndexer()),
		setupOrphans(mgr, d),
		setupScopes(mgr, d),
		setupJobs(ctx, mgr, d),
		setupModels(mgr, d),
		setupEvents(mgr, d.events),
		mgr.Add(manager.RunnableFunc(d.sweep)),
		mgr.Add(manager.RunnableFunc(d.trimLedger)),
		mgr.Add(manager.RunnableFunc(d.reportPhases)),
	)
}

func setupModels(mgr manager.Manager, d Deps) error {
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.AgentModel{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WithOptions(options[reconcile.Request](4)).
		Complete(modelReconciler{d})
}

func setupEvents(mgr manager.Manager, events *publisher) error {
	return builder.TypedControllerManagedBy[string](mgr).
		Named("events").
		WithOptions(options[string](8)).
		WithLogConstructor(func(*string) logr.Logger { return mgr.GetLogger().WithName("events") }).
		WatchesRawSource(source.TypedFunc[string](events.start)).
		Complete(events)
}

// options caps the backoff after errors, which by default grows to a quarter of an hour.
func options[Request comparable](workers int) controller.TypedOptions[Request] {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[Request](10*time.Millisecond, 2*time.Second)
	return controller.TypedOptions[Request]{
		MaxConcurrentReconciles: workers,
		ReconciliationTimeout:   time.Minute,
		RateLimiter:             backoff,
	}
}

func setupIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	ownedKinds := []client.Object{
		&v1alpha1.AgentTask{}, &corev1.Pod{}, &v1alpha1.BackgroundJob{}, &corev1.PersistentVolumeClaim{},
	}
	for _, kind := range ownedKinds {
		if err := indexer.IndexField(ctx, kind, ownerIndex, indexByOwner); err != nil {
			return err
		}
	}
	return indexer.IndexField(ctx, &v1alpha1.AgentTask{}, blockerIndex, indexByBlockers)
}

func indexByOwner(object client.Object) []string {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil {
		return nil
	}
	return []string{string(owner.UID)}
}

// indexByBlockers indexes only lone tasks, since no other task is blocked across scopes.
func indexByBlockers(object client.Object) []string {
	task, isTask := object.(*v1alpha1.AgentTask)
	_, owned := ownerKey(object)
	if owned || !isTask {
		return nil
	}
	return task.Spec.BlockedBy
}

// edited leaves out changes of status, which are a reconciler's own writes and no news to it.
var edited = builder.WithPredicates(predicate.Or(
	predicate.GenerationChangedPredicate{},
	predicate.AnnotationChangedPredicate{},
	predicate.LabelChangedPredicate{},
	predicate.Funcs{UpdateFunc: isReplacement},
))

// isReplacement reports whether an update stands for a deletion and a creation that the watch has missed.
func isReplacement(e event.UpdateEvent) bool { return e.ObjectOld.GetUID() != e.ObjectNew.GetUID() }

// verdictChanged lets through the updates in which a workflow ends, or goes on after an end.
var verdictChanged = builder.WithPredicates(predicate.Funcs{
	CreateFunc: func(event.CreateEvent) bool { return false },
	UpdateFunc: func(e event.UpdateEvent) bool {
		was, now := rootOf(e.ObjectOld).status().Phase, rootOf(e.ObjectNew).status().Phase
		return was != now && (was.Ended() || now.Ended())
	},
})

func setupScopes(mgr manager.Manager, d Deps) error {
	r := &scopeReconciler{Deps: d, scopes: newScopes()}
	d.Journal.Listen(r.scopes)
	fromJournal := func(_ context.Context, queue workqueue.TypedRateLimitingInterface[rootKey]) error {
		r.scopes.enqueue = queue.AddAfter
		return nil
	}
	to := handler.TypedEnqueueRequestsFromMapFunc[client.Object, rootKey]
	return builder.TypedControllerManagedBy[rootKey](mgr).
		Named("scope").
		WithOptions(options[rootKey](32)).
		WithLogConstructor(func(key *rootKey) logr.Logger { return mgr.GetLogger().WithValues("scope", key) }).
		WatchesRawSource(source.TypedFunc[rootKey](fromJournal)).
		Watches(&v1alpha1.AgentWorkflow{}, to(itself), edited).
		Watches(&v1alpha1.AgentTask{}, to(r.scopes.taskEdited), edited).
		Watches(&v1alpha1.AgentWorkflow{}, to(r.dependentsOfWorkflow), verdictChanged).
		Watches(&v1alpha1.AgentTask{}, to(r.dependentsOfTask)).
		Watches(&v1alpha1.AgentModel{}, to(r.scopes.inNamespace), edited).
		Watches(&corev1.Pod{}, to(ownerOf)).
		Watches(&corev1.PersistentVolumeClaim{}, to(ownerOf)).
		Complete(r)
}

func itself(_ context.Context, object client.Object) []rootKey {
	return []rootKey{rootOf(object).key()}
}

func ownerOf(_ context.Context, object client.Object) []rootKey {
	if key, ok := ownerKey(object); ok {
		return []rootKey{key}
	}
	return nil
}

func ownerOrItself(ctx context.Context, task client.Object) []rootKey {
	owner := ownerOf(ctx, task)
	if owner != nil {
		return owner
	}
	return itself(ctx, task)
}
