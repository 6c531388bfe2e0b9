package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
)

const (
	sweepEvery     = time.Minute
	sweepFullEvery = 3 * time.Second
	// absenceLimit is how long a journal is kept after its object was found missing.
	absenceLimit = 7 * 24 * time.Hour
	// fullNotice takes the place of absenceLimit while the journal is full. It outlasts a single error.
	fullNotice = 30 * time.Second
)

// A sweeper is the sweep with what it remembers from one time to the next.
type sweeper struct {
	Deps
	// warned has, by scope, when the log first said that a full journal needs its room. It is not in the
	// journal, which may have no room for it.
	warned map[string]time.Time
}

func newSweeper(d Deps) sweeper { return sweeper{Deps: d, warned: map[string]time.Time{}} }

// sweep deletes the journals of objects that were deleted while no manager watched. It takes the
// place of finalizers, which would hang a deletion or an uninstall whenever the manager is down.
//
// A missing object may also mean that etcd or the journal is being restored, so the sweep waits a week.
// Only a journal that stays full cuts that short, since people delete workflows to make room.
func (d Deps) sweep(ctx context.Context) error {
	s := newSweeper(d)
	var last time.Time
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		full := d.Journal.Full()
		since := d.Clock.Since(last)
		due := since >= sweepEvery || full && since >= sweepFullEvery
		if !due || !d.Leading() {
			return
		}
		last = d.Clock.Now()
		if err := s.sweepOnce(ctx, full); err != nil && ctx.Err() == nil {
			logf.FromContext(ctx).Error(err, "Sweeping the journal")
		}
	}, time.Second)
	return nil
}

func (s sweeper) sweepOnce(ctx context.Context, full bool) error {
	if !full {
		clear(s.warned)
	}
	scopes, err := s.Journal.Scopes(ctx)
	if err != nil {
		return err
	}
	absences, err := s.Journal.Absences(ctx)
	if err != nil {
		return err
	}
	for _, scope := range scopes {
		if s.serves(scope.Namespace) {
			err = errors.Join(err, s.sweepScope(ctx, scope, absences[scope.ID], full))
		}
	}
	return errors.Join(err, s.Journal.DeleteLeftovers(ctx))
}

// serves reports whether this manager works in a namespace.
func (d Deps) serves(namespace string) bool {
	return len(d.Namespaces) == 0 || slices.Contains(d.Namespaces, namespace)
}

func (s sweeper) sweepScope(ctx context.Context, scope journal.Scope, absence journal.Absence, full bool) error {
	present, err := HasObject(ctx, s.Client, scope)
	if err != nil {
		return err
	}
	now := s.Clock.Now()
	noted := !absence.Since.IsZero()
	expired := noted && now.Sub(absence.Since) >= absenceLimit
	needsRoom := false
	if full && !present && !absence.Inherited {
		// Deleting an archived scope would free almost nothing, and erase the only copy of its conversations.
		archived, err := s.Journal.Copy(ctx, scope.ID)
		if err != nil {
			return err
		}
		needsRoom = !archived.Away
	}
	if !present && (!noted || expired || needsRoom) {
		// The cache may be behind, so nothing is written on its word alone.
		present, err = HasObject(ctx, s.Live, scope)
		if err != nil {
			return err
		}
	}

	log := logf.FromContext(ctx).WithValues("kind", scope.Kind, "namespace", scope.Namespace, "name", scope.Name,
		"uid", scope.ID)
	warnedAt, warned := s.warned[scope.ID]
	switch {
	case present && absence != journal.Absence{}:
		return s.Journal.MarkPresent(ctx, scope.ID)
	case present:
		return nil
	case expired && absence.Inherited:
		log.Info("Deleting the journal of an object that was never in this cluster; any archived copy stays")
		return s.Journal.DeleteKeepingCopies(ctx, scope.ID)
	case expired:
		log.Info("Deleting the journal of an object that has been missing for a week")
		return s.Journal.Delete(ctx, scope.ID)
	case needsRoom && !warned:
		log.Info("The journal is full; that of a missing object is deleted if it stays so", "after", fullNotice)
		s.warned[scope.ID] = now
	case needsRoom && now.Sub(warnedAt) >= fullNotice:
		log.Info("The journal is full; deleting that of a missing object before its week is over")
		return s.Journal.Delete(ctx, scope.ID)
	case !noted && !needsRoom:
		log.Info("An object is missing; its journal is kept for a week", "until", now.Add(absenceLimit))
		return s.Journal.MarkAbsent(ctx, scope.ID, now)
	}
	return nil
}

// HasObject reports whether a scope's own object exists, and not just another of its name.
func HasObject(ctx context.Context, from client.Reader, scope journal.Scope) (bool, error) {
	var object client.Object
	switch scope.Kind {
	case v1alpha1.KindWorkflow:
		object = &v1alpha1.AgentWorkflow{}
	case v1alpha1.KindTask:
		object = &v1alpha1.AgentTask{}
	default:
		object = &v1alpha1.BackgroundJob{}
	}
	key := client.ObjectKey{Namespace: scope.Namespace, Name: scope.Name}
	err := from.Get(ctx, key, object, client.UnsafeDisableDeepCopy)
	return err == nil && string(object.GetUID()) == scope.ID, client.IgnoreNotFound(err)
}
