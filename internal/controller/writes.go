package controller

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// delete removes that very object, and not a later one of its name.
func (d Deps) delete(ctx context.Context, object client.Object) error {
	// The client decodes the reply into the object, which may be the cache's own.
	doomed, _ := object.DeepCopyObject().(client.Object)
	err := d.Client.Delete(ctx, doomed, client.Preconditions{UID: new(object.GetUID())})
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// inParallel does all the writes, and returns the objects of those that succeeded and the first error.
func inParallel[T any](work []func() (*T, error)) ([]*T, error) {
	results := make([]*T, len(work))
	var group errgroup.Group
	group.SetLimit(16)
	for i, do := range work {
		group.Go(func() error {
			result, err := do()
			if err == nil {
				results[i] = result
			}
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(results, func(r *T) bool { return r == nil }), err
}
