package modelproxy

import (
	"sync"

	"belay.dev/belay/internal/manager/journal"
)

// hiddenInput is for the tokens that a provider adds to a request, such as its instructions for the use of tools.
const hiddenInput = 2048

// mostUse returns the most that the request itself shows that the call can use.
func (r *request) mostUse() journal.Amount {
	// Code and Chinese take about three bytes a token, where the estimate assumes four.
	input := r.estimatedInput*3/2 + hiddenInput
	// The prompt cache may have lost the conversation, and writing it again can cost more than plain input.
	prices := r.Model.Spec.Pricing
	plain := cost(journal.Usage{Input: input, Output: r.outputCap}, prices)
	written := cost(journal.Usage{CacheWrite: input, Output: r.outputCap}, prices)
	return journal.Amount{Tokens: input + r.outputCap, Cost: max(plain, written)}
}

// overruns remembers, for each AgentModel, how much more its recent calls have used than their requests showed. A
// request does not show the pages that a provider's own search reads, or a conversation that the provider keeps.
type overruns struct {
	mu      sync.Mutex
	byModel map[modelName]journal.Amount
}

type modelName struct{ namespace, name string }

func (r *request) modelName() modelName { return modelName{r.Model.Namespace, r.Model.Name} }

// reservation returns what a call holds of its budgets while it is under way.
func (o *overruns) reservation(req *request) journal.Amount {
	o.mu.Lock()
	overrun := o.byModel[req.modelName()]
	o.mu.Unlock()
	return req.mostUse().Plus(overrun)
}

// learn takes in a call that has ended. An overrun fades with each whole call that does not repeat it.
func (o *overruns) learn(req *request, ended outcome) {
	const fading, negligibleCost = 0.95, 1e-9
	if !ended.complete {
		return
	}
	foreseen, model := req.mostUse(), req.modelName()
	o.mu.Lock()
	defer o.mu.Unlock()
	last := o.byModel[model]
	overrun := journal.Amount{
		Tokens: max(ended.usage.Tokens()-foreseen.Tokens, int64(float64(last.Tokens)*fading)),
		Cost:   max(ended.usage.Cost-foreseen.Cost, last.Cost*fading),
	}
	if overrun.Tokens == 0 && overrun.Cost < negligibleCost {
		delete(o.byModel, model)
		return
	}
	if o.byModel == nil {
		o.byModel = map[modelName]journal.Amount{}
	}
	o.byModel[model] = overrun
}
