package modelproxy

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
)

const (
	// lastWrite is how long a write may take once nobody waits for it.
	lastWrite = 2 * time.Second
	// keepReply is how long a paid reply is held in memory for a journal that cannot take it.
	keepReply = time.Hour
)

// fly makes the call and records it, whether or not a caller is still listening.
func (p *Proxy) fly(f *flight, req *request, pass pass) {
	x := &exchange{request: req}
	told := false
	x.publish = func(piece reply) {
		f.add(piece, notYet)
		if input := x.limited(x.meter.usage); input > 0 && !told {
			pass.Input(input)
			told = true
		}
	}
	start := time.Now()
	x.run(p.alive, p.transport)
	givenUp := x.broken != nil && p.alive.Err() != nil

	usage, summary := x.account(time.Since(start))
	summary.Name, usage.Queued = f.claim.Name, pass.queued
	verdict := x.verdict()
	if verdict.pause > 0 {
		pass.Pause(verdict.pause)
	}
	pass.Release(x.limited(usage), usage.Output)
	var stored []byte
	if x.meter.complete() {
		published, _, _ := f.now()
		stored = encodeReply(x.header.Get("Content-Type"), published.body, x.rest.body)
	}
	recorded, err := p.record(f.claim, stored, usage, summary)
	if stored != nil || verdict.problem != "" {
		req.Report(verdict.problem)
	}
	if givenUp || err != nil || stored != nil && !recorded {
		p.land(f, reply{}, lost)
		return
	}
	p.land(f, x.rest, ended)
}

// limited is the input that counts towards the provider's limit. Anthropic leaves out cache reads.
func (x *exchange) limited(u journal.Usage) int64 {
	if x.Model.Spec.API == v1alpha1.Anthropic {
		return u.Input + u.CacheWrite
	}
	return u.Input + u.CacheWrite + u.CacheRead
}

// record keeps trying through an outage of the journal, since the call has been paid for.
func (p *Proxy) record(claim journal.Claim, stored []byte, usage journal.Usage, summary protocol.CallSummary) (bool, error) {
	ctx, cancel := context.WithTimeout(context.Background(), keepReply)
	defer cancel()
	defer context.AfterFunc(p.alive, func() { time.AfterFunc(lastWrite, cancel) })()
	for try := 0; ; try++ {
		recorded, err := p.journal.FinishCall(ctx, claim, stored, usage, summary)
		if err == nil {
			return recorded, nil
		}
		if try%100 == 0 {
			log.Error(err, "Recording a model call; its reply is held back until that works", "task", claim.Task, "run", claim.Run)
		}
		select {
		case <-ctx.Done():
			return false, err
		case <-time.After(time.Second / 4):
		}
	}
}

// account says what the call used and what came of it, and adds that to the metrics.
func (x *exchange) account(took time.Duration) (journal.Usage, protocol.CallSummary) {
	m := &x.meter
	summary := protocol.CallSummary{
		Model: x.Model.Name, Status: x.status, Stop: protocol.Cut(m.stop, maxSummaryField), Seconds: took.Round(time.Millisecond).Seconds(),
		Text: strings.ToValidUTF8(string(m.text), ""), Tools: m.tools,
	}
	var u journal.Usage
	if x.status == http.StatusOK {
		u, summary.Estimated = m.billed(x.estimatedInput)
	}
	if x.status != 0 {
		u.Calls = 1
	}
	u.Cost = cost(u, x.Model.Spec.Pricing)
	summary.InputTokens, summary.OutputTokens, summary.Cost = u.Input, u.Output, u.Cost
	summary.CacheReadTokens, summary.CacheWriteTokens = u.CacheRead, u.CacheWrite

	result := "complete"
	if x.broken != nil {
		result, summary.Error = "broken", x.broken.message
	} else if !m.complete() {
		result, summary.Error = "error", protocol.Cut(x.errorBody(), maxSummaryField)
	}
	namespace, name := x.Model.Namespace, x.Model.Name
	callSeconds.WithLabelValues(namespace, name, result).Observe(took.Seconds())
	costSpent.WithLabelValues(namespace, name).Add(u.Cost)
	for kind, n := range map[string]int64{"input": u.Input, "output": u.Output, "cache_read": u.CacheRead, "cache_write": u.CacheWrite} {
		tokensUsed.WithLabelValues(namespace, name, kind).Add(float64(n))
	}
	return u, summary
}

// errorBody is the provider's error, from the stream or from the whole body.
func (x *exchange) errorBody() string {
	if x.meter.failure != "" {
		return x.scrub(x.meter.failure)
	}
	return string(x.rest.body)
}

func cost(u journal.Usage, prices *v1alpha1.Pricing) float64 {
	if prices == nil {
		return 0
	}
	of := func(tokens int64, price v1alpha1.Text) float64 {
		// An AgentModel with a price that is no amount is not Ready, and gets no calls.
		amount, _ := price.Amount()
		return float64(tokens) * amount / 1e6
	}
	return of(u.Input, prices.Input) + of(u.Output, prices.Output) +
		of(u.CacheRead, cmp.Or(prices.CacheRead, prices.Input)) + of(u.CacheWrite, cmp.Or(prices.CacheWrite, prices.Input))
}
