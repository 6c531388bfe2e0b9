package modelproxy

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"belay.dev/belay/internal/manager/journal"
)

// rereadBudget is how often a call that waits for room looks for a raised budget or a new period.
const rereadBudget = time.Second

// awaitSending returns once the call has its place under the rate limit and its reservation, and so must be sent.
func (p *Proxy) awaitSending(ctx context.Context, call *sharedCall, req *request) (*exchange, permit, error) {
	place := placeInLine{lines: &p.lines}
	defer place.leave()
	var queued time.Duration
	for {
		granted, err := p.wait(ctx, req)
		if err != nil {
			return nil, permit{}, err
		}
		queued += granted.queued
		x, err := p.prepareToSend(ctx, call, req)
		if err == nil {
			return x, permit{granted.Permit, queued}, nil
		}
		granted.Release(0, 0)
		full, isFull := errors.AsType[*journal.NoRoomError](err)
		if !isFull {
			return nil, permit{}, err
		}

		// Like the wait for the rate limit, this one does not count against the task's timeout.
		start, stop := time.Now(), p.queued.start(req.Ref)
		err = p.awaitRoom(ctx, req, full.Budget.Key(), &place)
		queued += stop()
		if err != nil {
			return nil, permit{}, err
		}
		budgetWait.WithLabelValues(req.Model.Namespace, req.Model.Name).Observe(time.Since(start).Seconds())
	}
}

// awaitRoom returns when a budget has room, is spent or has been removed. With room the call stays first in line, so
// that the calls behind it do not all try for what is enough for one.
func (p *Proxy) awaitRoom(ctx context.Context, req *request, key string, place *placeInLine) error {
	if err := place.awaitFront(ctx, lineKey{key, req.modelName()}); err != nil {
		return err
	}
	for {
		budgets, err := req.Budgets(ctx, p.clock.Now())
		i := slices.IndexFunc(budgets, func(b journal.Budget) bool { return b.Key() == key })
		if err != nil || i < 0 {
			return err
		}
		balance, err := p.journal.AwaitBalance(ctx, budgets[i], rereadBudget)
		switch {
		case err != nil || balance.HasRoom():
			return err
		case balance.IsSpent():
			// Admit deals with that, for all the calls in line at once.
			place.leave()
			return nil
		}
	}
}

// budgetLines has the calls that wait for room in a budget, in the order in which they came.
type budgetLines struct {
	mu    sync.Mutex
	byKey map[lineKey]*line
}

// lineKey includes the model, so that one model's rate limit holds up no call to another.
type lineKey struct {
	budget string
	model  modelName
}

type line struct {
	key lineKey
	// front holds a value while a call is at the front.
	front chan struct{}
	calls int
}

func (l *budgetLines) join(key lineKey) *line {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byKey == nil {
		l.byKey = map[lineKey]*line{}
	}
	if l.byKey[key] == nil {
		l.byKey[key] = &line{key: key, front: make(chan struct{}, 1)}
	}
	l.byKey[key].calls++
	return l.byKey[key]
}

func (l *budgetLines) quit(of *line) {
	l.mu.Lock()
	defer l.mu.Unlock()
	of.calls--
	if of.calls == 0 {
		delete(l.byKey, of.key)
	}
}

// placeInLine is one call's place. It is at the front of one line at most, so calls cannot deadlock.
type placeInLine struct {
	lines     *budgetLines
	atFrontOf *line
}

func (p *placeInLine) awaitFront(ctx context.Context, key lineKey) error {
	if p.atFrontOf != nil && p.atFrontOf.key == key {
		return nil
	}
	p.leave()
	joined := p.lines.join(key)
	select {
	case joined.front <- struct{}{}:
		p.atFrontOf = joined
		return nil
	case <-ctx.Done():
		p.lines.quit(joined)
		return ctx.Err()
	}
}

func (p *placeInLine) leave() {
	if p.atFrontOf != nil {
		<-p.atFrontOf.front
		p.lines.quit(p.atFrontOf)
		p.atFrontOf = nil
	}
}
