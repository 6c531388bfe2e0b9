package memory

import (
	"context"
	"slices"
	"sync"
)

// pool is a number of bytes that owners share.
//
// An owner gets more only if as much stays free as it holds already. One owner can therefore take about half of the
// pool, two a third each, and so on, and a newcomer always finds room. Owners that wait take turns.
type pool struct {
	capacity int64

	mu   sync.Mutex
	free int64
	held map[string]int64
	// turns are the owners that wait, the next one first.
	turns  []string
	queues map[string][]*waiter
}

type waiter struct {
	size    int64
	granted chan struct{}
}

func newPool(capacity int64) *pool {
	return &pool{capacity: capacity, free: capacity, held: map[string]int64{}, queues: map[string][]*waiter{}}
}

// tryAcquire takes bytes if they are within the owner's share and nobody is waiting.
func (p *pool) tryAcquire(owner string, size int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.turns) > 0 || !p.fits(owner, size) {
		return false
	}
	p.add(owner, size)
	return true
}

// force takes bytes that cannot be refused. Others then get none until the pool has recovered.
func (p *pool) force(owner string, size int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.add(owner, size)
}

// acquire waits for bytes, which must not be more than the capacity.
func (p *pool) acquire(ctx context.Context, owner string, size int64) error {
	w := &waiter{size: size, granted: make(chan struct{})}
	p.mu.Lock()
	if len(p.queues[owner]) == 0 {
		p.turns = append(p.turns, owner)
	}
	p.queues[owner] = append(p.queues[owner], w)
	p.grant()
	p.mu.Unlock()

	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.queues[owner], w) {
		return nil // It was granted at the same moment.
	}
	p.dequeue(owner, w)
	p.grant()
	return context.Cause(ctx)
}

func (p *pool) release(owner string, size int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.add(owner, -size)
	p.grant()
}

func (p *pool) fits(owner string, size int64) bool { return p.held[owner] <= p.free-size }

func (p *pool) add(owner string, size int64) {
	p.free -= size
	p.held[owner] += size
	if p.held[owner] == 0 {
		delete(p.held, owner)
	}
}

// grant serves the waiting owners in turn. It passes over one that has its share. It stops at one that holds nothing,
// since smaller requests would otherwise take the room that a large one is waiting for.
func (p *pool) grant() {
	for i := 0; i < len(p.turns); {
		owner := p.turns[i]
		next := p.queues[owner][0]
		switch {
		case p.fits(owner, next.size):
			p.add(owner, next.size)
			close(next.granted)
			p.turns = append(slices.Delete(p.turns, i, i+1), owner)
			p.dequeue(owner, next)
		case p.held[owner] == 0:
			return
		default:
			i++
		}
	}
}

func (p *pool) dequeue(owner string, w *waiter) {
	p.queues[owner] = slices.DeleteFunc(p.queues[owner], func(other *waiter) bool { return other == w })
	if len(p.queues[owner]) == 0 {
		delete(p.queues, owner)
		p.turns = slices.DeleteFunc(p.turns, func(other string) bool { return other == owner })
	}
}
