// Package archive moves the conversations of ended work from the journal to S3-compatible storage,
// and brings them back when somebody reads them or the work goes on.
package archive

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/singleflight"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
)

// transferLimit bounds the moving of one scope, in either direction.
const transferLimit = 30 * time.Minute

// ErrUnavailable means that a scope's conversations are in the archive and cannot be had yet.
var ErrUnavailable = errors.New("waiting for the archive")

var failures = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
	Name: "belay_archive_failures_total", Help: "Failed tries to write, read or delete an archived journal.",
})

// Archive is needed even without a bucket, to say so of what has been archived before.
type Archive struct {
	journal *journal.Journal
	bucket  *Bucket
	clock   clock.PassiveClock
	recalls singleflight.Group
}

// New returns an Archive. The bucket may be nil.
func New(j *journal.Journal, bucket *Bucket, c clock.PassiveClock) *Archive {
	return &Archive{journal: j, bucket: bucket, clock: c}
}

// Recall returns once the journal has all of a scope. The transfer goes on if ctx ends first.
// Only the scope's version tells whether it has left again since.
func (a *Archive) Recall(ctx context.Context, scope string) error {
	_, err := a.recall(ctx, scope)
	return err
}

func (a *Archive) recall(ctx context.Context, scope string) (journal.Copy, error) {
	for {
		c, err := a.journal.Copy(ctx, scope)
		if err != nil || !c.Away {
			return c, err
		}
		if a.bucket == nil {
			return c, fmt.Errorf("%w: the conversations were archived, but the manager no longer has "+
				"BELAY_ARCHIVE_URL; put its settings back", ErrUnavailable)
		}
		fetch := func() (any, error) { return nil, a.fetch(context.WithoutCancel(ctx), c) }
		select {
		case result := <-a.recalls.DoChan(scope, fetch):
			if result.Err != nil {
				return c, fmt.Errorf("%w: %w", ErrUnavailable, result.Err)
			}
		case <-ctx.Done():
			return c, fmt.Errorf("%w: the conversations are still being fetched", ErrUnavailable)
		}
		if _, err := a.journal.Scope(ctx, scope); err != nil {
			return c, err
		}
	}
}

func (a *Archive) fetch(ctx context.Context, c journal.Copy) error {
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	file, err := a.bucket.download(ctx, c)
	if err == nil {
		defer func() { _ = file.Close() }()
		err = a.journal.Recall(ctx, c, file, a.clock.Now())
	}
	return counted(err)
}

// counted passes on and counts a failure. A scope that has changed meanwhile is none.
func counted(err error) error {
	if err == nil || errors.Is(err, journal.ErrStale) || errors.Is(err, journal.ErrNotFound) {
		return nil
	}
	failures.Inc()
	return err
}

// History is the journal's History, after a recall. It reads again if the scope was archived meanwhile.
func (a *Archive) History(ctx context.Context, q journal.Query) ([]protocol.Record, error) {
	if !journal.IsBulk(q.Kind) {
		return a.journal.History(ctx, q)
	}
	for {
		before, err := a.recall(ctx, q.Scope)
		if err != nil {
			return nil, err
		}
		page, err := a.journal.History(ctx, q)
		after, failure := a.journal.Copy(ctx, q.Scope)
		err = errors.Join(err, failure)
		if err != nil || after.Version == before.Version {
			return page, err
		}
	}
}
