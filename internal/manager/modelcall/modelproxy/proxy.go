// Package modelproxy is the model half of the gateway. It sends a call to the provider in the provider's own
// wire format, under the shared limit, and records the reply so that nobody pays for it twice.
package modelproxy

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"sync"
	"time"

	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/modelcall/llamacpp"
	"belay.dev/belay/internal/manager/modelcall/ratelimit"
	"belay.dev/belay/internal/protocol"
)

var log = logf.Log.WithName("modelproxy")

// Call is a request that the gateway has authenticated.
type Call struct {
	Ref journal.Ref
	// Key names the call within its run. A call without one is never replayed.
	Key string
	// Path starts at the version, as in v1/messages.
	Path   string
	Model  *v1alpha1.AgentModel
	APIKey string
	// Headers are the AgentModel's, with their Secrets resolved.
	Headers map[string]string
	// Admit is the budget gate, and may block. It is called for each call that is about to reach the provider,
	// and again if that had to wait for the limit. A lost lease is answered with 410, a *protocol.RefusedError
	// with its status, and any other error with 503.
	Admit func(ctx context.Context) error
	// Report is told when the provider refuses the key, the model or for money, and "" after each success.
	Report func(problem string)
}

// Proxy serves model calls until it is drained.
type Proxy struct {
	journal   *journal.Journal
	limiter   *ratelimit.Limiter
	transport llamacpp.Transport
	queued    queueClock

	// open ends when the proxy takes no more calls, and alive when it gives up those in flight.
	open, alive    context.Context
	refuse, giveUp context.CancelFunc

	mu      sync.Mutex
	flights map[flightKey]*flight
	flying  sync.WaitGroup
}

type flightKey struct{ run, name string }

var errDraining = errors.New("this manager is shutting down")

// New returns a Proxy that records in the journal.
func New(j *journal.Journal) *Proxy {
	p := &Proxy{journal: j, limiter: ratelimit.New(j.Limits()), transport: llamacpp.Transport{Transport: newTransport()}, flights: map[flightKey]*flight{}}
	p.open, p.refuse = context.WithCancel(context.Background())
	p.alive, p.giveUp = context.WithCancel(context.Background())
	go p.every(journal.ClaimBeat, p.beat)
	go p.every(queueReport, p.reportQueued)
	return p
}

// Drain turns away new and queued calls with 503, and returns once those in flight are recorded. When ctx
// ends it breaks them off, and their callers see a lost connection.
func (p *Proxy) Drain(ctx context.Context) {
	p.mu.Lock()
	p.refuse()
	p.mu.Unlock()
	defer context.AfterFunc(ctx, p.giveUp)()
	p.flying.Wait()
	p.giveUp()
	p.transport.CloseIdleConnections()
}

// Serve answers one request. It may panic with http.ErrAbortHandler, to make the caller ask again.
func (p *Proxy) Serve(w http.ResponseWriter, r *http.Request, c Call) {
	if listModels(w, r, c) {
		return
	}
	req, refusal := newRequest(w, r, c)
	switch {
	case refusal != nil:
		refusal.reply(c.Model.Spec.API).write(w)
		return
	case req.endpoint.free:
		p.passThrough(r.Context(), req).write(w)
		return
	}
	// A flight whose first caller left before it started is dropped, and whoever joined it starts another.
	for {
		f, first, err := p.board(c)
		if first {
			err = p.start(r.Context(), f, req)
		}
		if err != nil {
			WriteOwnError(w, err)
			return
		}
		if f.follow(r.Context(), w) {
			if !first {
				replays.WithLabelValues(c.Model.Namespace, c.Model.Name).Inc()
			}
			return
		}
	}
}

// board returns the call's flight, and whether the caller is the first on it and so must start it.
func (p *Proxy) board(c Call) (f *flight, first bool, err error) {
	claim := journal.Claim{Ref: c.Ref, Name: c.Key, ID: rand.Text()}
	if claim.Name == "" {
		claim.Name = rand.Text()
	}
	key := flightKey{claim.Run, claim.Name}
	p.mu.Lock()
	defer p.mu.Unlock()
	if f := p.flights[key]; f != nil {
		return f, false, nil
	}
	if p.open.Err() != nil {
		return nil, false, errDraining
	}
	p.flights[key] = newFlight(claim)
	p.flying.Add(1)
	return p.flights[key], true, nil
}

// land ends a flight. From here on the journal answers for it.
func (p *Proxy) land(f *flight, last reply, end ending) {
	p.mu.Lock()
	delete(p.flights, flightKey{f.claim.Run, f.claim.Name})
	p.mu.Unlock()
	f.add(last, end)
	p.flying.Done()
}

// start fills the flight from the journal, or sends the call off once it may go. ctx bounds only the waiting.
func (p *Proxy) start(ctx context.Context, f *flight, req *request) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.open, cancel)()

	stored, err := p.journal.ClaimCall(ctx, f.claim)
	if err == nil && stored != nil {
		var recorded reply
		if recorded, err = decodeReply(stored); err == nil {
			replays.WithLabelValues(req.Model.Namespace, req.Model.Name).Inc()
			p.land(f, recorded, ended)
			return nil
		}
	}
	if err == nil {
		var pass pass
		if pass, err = p.wait(ctx, req); err == nil {
			go p.fly(f, req, pass)
			return nil
		}
	}
	// If this fails too, the claim lapses for want of beats.
	dropping, stop := context.WithTimeout(context.WithoutCancel(ctx), lastWrite)
	defer stop()
	_ = p.journal.DropClaim(dropping, f.claim)
	p.land(f, reply{}, dropped)
	if p.open.Err() != nil {
		return errDraining
	}
	return err
}

func (p *Proxy) beat(ctx context.Context) error {
	p.mu.Lock()
	ids := make([]string, 0, len(p.flights))
	for _, f := range p.flights {
		ids = append(ids, f.claim.ID)
	}
	p.mu.Unlock()
	return p.journal.BeatClaims(ctx, ids)
}

// every runs work on a period for as long as the proxy lives.
func (p *Proxy) every(period time.Duration, work func(context.Context) error) {
	for ticks := time.Tick(period); ; {
		select {
		case <-p.alive.Done():
			return
		case <-ticks:
		}
		ctx, cancel := context.WithTimeout(p.alive, 2*period)
		if err := work(ctx); err != nil && p.alive.Err() == nil {
			log.Error(err, "Writing to the journal")
		}
		cancel()
	}
}

// WriteOwnError answers as the gateway, where everything else answers as the provider.
func WriteOwnError(w http.ResponseWriter, err error) (status int) {
	status = http.StatusServiceUnavailable
	if refused, ok := errors.AsType[*protocol.RefusedError](err); ok {
		status = refused.Status
	} else if errors.Is(err, journal.ErrLeaseLost) {
		status = http.StatusGone
	}
	w.Header().Set(protocol.HeaderError, "true")
	http.Error(w, err.Error(), status)
	return status
}
