// Package controller holds Belay's reconcilers. They observe, ask package plan, and write: first the
// journal, then status, then Events. They are the only writers of status.
package controller

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/archive"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/modelcall/agentmodel"
	"belay.dev/belay/internal/plan"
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
	// Clock is the one by which timeouts, leases and idle Pods expire.
	Clock clock.PassiveClock
	// Namespaces are those that this manager serves. None means all.
	Namespaces []string
	// Leading is false while another manager may have taken over, when what this one knows may be old.
	Leading func() bool

	events *publisher
}

// scopeReconciler drives a workflow, or a lone task, with all its tasks, Pods and its volume. One
// pass sees the whole scope, which is what makes parallelism and claims exact.
type scopeReconciler struct {
	Deps
	memories *memories
	readers  readerAccounts
}

// pass is one reconciliation of a scope.
type pass struct {
	*scopeReconciler
	*memory
	root     root
	world    plan.World
	decision plan.Decision
	// reloaded is set if the pass has read the scope's past from the journal.
	reloaded bool
	// release is the request by which this pass ends the hold on a restored root.
	release *v1alpha1.Request
	// wake is when the next pass is due.
	wake time.Time
}

func (r *scopeReconciler) Reconcile(ctx context.Context, key rootKey) (reconcile.Result, error) {
	if !r.Leading() {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	root, err := getRoot(ctx, r.Client, key, client.UnsafeDisableDeepCopy)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if gone := r.memories.replaced(key, root); gone != "" {
		if err := r.Journal.Delete(ctx, string(gone)); err != nil {
			return reconcile.Result{}, err
		}
		r.memories.forget(key)
	}
	if apierrors.IsNotFound(err) || root.GetDeletionTimestamp() != nil || !root.isRoot() {
		return reconcile.Result{}, nil
	}

	p := &pass{scopeReconciler: r, memory: r.memories.of(key, root), root: root}
	p.world.Now = r.Clock.Now().UTC().Round(0)
	first := p.state == nil
	if err := p.decide(ctx); err != nil {
		if held, ok := errors.AsType[*heldError](err); ok {
			return p.hold(ctx, held)
		}
		p.drop() // it may be ahead of the journal
		return p.reportJournal(ctx, err)
	}
	// One of these failing, say on a quota, must not hold up the others.
	err = errors.Join(p.syncWorkspace(ctx), p.syncPods(ctx), p.syncTasks(ctx), p.writeStatus(ctx))
	if first {
		r.readers.ensure(ctx, r.Client, key.Namespace, p.world.Now)
	}
	r.events.publish(string(root.GetUID()), p.world.Now)
	if err != nil {
		return reconcile.Result{}, err
	}
	return p.result(), nil
}

// decide takes the scope as far as it can go, and commits that to the journal.
func (p *pass) decide(ctx context.Context) error {
	for _, step := range []func(context.Context) error{
		p.observeTasks, p.load, p.observeSpec, p.observeRestore,
		p.observeInbox, p.observeWorkspace, p.observePods, p.observePools,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	p.decision = p.state.Decide(p.world)
	p.acknowledgeRelease()
	p.wakeAt(p.decision.Wake)
	for _, pool := range p.world.Pools {
		if pool.Model != "" && !p.state.Root.Phase.Ended() {
			p.wakeIn(time.Second) // Secrets are not watched
		}
	}
	if err := p.commit(ctx); err != nil {
		return err
	}
	// Runners that cannot write make no news, and their missing heartbeats are not their fault.
	if err := p.Journal.Unwritable(); err != nil && len(p.podList) > 0 {
		return journalError{err}
	}
	return nil
}

func (p *pass) wakeAt(at time.Time) {
	if !at.IsZero() && (p.wake.IsZero() || at.Before(p.wake)) {
		p.wake = at
	}
}

func (p *pass) wakeIn(d time.Duration) { p.wakeAt(p.world.Now.Add(d)) }

// result asks for the next pass. A scope that has ended and stays quiet gives up its memory.
func (p *pass) result() reconcile.Result {
	const linger = 10 * time.Second
	if quiet := p.wake.IsZero() && p.state.Root.Phase.Ended(); !quiet {
		p.busy = p.world.Now
	}
	if p.state.Root.Phase.Ended() {
		if p.world.Now.Sub(p.busy) >= linger {
			p.drop()
		} else {
			p.wakeAt(p.busy.Add(linger))
		}
	}
	if p.wake.IsZero() {
		return reconcile.Result{}
	}
	return reconcile.Result{RequeueAfter: max(p.wake.Sub(p.Clock.Now()), time.Nanosecond)}
}
