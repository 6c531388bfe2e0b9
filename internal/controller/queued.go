package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/templateplan"
)

// errQueued ends the pass of a template's run that waits for its turn. The journal knows nothing of such a run, so no
// clock runs for it and nothing happens when it is cancelled. Package templates gives it its turn.
var errQueued = errors.New("the run is queued")

// observeQueue returns errQueued for a run that waits for its turn.
func (l *scopeLog) observeQueue(_ context.Context, p *pass, _ *plan.State, world *plan.World) error {
	if l.version > 0 || p.root.kind() != v1alpha1.KindWorkflow || world.RequestEndsHold {
		return nil
	}
	// Nobody would give its turn to a workflow that is no run any more. So it starts, unless it has been cancelled.
	hasTicket := p.root.GetAnnotations()[v1alpha1.AnnotationQueued] != ""
	if hasTicket && (templateplan.IsRun(p.root) || p.root.status().Phase == v1alpha1.Cancelled) {
		return errQueued
	}
	// A retry that has put a cancelled run back into the queue has done its work.
	answered := p.root.status().Request
	world.RequestEndsHold = answered != nil && answered.Refusal == "" && p.root.newRequest() == nil
	return nil
}

// showQueued writes the status of a queued run.
func showQueued(ctx context.Context, p *pass) error {
	status := p.root.status()
	status.ObservedGeneration = p.root.GetGeneration()
	cancelled := p.root.controls().Cancel || status.Phase == v1alpha1.Cancelled
	if request := p.root.newRequest(); request != nil {
		status.Request = &v1alpha1.RequestStatus{ID: request.ID}
		switch {
		case request.Action != v1alpha1.ActionRetry || !cancelled:
			status.Request.Refusal = "the run has not started yet"
		case p.root.controls().Cancel:
			status.Request.Refusal = "spec.cancel is set"
		default:
			cancelled = false
		}
	}

	if cancelled {
		by, err := checkedCanceller(ctx, p)
		if err != nil {
			return err
		}
		status.Phase, status.Reason = v1alpha1.Cancelled, v1alpha1.ReasonCancelled
		status.Message = cmp.Or(plan.OneLine(p.root.GetAnnotations()[v1alpha1.AnnotationDisplaced], failureLength),
			"cancelled before its turn came"+by)
		status.CompletionTime = cmp.Or(status.CompletionTime, stamp(p.now))
	} else {
		status.Phase, status.Reason, status.CompletionTime = v1alpha1.Pending, v1alpha1.ReasonQueued, nil
		status.Message = fmt.Sprintf("waiting for its turn among the runs of template %s",
			p.root.GetLabels()[v1alpha1.LabelTemplate])
	}
	return retryConflict(p, writeWithoutJournal(ctx, p, status))
}

// NewEvent returns the Kubernetes Event for one of the journal.
func NewEvent(event journal.Event) *corev1.Event { return newEvent(event) }

// SignOfCopy says what shows that a new object is a copy of an earlier one, if anything does.
func SignOfCopy(object client.Object) string { return signOfCopy(object) }
