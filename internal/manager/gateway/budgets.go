package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
)

// askAgainAfter spaces out the requests of a gateway whose cache or clock is behind the controller's.
const askAgainAfter = time.Second / 4

// awaitBudget returns once no budget that counts a call to the model is spent. Until then the controller holds the
// request, and takes the lease away.
func (g *Gateway) awaitBudget(ctx context.Context, lease journal.Lease, model string) error {
	for {
		spent, err := g.isSpent(ctx, lease, model)
		err = errors.Join(err, g.journal.Holds(ctx, lease))
		if err != nil || !spent {
			return err
		}
		request := protocol.Request{Key: "budget/" + rand.Text(), Budget: true, Model: model}
		if err := g.journal.Ask(ctx, lease, request); err != nil {
			return err
		}
		if _, err := g.journal.AwaitReply(ctx, lease, request.Key); err != nil {
			return err
		}
		select {
		case <-time.After(askAgainAfter):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (g *Gateway) isSpent(ctx context.Context, lease journal.Lease, model string) (bool, error) {
	budgets, err := g.budgets(ctx, lease, model, g.clock.Now())
	if err != nil {
		return false, err
	}
	return g.journal.AnySpent(ctx, budgets)
}

// budgets returns those that count a call to the model. It reads them anew, since a call may wait for long.
func (g *Gateway) budgets(
	ctx context.Context, lease journal.Lease, modelName string, now time.Time,
) (budgets []journal.Budget, err error) {
	root := lease.Assignment.Root
	own, err := g.ownBudget(ctx, root)
	if err != nil {
		return nil, err
	}
	model, err := g.models.Get(ctx, root.Namespace, modelName)
	if err != nil {
		return nil, err
	}
	if own != (v1alpha1.Budget{}) {
		budgets = append(budgets, journal.Budget{Limit: own, Scope: lease.Scope})
	}
	if model.Spec.Budget != nil {
		budgets = append(budgets, journal.BudgetOf(model.AgentModel, now))
	}
	return budgets, model.Unpriced(own)
}

func (g *Gateway) ownBudget(ctx context.Context, root journal.Object) (v1alpha1.Budget, error) {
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
