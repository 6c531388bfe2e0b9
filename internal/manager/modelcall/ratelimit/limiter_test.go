package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/manager/modelcall/ratelimit"
)

// These run on synctest's clock, which needs a *testing.T and so cannot be had in a Ginkgo spec.

// world is some managers on one store, and the calls that they have started.
type world struct {
	*WithT
	ctx      context.Context
	store    ratelimit.Memory
	managers [2]*ratelimit.Limiter
	began    time.Time
	calls    sync.WaitGroup

	mu           sync.Mutex
	starts       []time.Duration
	scopes       []string
	active, peak int
}

func simulate(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{WithT: NewWithT(t), ctx: t.Context(), began: time.Now()}
		w.managers = [2]*ratelimit.Limiter{ratelimit.New(&w.store), ratelimit.New(&w.store)}
		test(w)
		time.Sleep(time.Hour) // synctest fails the test unless idle lanes end
	})
}

// call starts n calls that each take a while and use the estimated input and some output.
func (w *world) call(manager, n int, r ratelimit.Request, takes time.Duration, output int64) {
	for range n {
		w.calls.Go(func() {
			permit := w.acquire(manager, r)
			w.count(r.Scope, 1)
			time.Sleep(takes)
			w.count("", -1)
			permit.Release(r.Input, output)
		})
	}
	synctest.Wait()
}

func (w *world) acquire(manager int, r ratelimit.Request) *ratelimit.Permit {
	permit, err := w.managers[manager].Acquire(w.ctx, r)
	w.Expect(err).NotTo(HaveOccurred())
	return permit
}

func (w *world) count(scope string, change int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if change > 0 {
		w.starts, w.scopes = append(w.starts, time.Since(w.began)), append(w.scopes, scope)
	}
	w.active += change
	w.peak = max(w.peak, w.active)
}

func (w *world) lastStart() time.Duration {
	w.calls.Wait()
	return slices.Max(w.starts)
}

func near(d, within time.Duration) OmegaMatcher { return BeNumerically("~", d, within) }

func TestPacesRequestsEvenlyAcrossManagers(t *testing.T) {
	simulate(t, func(w *world) {
		for i := range 100 {
			w.call(i%2, 2, ratelimit.Request{Scope: fmt.Sprint(i), Limits: ratelimit.Limits{RequestsPerMinute: 600}}, time.Second, 0)
		}
		w.calls.Wait()
		for i, start := range w.starts {
			w.Expect(start).To(near(time.Duration(i)*100*time.Millisecond+15*time.Millisecond, 16*time.Millisecond), "call %d", i)
		}
	})
}

func TestSavesUpNoBurstWhileIdle(t *testing.T) {
	simulate(t, func(w *world) {
		r := ratelimit.Request{Limits: ratelimit.Limits{RequestsPerMinute: 60}}
		w.call(0, 1, r, 0, 0)
		time.Sleep(30 * time.Second)
		w.call(0, 3, r, 0, 0)
		w.Expect(w.lastStart()).To(near(32*time.Second, time.Millisecond))
	})
}

func TestPacesInputAndOutputTokens(t *testing.T) {
	simulate(t, func(w *world) {
		w.call(0, 101, ratelimit.Request{Input: 250, Limits: ratelimit.Limits{TokensPerMinute: 60_000}}, 3*time.Second, 750)
		w.Expect(w.lastStart()).To(near(100*time.Second, time.Second))
	})
}

func TestGivesBackAnOverestimateAtOnce(t *testing.T) {
	simulate(t, func(w *world) {
		r := ratelimit.Request{Input: 60_000, Limits: ratelimit.Limits{TokensPerMinute: 60_000}}
		cached := w.acquire(0, r)
		w.call(0, 1, r, 0, 0)
		cached.Input(2000)
		w.Expect(w.lastStart()).To(near(2*time.Second, time.Millisecond))
		cached.Release(2000, 0)
	})
}

func TestHoldsConcurrencyAcrossManagers(t *testing.T) {
	simulate(t, func(w *world) {
		r := ratelimit.Request{Limits: ratelimit.Limits{Concurrency: 4}}
		w.call(0, 20, r, time.Minute, 0)
		w.call(1, 20, r, time.Minute, 0)
		w.Expect(w.lastStart()).To(near(9*time.Minute, time.Second))
		w.Expect(w.peak).To(Equal(4))
	})
}

