package controller

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"belay.dev/belay/internal/snapshot"
)

const (
	// verificationsAtOnce and verificationLimit bound the reading back of checkpoints.
	verificationsAtOnce = 2
	verificationLimit   = time.Hour
	// quickVerification is how long a pass waits for one, which is enough for most.
	quickVerification = 100 * time.Millisecond
)

// verifier reads a checkpoint back from the store before the only other copy of its files is deleted.
type verifier struct {
	verify func(ctx context.Context, scope, checkpoint string) error
	turns  *semaphore.Weighted
}

func newVerifier(verify func(ctx context.Context, scope, checkpoint string) error) verifier {
	return verifier{verify: verify, turns: semaphore.NewWeighted(verificationsAtOnce)}
}

// verification is one such reading. It may take longer than a pass may.
type verification struct {
	checkpoint string
	done       chan struct{}
	// err may be read once done is closed.
	err error
}

func (v verifier) start(ctx context.Context, scope, checkpoint string) *verification {
	started := &verification{checkpoint: checkpoint, done: make(chan struct{})}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), verificationLimit)
	go func() {
		defer close(started.done)
		defer cancel()
		started.err = v.turns.Acquire(ctx, 1)
		if started.err != nil {
			return
		}
		defer v.turns.Release(1)
		started.err = v.verify(ctx, scope, checkpoint)
	}()
	select {
	case <-started.done:
	case <-time.After(quickVerification):
	}
	return started
}

// running is false for nil.
func (v *verification) running() bool {
	if v == nil {
		return false
	}
	select {
	case <-v.done:
		return false
	default:
		return true
	}
}

// foundLack reports whether a verification that has ended shows that the store cannot replace the volume.
func (v *verification) foundLack() bool {
	return errors.Is(v.err, snapshot.ErrDamaged) || errors.Is(v.err, snapshot.ErrIncomplete)
}
