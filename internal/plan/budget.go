package plan

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// Overspent says what of a workflow's or a lone task's budget is spent, or returns "".
func Overspent(budget v1alpha1.Budget, tokens int64, cost float64) string {
	switch {
	case budget.TokensSpent(tokens):
		return fmt.Sprintf("the budget of %d tokens is spent; raise spec.budget.tokens to go on", budget.Tokens)
	case budget.CostSpent(cost):
		return fmt.Sprintf("the cost budget of %s is spent; raise spec.budget.cost to go on", budget.Cost)
	}
	return ""
}

// ModelOverspent says what of an AgentModel's budget is spent in the present period, or returns "".
func ModelOverspent(model *v1alpha1.AgentModel, tokens int64, cost float64, now time.Time) string {
	budget := model.Spec.Budget
	var limit string
	switch {
	case budget.Limit().TokensSpent(tokens):
		limit = fmt.Sprintf("budget of %d tokens", budget.Tokens)
	case budget.Limit().CostSpent(cost):
		limit = fmt.Sprintf("cost budget of %s", budget.Cost)
	default:
		return ""
	}
	period := strings.ToLower(string(cmp.Or(budget.Period, v1alpha1.PeriodMonth)))
	_, end := budget.Period.Around(now)
	return fmt.Sprintf("AgentModel %q has spent its %s for the %s; work goes on at %s, or when that budget is raised",
		model.Name, limit, period, end.Format("2006-01-02 15:04 MST"))
}

// lacksBudget reports whether a budget that counts calls to an AgentModel is spent.
func (p *pass) lacksBudget(model string) bool {
	return p.world.Overspent != "" || p.world.SpentModels[model] != ""
}

// budgetWait returns the wait of a round that lacks budget. The scope's own comes first, as it needs a person.
func (p *pass) budgetWait(model string) wait {
	if p.world.Overspent != "" {
		return wait{kind: forBudget}
	}
	return wait{kind: forBudget, name: model}
}

// serveBudget holds the request of a call that has found a budget spent, for as long as it is.
func (p *pass) serveBudget(round *Round, request Request) {
	if p.lacksBudget(request.Model) {
		p.hold(round, request, p.budgetWait(request.Model))
	} else {
		p.reply(round, request, protocol.Reply{})
	}
}

func (p *pass) explainBudget(why wait) Problem {
	return Problem{v1alpha1.ReasonBudgetExceeded, cmp.Or(p.world.Overspent, p.world.SpentModels[why.name])}
}

// SpentModel returns the name of the AgentModel whose budget the round waits for, or "".
func (r *Round) SpentModel() string {
	if r.wait.kind != forBudget {
		return ""
	}
	return r.wait.name
}
