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

// passThrough serves an endpoint that costs nothing.
func (p *Proxy) passThrough(ctx context.Context, w http.ResponseWriter, req *request) error {
	defer req.body.Close()
	body := p.memory.NewBuffer(req.Ref.Scope)
	defer body.Close()
	x, err := p.newExchange(ctx, req, body)
	if err != nil {
		return err
	}
	x.run(ctx, p.transport)
	x.reply.writeHeader(w)
	if err := body.CopyTo(w, 0, x.reply.buffered); err != nil {
		panic(http.ErrAbortHandler)
	}
	_, _ = w.Write(x.reply.tail)
	return nil
}

// prepareToSend takes the last steps that can keep a call from being sent.
func (p *Proxy) prepareToSend(ctx context.Context, call *sharedCall, req *request) (*exchange, error) {
	x, err := p.newExchange(ctx, req, call.body)
	if err != nil {
		return nil, err
	}
	if err := p.noteSent(call, req); err != nil {
		// The body stays, since the call may get another turn.
		x.upload.done()
		return nil, err
	}
	return x, nil
}

// sendAndRecord makes the call and records it, whether or not a caller is still listening.
func (p *Proxy) sendAndRecord(call *sharedCall, x *exchange, permit permit) {
	inputKnown := false
	x.publish = func() {
		call.update(progress{sent, x.reply})
		input := x.limitedInput(x.meter.usage)
		if input > 0 && !inputKnown {
			permit.Input(input)
			inputKnown = true
		}
	}
	start := time.Now()
	x.run(p.running, p.transport)
	took := time.Since(start)
	brokenOff := x.broken != nil && p.running.Err() != nil

	o := x.outcome(took)
	o.summary.Name = call.try.Name
	o.usage.Queued = permit.queued
	x.observe(o, took)
	verdict := x.verdict()
	if verdict.pause > 0 {
		permit.Pause(verdict.pause)
	}
	permit.Release(x.limitedInput(o.usage), o.usage.Output)

	p.overruns.learn(x.request, o)
	recorded, err := p.record(call, o)
	if err != nil {
		p.lost.abandon(call.try.ID)
	}
	if o.complete || verdict.problem != "" {
		x.Report(verdict.problem)
	}
	anotherCameFirst := o.complete && !recorded
	if brokenOff || err != nil || anotherCameFirst {
		p.finish(call, progress{state: unrecorded})
		return
	}
	x.reply.incomplete = !o.complete
	p.finish(call, progress{ended, x.reply})
}

// limitedInput is the input that counts towards the provider's limit. Anthropic leaves out cache reads.
func (x *exchange) limitedInput(u journal.Usage) int64 {
	if x.Model.Spec.API == v1alpha1.Anthropic {
		return u.Input + u.CacheWrite
	}
	return u.Input + u.CacheWrite + u.CacheRead
}

// outcome says what the call used and what came of it.
func (x *exchange) outcome(took time.Duration) outcome {
	m := &x.meter
	var usage journal.Usage
	var estimated bool
	if x.status == http.StatusOK {
		usage, estimated = m.billed(x.estimatedInput)
	}
	if x.status != 0 {
		usage.Calls = 1
	}
	usage.Cost = cost(usage, x.Model.Spec.Pricing) + searchCost(m.searches, x.Model.Spec.Pricing)
	summary := protocol.CallSummary{
		Model:            x.Model.Name,
		Status:           x.status,
		Stop:             m.stop,
		Text:             strings.ToValidUTF8(string(m.text), ""),
		Tools:            m.tools,
		InputTokens:      usage.Input,
		OutputTokens:     usage.Output,
		CacheReadTokens:  usage.CacheRead,
		CacheWriteTokens: usage.CacheWrite,
		Cost:             usage.Cost,
		Estimated:        estimated,
		Seconds:          took.Round(time.Millisecond).Seconds(),
	}
	if x.broken != nil {
		summary.Error = x.broken.message
	} else if !m.complete() {
		summary.Error = protocol.Cut(x.errorBody(), maxSummaryField)
	}
	complete := x.broken == nil && m.complete()
	return outcome{usage: usage, summary: summary, complete: complete, contentType: x.header.Get("Content-Type")}
}

// errorBody is the provider's error, from the stream or from the whole body.
func (x *exchange) errorBody() string {
	if x.meter.failure != "" {
		return x.scrub(x.meter.failure)
	}
	return string(x.reply.tail)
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
	return of(u.Input, prices.Input) +
		of(u.Output, prices.Output) +
		of(u.CacheRead, cmp.Or(prices.CacheRead, prices.Input)) +
		of(u.CacheWrite, cmp.Or(prices.CacheWrite, prices.Input))
}

func searchCost(searches int64, prices *v1alpha1.Pricing) float64 {
	if prices == nil {
		return 0
	}
	ofThousand, _ := prices.WebSearch.Amount()
	return float64(searches) * ofThousand / 1000
}
