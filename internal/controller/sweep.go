package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
)

// sweep deletes the journals of objects that were deleted while no manager watched. It takes the
// place of finalizers, which would hang a deletion or an uninstall whenever the manager is down.
func (d Deps) sweep(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		scopes, err := d.Journal.Scopes(ctx)
		for _, scope := range scopes {
			if len(d.Namespaces) == 0 || slices.Contains(d.Namespaces, scope.Namespace) {
				err = errors.Join(err, d.sweepScope(ctx, scope))
			}
		}
		if err = errors.Join(err, d.Journal.DeleteOrphans(ctx)); err != nil && ctx.Err() == nil {
			logf.FromContext(ctx).Error(err, "Sweeping the journal")
		}
	}, time.Minute)
	return nil
}

func (d Deps) sweepScope(ctx context.Context, scope journal.Scope) error {
	for _, from := range []client.Reader{d.Client, d.Live} {
		blank, err := d.Client.Scheme().New(v1alpha1.GroupVersion.WithKind(scope.Kind))
		object, ok := blank.(client.Object)
		if !ok {
			return err
		}
		err = from.Get(ctx, client.ObjectKey{Namespace: scope.Namespace, Name: scope.Name}, object, client.UnsafeDisableDeepCopy)
		if !apierrors.IsNotFound(err) && (err != nil || string(object.GetUID()) == scope.ID) {
			return err
		}
	}
	return d.Journal.Delete(ctx, scope.ID)
}
