package templates

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/templateplan"
)

// moveQueue gives queued runs their turns, and cancels the runs that they replace.
func (p *pass) moveQueue(ctx context.Context) error {
	if len(templateplan.Moves(p.runs)) == 0 {
		return nil
	}
	if err := p.readLiveRuns(ctx); err != nil {
		return err
	}
	for _, move := range templateplan.Moves(p.runs) {
		if !p.Leading() {
			return errNotLeading
		}
		changed := move.Run.DeepCopy()
		if move.Cancel == "" {
			delete(changed.Annotations, v1alpha1.AnnotationQueued)
			delete(changed.Annotations, v1alpha1.AnnotationDisplaced)
		} else {
			changed.Spec.Cancel = true
			metav1.SetMetaDataAnnotation(&changed.ObjectMeta, v1alpha1.AnnotationDisplaced, move.Cancel)
		}
		logf.FromContext(ctx).V(1).Info("Moving the queue", "run", changed.Name, "cancel", move.Cancel)
		patch := client.MergeFromWithOptions(move.Run, client.MergeFromWithOptimisticLock{})
		if err := p.Client.Patch(ctx, changed, patch); err != nil {
			// A later move may count on this one.
			return p.retryConflict(err)
		}
	}
	return nil
}

// deleteSurplus deletes the ended runs that keep has no room for.
func (p *pass) deleteSurplus(ctx context.Context) (err error) {
	if p.template == nil || p.unsettled == nil {
		return nil
	}
	surplus, again := templateplan.Surplus(p.template, p.runs, p.now)
	p.wakeAt(again)
	for _, run := range surplus[:min(len(surplus), batch)] {
		if p.unsettled[run.Name] {
			continue // Its trigger would create it again.
		}
		logf.FromContext(ctx).V(1).Info("Deleting an old run", "run", run.Name)
		// The version keeps a run that somebody has just retried.
		unchanged := client.Preconditions{UID: &run.UID, ResourceVersion: &run.ResourceVersion}
		err = errors.Join(err, p.retryConflict(p.Client.Delete(ctx, run.DeepCopy(), unchanged)))
	}
	return err
}
