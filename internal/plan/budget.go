package plan

import (
	"fmt"

	"belay.dev/belay/api/v1alpha1"
)

// Overspent says what of the budget is spent, or returns "".
func Overspent(budget v1alpha1.Budget, tokens int64, cost float64) string {
	if budget.Tokens > 0 && tokens >= budget.Tokens {
		return fmt.Sprintf("the budget of %d tokens is spent; raise spec.budget.tokens to go on", budget.Tokens)
	}
	// A limit that cannot be read is zero, and so stops calls too.
	limit, _ := budget.Cost.Amount()
	if budget.Cost != "" && cost >= limit {
		return fmt.Sprintf("the cost budget of %s is spent; raise spec.budget.cost to go on", budget.Cost)
	}
	return ""
}