func TestServesAQuietScopeAheadOfANoisyOnesBacklog(t *testing.T) {
	for _, limits := range []ratelimit.Limits{{RequestsPerMinute: 60}, {Concurrency: 1}} {
		for manager := range 2 {
			simulate(t, func(w *world) {
				w.call(0, 100, ratelimit.Request{Scope: "noisy", Limits: limits}, time.Second, 0)
				time.Sleep(10*time.Second + time.Second/2)
				w.call(manager, 3, ratelimit.Request{Scope: "quiet", Limits: limits}, time.Second, 0)
				w.calls.Wait()
				w.Expect(w.scopes[19:]).NotTo(ContainElement("quiet"))
			})
		}
	}
}

func TestPausesEveryManagerButNoOtherLimit(t *testing.T) {
	simulate(t, func(w *world) {
		refused := w.acquire(0, ratelimit.Request{})
		refused.Pause(7 * time.Second)
		refused.Release(0, 0)
		synctest.Wait()
		w.call(0, 1, ratelimit.Request{}, 0, 0)
		w.call(1, 1, ratelimit.Request{}, 0, 0)
		w.call(1, 1, ratelimit.Request{Key: "other"}, 0, 0)
		w.calls.Wait()
		w.Expect(w.starts).To(Equal([]time.Duration{0, 7 * time.Second, 7 * time.Second}))
	})
}

func TestHoldsAllOwnersToTheLowestFiguresUntilTheyAreRaised(t *testing.T) {
	simulate(t, func(w *world) {
		w.call(0, 1, ratelimit.Request{Owner: "a", Limits: ratelimit.Limits{RequestsPerMinute: 6}}, 0, 0)
		w.call(0, 1, ratelimit.Request{Owner: "b"}, 0, 0)
		w.Expect(w.lastStart()).To(near(10*time.Second, time.Millisecond))
		w.call(0, 1, ratelimit.Request{Owner: "a", Limits: ratelimit.Limits{RequestsPerMinute: 60}}, 0, 0)
		w.Expect(w.lastStart()).To(near(11*time.Second, time.Millisecond))
	})
}

func TestKeepsHoldingABacklogThatOutlastsItsLastArrival(t *testing.T) {
	simulate(t, func(w *world) {
		w.call(0, 11, ratelimit.Request{Limits: ratelimit.Limits{RequestsPerMinute: 1}}, 0, 0)
		w.Expect(w.lastStart()).To(near(10*time.Minute, time.Millisecond))
	})
}

func TestChargesNothingForACallThatLeftTheQueue(t *testing.T) {
	simulate(t, func(w *world) {
		r := ratelimit.Request{Limits: ratelimit.Limits{RequestsPerMinute: 6}}
		w.call(0, 1, r, 0, 0)
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		w.Expect(w.managers[0].Acquire(ctx, r)).Error().To(MatchError(context.DeadlineExceeded))
		w.call(0, 1, r, 0, 0)
		w.Expect(w.lastStart()).To(near(10*time.Second, time.Millisecond))
	})
}

// cutOff is a store that a manager can reach only once.
type cutOff struct {
	ratelimit.Store
	used bool
}

var errCutOff = errors.New("cut off")

func (c *cutOff) Update(ctx context.Context, key string, change func(time.Time, *ratelimit.State)) error {
	if c.used {
		return errCutOff
	}
	c.used = true
	return c.Store.Update(ctx, key, change)
}

func TestFreesTheSlotsOfAManagerThatIsCutOff(t *testing.T) {
	simulate(t, func(w *world) {
		w.managers[1] = ratelimit.New(&cutOff{Store: &w.store})
		r := ratelimit.Request{Limits: ratelimit.Limits{Concurrency: 1}}
		held := w.acquire(1, r)
		w.Expect(w.managers[1].Acquire(w.ctx, r)).Error().To(MatchError(errCutOff))
		w.call(0, 1, r, 0, 0)
		w.Expect(w.lastStart()).To(near(15*time.Second, 50*time.Millisecond))
		held.Release(0, 0)
	})
}
