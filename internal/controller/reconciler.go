package controller

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/archive"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/modelcall/agentmodel"
	"belay.dev/belay/internal/pods"
)

// Deps is what the reconcilers work with.
type Deps struct {
	// Client reads from the cache, and Live from the API server.
	Client  client.Client
	Live    client.Reader
	Journal *journal.Journal
	Archive *archive.Archive
	Models  *agentmodel.Resolver
	Pods    pods.Config
	// Retention is that of the workspaces that set none. Without it, they keep their volumes.
	Retention v1alpha1.Duration
	// Verify reads a checkpoint back from the store.
	Verify func(ctx context.Context, scope, checkpoint string) error
	// Clock is the one by which timeouts, leases and idle Pods expire.
	Clock clock.PassiveClock
	// Namespaces are those that this manager serves. None means all.
	Namespaces []string
	// Leading is false while another manager may have taken over, when what this one knows may be old.
	Leading func() bool

	events        *publisher
	blockerStates *blockerStates
	nodes         *nodeHealth
	verifier      verifier
}

// scopeReconciler drives workflows and lone tasks. One pass sees a whole scope, which is what makes its
// parallelism exact.
type scopeReconciler struct {
	Deps
	scopes  *scopes
	readers readerAccounts
}

func (r *scopeReconciler) Reconcile(ctx context.Context, key rootKey) (reconcile.Result, error) {
	if !r.Leading() {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	root, err := getRoot(ctx, r.Client, key, client.UnsafeDisableDeepCopy)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if gone := r.scopes.replaced(key, root); gone != "" {
		if err := r.Journal.Delete(ctx, string(gone)); err != nil {
			return reconcile.Result{}, err
		}
		r.scopes.forget(key)
		r.blockerStates.forget(string(gone))
	}
	if apierrors.IsNotFound(err) || root.GetDeletionTimestamp() != nil || !root.isRoot() {
		return reconcile.Result{}, nil
	}

	s := r.scopes.of(key, root)
	p := s.newPass(&r.Deps, root)
	isNew := s.log.state == nil
	err = s.run(ctx, p)
	if isNew {
		r.readers.ensure(ctx, r.Client, key.Namespace, p.now)
	}
	if err != nil || p.wake.IsZero() {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(p.wake.Sub(r.Clock.Now()), time.Nanosecond)}, nil
}
