package snapshot

import (
	"context"
	"sync"
)

// Workers are the few goroutines among which a walk over a tree shares its work. Work for which none is free is
// done by its caller, so a folder that waits for those within it cannot starve them.
type Workers struct{ busy chan struct{} }

// NewWorkers returns the workers for one walk.
func NewWorkers() Workers { return Workers{make(chan struct{}, workers-1)} }

// Group returns a Group for the work within one folder.
func (w Workers) Group(ctx context.Context) *Group {
	g := &Group{workers: w}
	g.ctx, g.fail = context.WithCancelCause(ctx)
	return g
}

// Group is work that ends at its first error.
type Group struct {
	workers Workers
	ctx     context.Context
	fail    context.CancelCauseFunc
	running sync.WaitGroup
}

// Do does a piece of work, or leaves it to a free worker if it is large enough for that to pay.
func (g *Group) Do(large bool, work func(context.Context) error) {
	if g.ctx.Err() != nil {
		return
	}
	if !large || !g.workers.take() {
		g.run(work)
		return
	}
	g.running.Go(func() {
		g.run(work)
		<-g.workers.busy
	})
}

func (w Workers) take() bool {
	select {
	case w.busy <- struct{}{}:
		return true
	default:
		return false
	}
}

func (g *Group) run(work func(context.Context) error) {
	if err := work(g.ctx); err != nil {
		g.fail(err)
	}
}

// Wait returns the first error, once all the work has ended.
func (g *Group) Wait() error {
	g.running.Wait()
	defer g.fail(nil)
	return context.Cause(g.ctx)
}

// Failed reports whether the work has ended early.
func (g *Group) Failed() bool { return g.ctx.Err() != nil }
