package gateway

import (
	"context"
	"net/http"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/modelcall/agentmodel"
	"belay.dev/belay/internal/manager/modelcall/modelproxy"
	"belay.dev/belay/internal/protocol"
)

// callModel passes a call to the agent's own model, or to one of that model's fallbacks.
func (g *Gateway) callModel(w http.ResponseWriter, r *http.Request) error {
	lease, err := g.lease(r)
	if err != nil {
		return err
	}
	chain, err := g.models.Chain(r.Context(), lease.Assignment.Root.Namespace, lease.Assignment.Model)
	i := slices.IndexFunc(chain, func(m agentmodel.Model) bool { return m.Name == r.PathValue("model") })
	switch {
	case i < 0 && err != nil:
		// The runner waits, and the task's status says for what.
		return err
	case i < 0:
		return refuse(http.StatusForbidden,
			"AgentModel %.80q is not this agent's, nor a fallback of it", r.PathValue("model"))
	}
	leave, err := g.memory.Admit(lease.Scope)
	if err != nil {
		return err
	}
	defer leave()
	model := chain[i]
	// A call is reported when it ends, and its caller may have left by then.
	lasting := context.WithoutCancel(r.Context())
	g.proxy.Serve(w, r, modelproxy.Call{
		Ref:     lease.Ref,
		Key:     r.Header.Get(protocol.HeaderCall),
		Path:    r.PathValue("path"),
		Model:   model.AgentModel,
		APIKey:  model.Key,
		Headers: model.Headers,
		Admit:   func(ctx context.Context) error { return g.awaitBudget(ctx, lease, model.Name) },
		Budgets: func(ctx context.Context, now time.Time) ([]journal.Budget, error) {
			return g.budgets(ctx, lease, model.Name, now)
		},
		Report: func(problem string) { g.reportRefusal(lasting, model, problem) },
	})
	return nil
}

func (g *Gateway) reportRefusal(ctx context.Context, model agentmodel.Model, problem string) {
	name := client.ObjectKeyFromObject(model).String()
	if err := g.journal.SetRefusal(ctx, name, model.Version(), problem); err != nil {
		log.Error(err, "Noting a provider's refusal")
	}
}
