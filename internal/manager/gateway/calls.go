package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/modelcall/agentmodel"
	"belay.dev/belay/internal/manager/modelcall/modelproxy"
	"belay.dev/belay/internal/plan"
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
		Admit:   func(ctx context.Context) error { return g.awaitBudget(ctx, lease, model) },
		Report:  func(problem string) { g.reportRefusal(lasting, model, problem) },
	})
	return nil
}

func (g *Gateway) reportRefusal(ctx context.Context, model agentmodel.Model, problem string) {
	name := client.ObjectKeyFromObject(model).String()
	if err := g.journal.SetRefusal(ctx, name, model.Version(), problem); err != nil {
		log.Error(err, "Noting a provider's refusal")
	}
}

// awaitBudget returns once the budget allows another call. Until then the controller holds the request,
// and takes the lease away.
func (g *Gateway) awaitBudget(ctx context.Context, lease journal.Lease, model agentmodel.Model) error {
	for {
		budget, err := g.budget(ctx, lease.Assignment.Root)
		err = errors.Join(err, model.Unpriced(budget), g.journal.Holds(ctx, lease))
		if err != nil || budget == (v1alpha1.Budget{}) {
			return err
		}
		tokens, cost, err := g.journal.Spent(ctx, lease.Scope)
		if err != nil || plan.Overspent(budget, tokens, cost) == "" {
			return err
		}
		request := protocol.Request{Key: "budget/" + rand.Text(), Budget: true}
		if err := g.journal.Ask(ctx, lease, request); err != nil {
			return err
		}
		if _, err := g.journal.AwaitReply(ctx, lease, request.Key); err != nil {
			return err
		}
	}
}

func (g *Gateway) budget(ctx context.Context, root journal.Object) (v1alpha1.Budget, error) {
	key := client.ObjectKey{Namespace: root.Namespace, Name: root.Name}
	if root.Kind == v1alpha1.KindWorkflow {
		var workflow v1alpha1.AgentWorkflow
		err := g.client.Get(ctx, key, &workflow, client.UnsafeDisableDeepCopy)
		return workflow.Spec.Budget, err
	}
	var task v1alpha1.AgentTask
	err := g.client.Get(ctx, key, &task, client.UnsafeDisableDeepCopy)
	return task.Spec.Budget, err
}
