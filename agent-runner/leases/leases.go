// Package leases takes a Pod's leases from the gateway, and starts and stops the work under each.
package leases

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"belay.dev/belay/internal/protocol"
)

// Run works on a lease, and reports whether the gateway was told how the attempt ended.
type Run func(context.Context, protocol.Assignment) (reported bool)

type runner struct {
	run Run
	// running is the work under each lease. It stays after it has ended, until the lease is gone.
	running map[string]*work
	// stopping is the work whose lease is gone, and whose programs may still be cleaning up.
	stopping []*work
}

// work is the goroutine that runs one lease's task.
type work struct {
	stop context.CancelCauseFunc
	done chan struct{}
	// dropped is set when the work has stopped without telling the gateway how it ended.
	dropped atomic.Bool
}

// ErrInterrupted is among the causes that Serve returns if its context ends while it holds a lease.
var ErrInterrupted = errors.New("the runner was stopped while it had tasks")

// Serve runs the Pod's tasks until ctx ends or the gateway turns the Pod away. When it returns,
// they have all returned. While the gateway cannot be reached, the tasks go on.
func Serve(ctx context.Context, client *protocol.Client, run Run) error {
	r := &runner{run: run, running: map[string]*work{}}
	defer func() {
		r.stopAllBut(nil)
		await(r.stopping)
	}()
	var held []string
	for {
		leases, err := client.Sync(ctx, held)
		if err != nil && ctx.Err() != nil && len(r.running) > 0 {
			return fmt.Errorf("%w: %w", ErrInterrupted, err)
		}
		if err != nil {
			return err
		}
		// A lease that the gateway denied and yet still lists, as around a restore of its journal, is
		// asked for again. Otherwise the heartbeat would keep alive a task that nobody works on.
		held = slices.DeleteFunc(leases.Held, func(lease string) bool {
			w, known := r.running[lease]
			return known && w.dropped.Load()
		})
		r.stopAllBut(held)
		for _, assignment := range leases.New {
			if _, known := r.running[assignment.Lease]; !known {
				r.start(ctx, assignment)
			}
		}
	}
}

// stopAllBut tells the work under all other leases to stop. It does not wait, since the heartbeat
// must go on during a grace period.
func (r *runner) stopAllBut(held []string) {
	r.stopping = slices.DeleteFunc(r.stopping, (*work).ended)
	for lease, w := range r.running {
		if !slices.Contains(held, lease) {
			w.stop(protocol.ErrLeaseLost)
			r.stopping = append(r.stopping, w)
			delete(r.running, lease)
		}
	}
}

// start runs a task once the work that is stopping has ended.
func (r *runner) start(ctx context.Context, a protocol.Assignment) {
	ctx, stop := context.WithCancelCause(ctx)
	w := &work{stop: stop, done: make(chan struct{})}
	r.running[a.Lease] = w
	earlier := slices.Clone(r.stopping)
	go func() {
		defer close(w.done)
		await(earlier)
		reported := r.run(ctx, a)
		w.dropped.Store(!reported)
	}()
}

func (w *work) ended() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

func await(all []*work) {
	for _, w := range all {
		<-w.done
	}
}

// UnlessIdle returns what Serve has returned, or nil if that is only the end of ctx. Being told to stop is how an idle
// runner ends, and no failure of its Pod.
func UnlessIdle(ctx context.Context, served error) error {
	if errors.Is(served, context.Cause(ctx)) && !errors.Is(served, ErrInterrupted) {
		return nil
	}
	return served
}
