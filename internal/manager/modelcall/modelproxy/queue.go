package modelproxy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/modelcall/ratelimit"
)

const (
	defaultTargetPercent = 80
	// slack keeps the rate that the provider sees under the target, although the network bunches calls.
	slack = 0.99
	// queueReport is how often the journal learns of the time that calls have waited.
	queueReport = 2 * time.Second
	// recheck is how long a call may keep its place under the limit while the budget gate is asked again.
	recheck = time.Second
)

// permit is a call's place under the rate limit.
type permit struct {
	*ratelimit.Permit
	// queued is the wait that the journal does not know of yet.
	queued time.Duration
}

// wait returns when both the budget and the limit let the call go.
func (p *Proxy) wait(ctx context.Context, req *request) (permit, error) {
	for {
		if err := req.Admit(ctx); err != nil {
			return permit{}, err
		}
		granted, err := p.waitForLimit(ctx, req)
		if err != nil {
			return permit{}, err
		}
		if granted.Waited {
			// The budget may have been spent meanwhile.
			soon, cancel := context.WithTimeout(ctx, recheck)
			err = req.Admit(soon)
			cancel()
		}
		if err == nil && ctx.Err() == nil {
			return granted, nil
		}
		// Give the place to other workflows, and wait for the budget again.
		granted.Release(0, 0)
		if ctx.Err() != nil {
			return permit{}, ctx.Err()
		}
	}
}

func (p *Proxy) waitForLimit(ctx context.Context, req *request) (permit, error) {
	start := time.Now()
	stop := p.queued.start(req.Ref)
	granted, err := p.limiter.Acquire(ctx, req.limit())
	queued := stop()
	if err != nil {
		return permit{}, err
	}
	limitWait.WithLabelValues(req.Model.Namespace, req.Model.Name).Observe(time.Since(start).Seconds())
	if !granted.Waited {
		queued = 0
	}
	return permit{granted, queued}, nil
}

// limit names the limit as the provider does: by the endpoint, the credentials and the model.
func (r *request) limit() ratelimit.Request {
	credentials := r.APIKey
	if credentials == "" {
		credentials = strings.Join(r.secrets(), "\n")
	}
	host, path := strings.ToLower(r.base.Host), strings.TrimRight(r.base.Path, "/")
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", host, path, credentials, r.Model.Spec.Model))
	return ratelimit.Request{
		Key:    fmt.Sprintf("%x", key),
		Owner:  r.Model.Namespace + "/" + r.Model.Name,
		Limits: target(r.Model.Spec.Limits),
		Scope:  r.Ref.Scope,
		Input:  r.estimatedInput,
	}
}

func target(l v1alpha1.ModelLimits) ratelimit.Limits {
	percent := float64(cmp.Or(l.TargetPercent, defaultTargetPercent))
	limits := ratelimit.Limits{
		RequestsPerMinute: float64(l.RequestsPerMinute) * percent / 100 * slack,
		TokensPerMinute:   float64(l.TokensPerMinute) * percent / 100 * slack,
	}
	if l.Concurrency > 0 {
		limits.Concurrency = max(int(float64(l.Concurrency)*percent/100), 1)
	}
	return limits
}

// queueClock times the calls that wait for a limit.
type queueClock struct {
	mu      sync.Mutex
	waiting map[*stopwatch]struct{}
}

type stopwatch struct {
	ref   journal.Ref
	since time.Time
}

// start times a wait. stop returns the part of it that no lap has taken.
func (c *queueClock) start(ref journal.Ref) (stop func() time.Duration) {
	watch := &stopwatch{ref, time.Now()}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting == nil {
		c.waiting = map[*stopwatch]struct{}{}
	}
	c.waiting[watch] = struct{}{}
	return func() time.Duration {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiting, watch)
		return time.Since(watch.since)
	}
}

// lap takes the time that each run has waited since the last lap, leaving out waits that have only just begun.
func (c *queueClock) lap() map[journal.Ref]time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, queued := time.Now(), map[journal.Ref]time.Duration{}
	for watch := range c.waiting {
		waited := now.Sub(watch.since)
		if waited > queueReport/4 {
			queued[watch.ref] += waited
			watch.since = now
		}
	}
	return queued
}

func (p *Proxy) reportQueued(ctx context.Context) error {
	queued := p.queued.lap()
	if len(queued) > 0 {
		return p.journal.AddQueued(ctx, queued)
	}
	return nil
}
