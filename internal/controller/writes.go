package controller

import (
	"context"
	"slices"
	"time"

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

// refusal is the API server's objection to a create, such as a quota or a Pod Security level.
type refusal struct {
	message   string
	since, at time.Time
}

const retryCreate = 2 * time.Second

// mayCreate holds back a create that was refused a moment ago.
func (p *pass) mayCreate(what string) bool {
	next := p.refusals[what].at.Add(retryCreate)
	if next.After(p.world.Now) {
		p.wakeAt(next)
	}
	return !next.After(p.world.Now)
}

// noteRefusal keeps an error for the status of the tasks that wait. Its text names a new object each
// time, so it is renewed only now and then.
func (p *pass) noteRefusal(what string, err error) {
	was, now := p.refusals[what], p.world.Now
	switch {
	case err == nil:
		delete(p.refusals, what)
	case now.Sub(was.since) > 30*time.Second:
		p.refusals[what] = refusal{err.Error(), now, now}
	default:
		p.refusals[what] = refusal{was.message, was.since, now}
	}
	if p.refusals[what].message != was.message {
		p.wakeIn(0)
	} else if err != nil {
		p.wakeIn(retryCreate)
	}
}
