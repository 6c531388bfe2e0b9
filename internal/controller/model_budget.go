package controller

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
)

// rereadSpent is how often a scope looks again at an AgentModel's spent budget. Nothing else tells it when a call that
// was taken for lost turns out to have used less.
const rereadSpent = time.Minute

// observeModelBudgets finds which of the agents' models, and of the fallbacks that calls wait for, have spent their
// budgets.
func observeModelBudgets(ctx context.Context, p *pass, state *plan.State, world *plan.World) error {
	names := map[string]bool{}
	if spec := cmp.Or(world.Spec, state.Spec); spec != nil {
		for _, agent := range spec.Agents {
			names[agent.ModelName()] = true
		}
	}
	for _, request := range world.Inbox {
		if request.Budget {
			names[request.Model] = true
		}
	}

	world.SpentModels = map[string]string{}
	for name := range names {
		var model v1alpha1.AgentModel
		err := p.Client.Get(ctx, p.key(name), &model, client.UnsafeDisableDeepCopy)
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		// A model that is missing or invalid is reported with its pool.
		if !hasBudget(&model) {
			continue
		}
		_, overspent, err := p.spending(ctx, &model, p.now)
		if err != nil {
			return journalError{err}
		}
		if overspent == "" {
			continue
		}
		world.SpentModels[name] = overspent
		if !state.Scope.Phase.Ended() {
			_, end := model.Spec.Budget.Period.Around(p.now)
			p.wakeAt(end)
			p.wakeIn(rereadSpent)
		}
	}
	return nil
}

func hasBudget(model *v1alpha1.AgentModel) bool {
	return model.Spec.Budget != nil && model.Spec.CheckAmounts() == nil
}

// spending returns what a model has spent in its budget's present period, and says which limit that has reached.
func (d Deps) spending(
	ctx context.Context, model *v1alpha1.AgentModel, now time.Time,
) (spent journal.Amount, overspent string, err error) {
	balance, err := d.Journal.Balance(ctx, journal.BudgetOf(model, now))
	return balance.Spent, plan.ModelOverspent(model, balance.Spent.Tokens, balance.Spent.Cost, now), err
}

// showSpending sets a model's status.spent, and says what of its budget is spent.
func (r modelReconciler) showSpending(ctx context.Context, model *v1alpha1.AgentModel) (string, error) {
	model.Status.Spent = nil
	if !hasBudget(model) {
		return "", nil
	}
	now := r.Clock.Now()
	spent, overspent, err := r.spending(ctx, model, now)
	start, end := model.Spec.Budget.Period.Around(now)
	model.Status.Spent = &v1alpha1.Spending{
		Since: metav1.NewTime(start), Until: metav1.NewTime(end), Tokens: spent.Tokens, Cost: apiCost(spent.Cost),
	}
	return overspent, err
}

var budgetUsed = prometheus.NewDesc("belay_model_budget_used_ratio",
	"Share of an AgentModel's budget that the present period has spent.", []string{"namespace", "model", "limit"}, nil)

// budgetCollector reads the AgentModels in the leader's cache when it is scraped.
type budgetCollector struct{}

func init() { metrics.Registry.MustRegister(budgetCollector{}) }

func (budgetCollector) Describe(out chan<- *prometheus.Desc) { out <- budgetUsed }

func (budgetCollector) Collect(out chan<- prometheus.Metric) {
	leader := phases.leader.Load()
	if leader == nil {
		return
	}
	var list v1alpha1.AgentModelList
	if err := leader.Client.List(context.Background(), &list, client.UnsafeDisableDeepCopy); err != nil {
		out <- prometheus.NewInvalidMetric(budgetUsed, err)
		return
	}
	for _, model := range pointers(list.Items) {
		budget, spent := model.Spec.Budget, model.Status.Spent
		if budget == nil || spent == nil {
			continue
		}
		report := func(name string, used, limit float64) {
			if limit > 0 {
				out <- prometheus.MustNewConstMetric(budgetUsed, prometheus.GaugeValue, used/limit,
					model.Namespace, model.Name, name)
			}
		}
		// An amount that cannot be read is zero.
		cost, _ := v1alpha1.Text(spent.Cost).Amount()
		costLimit, _ := budget.Cost.Amount()
		report("cost", cost, costLimit)
		report("tokens", float64(spent.Tokens), float64(budget.Tokens))
	}
}
