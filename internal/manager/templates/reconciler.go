package templates

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/misread"
	"belay.dev/belay/internal/templateplan"
)

// batch is the most triggers, and the most deletions, of one pass.
const batch = 50

type reconciler struct {
	Deps
	// sound has, by template, the last version in which no fault was found.
	sound sync.Map
}

// version identifies all of a template that can have a fault.
type version struct {
	uid         types.UID
	generation  int64
	lastApplied string
}

// pass is one reconciliation of a template's name. Triggers and queued runs outlive the template itself.
type pass struct {
	*reconciler
	key types.NamespacedName
	now time.Time
	// wake is when the next pass is due.
	wake time.Time

	// template is nil if there is none. fault is what is wrong with it, and status what it is to show.
	template *v1alpha1.AgentWorkflowTemplate
	fault    error
	status   v1alpha1.AgentWorkflowTemplateStatus

	// runs must not be changed, since they may be the cache's. runsAreLive is true once they are not.
	runs        []*v1alpha1.AgentWorkflow
	runsAreLive bool
	// unsettled are the names of the runs whose triggers were waiting. It is nil unless those could be read.
	unsettled map[string]bool
	// holdUp is what keeps triggers from starting their runs for now.
	holdUp *templateplan.Refusal
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if !r.Leading() {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	p := &pass{reconciler: r, key: request.NamespacedName, now: r.Clock.Now()}
	if err := errors.Join(p.readTemplate(ctx, r.Client), p.readCachedRuns(ctx)); err != nil {
		return reconcile.Result{}, err
	}
	if p.template != nil {
		p.status = *p.template.Status.DeepCopy()
	}

	// One of these failing must not hold up the others: deleting old runs may be what makes room in a quota.
	err := errors.Join(
		p.addTicks(ctx),
		p.addRequest(ctx),
		p.startRuns(ctx),
		p.moveQueue(ctx),
		p.deleteSurplus(ctx),
		p.announce(ctx),
		p.writeStatus(ctx),
	)
	if err != nil || p.wake.IsZero() {
		return reconcile.Result{}, err
	}
	// A timer does not notice when the clock is set, so none is trusted for long.
	delay := min(p.wake.Sub(r.Clock.Now()), time.Minute)
	return reconcile.Result{RequeueAfter: max(delay, time.Millisecond)}, nil
}

func (p *pass) wakeAt(at time.Time) {
	if !at.IsZero() && (p.wake.IsZero() || at.Before(p.wake)) {
		p.wake = at
	}
}

// readTemplate reads the template, and checks it if it has changed.
func (p *pass) readTemplate(ctx context.Context, from client.Reader) error {
	template := &v1alpha1.AgentWorkflowTemplate{}
	err := from.Get(ctx, p.key, template)
	if apierrors.IsNotFound(err) || template.DeletionTimestamp != nil {
		p.template = nil
		p.sound.Delete(p.key)
		return nil
	}
	if err != nil {
		return err
	}
	p.template, p.fault = template, nil

	current := version{template.UID, template.Generation, template.Annotations[corev1.LastAppliedConfigAnnotation]}
	if checked, _ := p.sound.Load(p.key); checked == current {
		return nil
	}
	misreads, err := misread.Fetch(ctx, p.Live, template)
	if err != nil {
		return err
	}
	p.fault = errors.Join(templateplan.Check(template), misreads.Err())
	if p.fault == nil {
		p.sound.Store(p.key, current)
	}
	return nil
}

func (p *pass) readCachedRuns(ctx context.Context) error {
	return p.readRuns(ctx, p.Client, client.MatchingFields{templateIndex: p.key.Name}, client.UnsafeDisableDeepCopy)
}

// readLiveRuns comes before any decision that keeps runs apart, since the cache may lack one that has just started.
func (p *pass) readLiveRuns(ctx context.Context) error {
	if p.runsAreLive {
		return nil
	}
	err := p.readRuns(ctx, p.Live, client.MatchingLabels{v1alpha1.LabelTemplate: p.key.Name})
	p.runsAreLive = err == nil
	return err
}

func (p *pass) readRuns(ctx context.Context, from client.Reader, options ...client.ListOption) error {
	var list v1alpha1.AgentWorkflowList
	if err := from.List(ctx, &list, append(options, client.InNamespace(p.key.Namespace))...); err != nil {
		return err
	}
	p.runs = nil
	for i := range list.Items {
		p.runs = append(p.runs, &list.Items[i])
	}
	return nil
}

// retryConflict drops the error of a write to an object that has changed or gone since it was read.
func (p *pass) retryConflict(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		p.wakeAt(p.now.Add(20 * time.Millisecond))
		return nil
	}
	return err
}
