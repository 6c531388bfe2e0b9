package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
	"belay.dev/belay/internal/statelog"
)

const (
	// deleteEvery is short because a full store waits for it.
	deleteEvery = 2 * time.Second
	tidyEvery   = time.Minute
	// pruneAfter is how long after its last pack a store is pruned.
	pruneAfter = 10 * time.Minute
	// pruneLimit keeps one store from holding up the pruning of all others.
	pruneLimit = 5 * time.Minute
)

// Start deletes, prunes and moves packs until ctx ends. The leader runs it.
func (s *Store) Start(ctx context.Context) error {
	var loops sync.WaitGroup
	every := func(period time.Duration, step func(context.Context) error) {
		loops.Go(func() { repeat(ctx, period, step) })
	}
	every(deleteEvery, s.DeleteLoose)
	every(tidyEvery, s.Prune)
	every(tidyEvery, s.MoveToBucket)
	loops.Wait()
	return nil
}

// repeat logs only the first of a step's failures in a row.
func repeat(ctx context.Context, period time.Duration, step func(context.Context) error) {
	failing := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := step(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			log.Error(err, "The store's upkeep is behind; nothing is lost, and it will be tried again")
		}
		failing = err != nil
	}, period)
}

// DeleteLoose deletes the packs of deleted scopes, and the other bytes that no pack names. It goes only by the
// journal's own notes and never lists the bucket, which other installations may share.
func (s *Store) DeleteLoose(ctx context.Context) error {
	err := s.journal.DropStrayPacks(ctx, s.clock.Now())
	err = errors.Join(err, s.deleteDue(ctx, s.journal.PackStorage(), false))
	if s.bucket != nil {
		err = errors.Join(err, s.deleteDue(ctx, s.bucket, true))
	}
	return err
}

func (s *Store) deleteDue(ctx context.Context, storage journal.PackStorage, inBucket bool) error {
	for {
		objects, err := s.journal.LooseObjects(ctx, inBucket, s.clock.Now())
		if err != nil || len(objects) == 0 {
			return err
		}
		for _, object := range objects {
			err := transfer(ctx, func(ctx context.Context) error { return storage.Delete(ctx, object.Name) })
			if err != nil {
				return err
			}
		}
		if err := s.journal.ForgetObjects(ctx, objects); err != nil {
			return err
		}
	}
}

// Prune gives up the packs that no checkpoint needs, such as those of one that a crash or a full store cut off.
func (s *Store) Prune(ctx context.Context) error {
	stores, err := s.journal.UnprunedStores(ctx, s.clock.Now().Add(-pruneAfter))
	for _, unpruned := range stores {
		err = errors.Join(err, s.prune(ctx, unpruned))
	}
	return err
}

// namedFiles returns the ids of a scope's checkpoints, and of the heads and copies of an isolated workspace.
func (s *Store) namedFiles(ctx context.Context, scope string) (ids []string, err error) {
	marks, err := s.journal.Marks(ctx, scope)
	if err != nil {
		return nil, err
	}
	for _, mark := range marks {
		ids = append(ids, mark.Checkpoint)
	}
	ofJobs, err := s.journal.JobFiles(ctx, scope)
	if err != nil {
		return nil, err
	}
	ids = append(ids, ofJobs...)
	_, stored, err := s.journal.State(ctx, scope)
	if err != nil {
		return nil, err
	}
	records, err := statelog.ReadAll(stored)
	for _, record := range records {
		ids = append(ids, record.Files()...)
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return !protocol.Stored(id) })
	slices.Sort(ids)
	return slices.Compact(ids), err
}

func (s *Store) prune(ctx context.Context, unpruned journal.Unpruned) error {
	checkpoints, err := s.namedFiles(ctx, unpruned.Scope)
	if err != nil {
		return err
	}
	tracing, cancel := context.WithTimeoutCause(ctx, pruneLimit, snapshot.ErrTooLarge)
	defer cancel()
	needed, err := s.trace(tracing, unpruned.Scope, checkpoints)
	// Where it is not known what the checkpoints need, all packs stay.
	unknown := errors.Is(err, snapshot.ErrDamaged) || errors.Is(err, snapshot.ErrTooLarge) ||
		errors.Is(context.Cause(tracing), snapshot.ErrTooLarge)
	if err != nil && !unknown {
		return err
	}
	stays := func(digest string) bool { return unknown || needed.packs[digest] }
	err = s.journal.Prune(ctx, unpruned, stays, s.clock.Now())
	if errors.Is(err, journal.ErrStale) {
		return nil
	}
	return err
}

// MoveToBucket moves the packs that were written before a bucket was configured.
func (s *Store) MoveToBucket(ctx context.Context) error {
	if s.bucket == nil {
		return nil
	}
	for {
		packs, err := s.journal.PacksOutsideBucket(ctx)
		if err != nil || len(packs) == 0 {
			return err
		}
		for _, pack := range packs {
			// A pack that is damaged or gone is not listed again.
			err := s.move(ctx, pack)
			gone := errors.Is(err, journal.ErrStale) || errors.Is(err, journal.ErrNotFound)
			if err != nil && !gone && !errors.Is(err, snapshot.ErrDamaged) {
				return err
			}
		}
	}
}

func (s *Store) move(ctx context.Context, pack journal.Pack) error {
	scope, err := s.journal.Scope(ctx, pack.Scope)
	if err != nil {
		return err
	}
	content := bytes.NewBuffer(make([]byte, 0, pack.Size))
	if err := s.readWhole(ctx, pack, content); err != nil {
		return err
	}
	object, err := s.write(ctx, scope, io.NewSectionReader(bytes.NewReader(content.Bytes()), 0, pack.Size))
	if err != nil {
		return err
	}
	// A backup that has begun may still want the old bytes.
	return s.journal.MovePack(ctx, pack, object, s.clock.Now().Add(looseTime))
}
