package modelproxy

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"k8s.io/utils/clock"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/memory"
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
	// Budgets returns those that count the call, as they are now. A scope's comes before an AgentModel's.
	Budgets func(ctx context.Context, now time.Time) ([]journal.Budget, error)
	// Report is told when the provider refuses the key, the model or for money, and "" after each success.
	Report func(problem string)
}

// Proxy serves model calls until it is drained.
type Proxy struct {
	journal   *journal.Journal
	memory    *memory.Quota
	limiter   *ratelimit.Limiter
	transport llamacpp.Transport
	queued    queueClock
	lost      lostCalls
	overruns  overruns
	lines     budgetLines
	// clock says which day and which period it is.
	clock clock.PassiveClock

	// accepting ends when the proxy takes no more calls, and running when it breaks off those that it has sent.
	accepting, running         context.Context
	stopAccepting, stopRunning context.CancelFunc
	periodic                   sync.WaitGroup

	mu         sync.Mutex
	calls      map[callKey]*sharedCall
	unfinished sync.WaitGroup
}

var errDraining = errors.New("this manager is shutting down")

// New returns a Proxy that records in the journal.
func New(j *journal.Journal, quota *memory.Quota, clock clock.PassiveClock) *Proxy {
	p := &Proxy{
		journal:   j,
		clock:     clock,
		memory:    quota,
		limiter:   ratelimit.New(ratelimit.StoreFor(j)),
		transport: llamacpp.Transport{Transport: newTransport()},
		lost:      lostCalls{journal: j},
		calls:     map[callKey]*sharedCall{},
	}
	p.accepting, p.stopAccepting = context.WithCancel(context.Background())
	p.running, p.stopRunning = context.WithCancel(context.Background())
	return p
}

// Start begins the periodic writes to the journal. It must come before the first call, and only Drain ends them.
func (p *Proxy) Start() {
	p.periodic.Go(func() { p.every(journal.TryBeat, p.beat) })
	p.periodic.Go(func() { p.every(journal.TryBeat, p.lost.count) })
	p.periodic.Go(func() { p.every(queueReport, p.reportQueued) })
}

// Drain turns away new and queued calls with 503, and returns once those already sent are recorded. When ctx
// ends it breaks them off, and their callers see a lost connection.
func (p *Proxy) Drain(ctx context.Context) {
	p.mu.Lock()
	p.stopAccepting()
	p.mu.Unlock()
	stop := context.AfterFunc(ctx, p.stopRunning)
	defer stop()
	p.unfinished.Wait()
	p.stopRunning()
	p.periodic.Wait()
	p.transport.CloseIdleConnections()
}

// Serve answers one request. It may panic with http.ErrAbortHandler, to make the caller ask again.
func (p *Proxy) Serve(w http.ResponseWriter, r *http.Request, c Call) {
	if listModels(w, r, c) {
		return
	}
	err := p.serve(w, r, c)
	if refusal, ok := errors.AsType[*failure](err); ok {
		refusal.reply(c.Model.Spec.API).write(w)
	} else if err != nil {
		WriteOwnError(w, err)
	}
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request, c Call) error {
	req, refusal := newRequest(r, c)
	if refusal != nil {
		return refusal
	}
	if err := req.readBody(w, r, p.memory); err != nil {
		return err
	}
	if req.endpoint.free {
		return p.passThrough(r.Context(), w, req)
	}
	for {
		// A call is dropped if its first caller leaves before it is sent. Whoever had joined it then starts another.
		answered, err := p.startOrJoin(r.Context(), w, req)
		if answered || err != nil {
			return err
		}
	}
}

// startOrJoin takes over the request's body, unless it returns neither an answer nor an error.
func (p *Proxy) startOrJoin(ctx context.Context, w http.ResponseWriter, req *request) (answered bool, err error) {
	call, first, err := p.join(req.Call)
	if err != nil {
		req.body.Close()
		return false, err
	}
	defer p.leave(call)
	if first {
		if err := p.start(ctx, call, req); err != nil {
			return false, err
		}
		call.copyReply(ctx, w)
		return true, nil
	}
	if call.awaitStart(ctx) == dropped {
		return false, nil
	}
	req.body.Close()
	call.copyReply(ctx, w)
	replays.WithLabelValues(req.Model.Namespace, req.Model.Name).Inc()
	return true, nil
}

// start replays the call from the journal, or sends it off once it may go. ctx bounds only the waiting.
func (p *Proxy) start(ctx context.Context, call *sharedCall, req *request) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(p.accepting, cancel)
	defer stop()

	err := p.replayOrSend(ctx, call, req)
	if err == nil {
		return nil
	}
	req.body.Close()
	dropping, cancelDropping := context.WithTimeout(context.WithoutCancel(ctx), lastWrite)
	defer cancelDropping()
	// If this fails too, the try lapses for want of beats.
	_ = p.journal.DropTry(dropping, call.try)
	p.finish(call, progress{state: dropped})
	if p.accepting.Err() != nil {
		return errDraining
	}
	return err
}

func (p *Proxy) replayOrSend(ctx context.Context, call *sharedCall, req *request) error {
	if err := p.lost.countPredecessors(ctx); err != nil {
		return err
	}
	recordedSize, err := p.journal.BeginTry(ctx, call.try)
	if err != nil {
		return err
	}
	if recordedSize > 0 {
		req.body.Close()
		return p.replay(ctx, call, req, recordedSize)
	}
	x, permit, err := p.awaitSending(ctx, call, req)
	if err != nil {
		return err
	}
	call.update(progress{state: sent})
	leave := p.memory.Occupy(req.Ref.Scope)
	go func() {
		defer leave()
		p.sendAndRecord(call, x, permit)
	}()
	return nil
}

// beat tells other managers that this one's calls are alive.
func (p *Proxy) beat(ctx context.Context) error {
	p.mu.Lock()
	ids := make([]string, 0, len(p.calls))
	for _, call := range p.calls {
		ids = append(ids, call.try.ID)
	}
	p.mu.Unlock()
	return p.journal.BeatTries(ctx, ids)
}

// every runs work on a period for as long as the proxy is running.
func (p *Proxy) every(period time.Duration, work func(context.Context) error) {
	ticks := time.Tick(period)
	for {
		select {
		case <-p.running.Done():
			return
		case <-ticks:
		}
		ctx, cancel := context.WithTimeout(p.running, 2*period)
		err := work(ctx)
		if err != nil && p.running.Err() == nil {
			log.Error(err, "Writing to the journal")
		}
		cancel()
	}
}

// WriteOwnError answers as the gateway, where everything else answers as the provider.
func WriteOwnError(w http.ResponseWriter, err error) (status int) {
	refused, isRefused := errors.AsType[*protocol.RefusedError](err)
	switch {
	case isRefused:
		status = refused.Status
	case errors.Is(err, journal.ErrLeaseLost):
		status = http.StatusGone
	case errors.Is(err, memory.ErrBusy):
		status = http.StatusTooManyRequests
	default:
		status = http.StatusServiceUnavailable
	}
	w.Header().Set(protocol.HeaderError, "true")
	http.Error(w, err.Error(), status)
	return status
}
