package journal

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"belay.dev/belay/api/v1alpha1"
)

const topicModel = "model/"

// Amount is what a budget counts.
type Amount struct {
	Tokens int64
	Cost   float64
}

// Plus returns the sum of two amounts.
func (a Amount) Plus(b Amount) Amount { return Amount{a.Tokens + b.Tokens, a.Cost + b.Cost} }

// Budget is a limit with the calls that it counts: those of a scope, or else those to an AgentModel since a day.
type Budget struct {
	Limit v1alpha1.Budget
	Scope string

	Namespace, Model string
	Since            Day
}

// BudgetOf returns the present period's budget of an AgentModel that has one.
func BudgetOf(model *v1alpha1.AgentModel, now time.Time) Budget {
	start, _ := model.Spec.Budget.Period.Around(now)
	return Budget{Limit: model.Spec.Budget.Limit(), Namespace: model.Namespace, Model: model.Name, Since: DayOf(start)}
}

// Key names the calls that the budget counts, whatever its limit and its period.
func (b Budget) Key() string {
	if b.Scope != "" {
		return topicUsage + b.Scope
	}
	return modelTopic(b.Namespace, b.Model)
}

func modelTopic(namespace, model string) string { return topicModel + namespace + "/" + model }

// Balance is how a budget stands.
type Balance struct {
	Limit v1alpha1.Budget
	// Spent is what has been counted, and Reserved what the calls under way may yet add.
	Spent, Reserved Amount
}

// IsSpent reports whether no further call may start until the limit is raised or the period turns.
func (b Balance) IsSpent() bool { return b.isReachedBy(b.Spent) }

// HasRoom reports whether a call may start. Its own size does not matter: usage may end one call above the limit, and
// so a call that is larger than the whole budget cannot wait for ever.
func (b Balance) HasRoom() bool { return !b.isReachedBy(b.Spent.Plus(b.Reserved)) }

func (b Balance) isReachedBy(a Amount) bool {
	return b.Limit.TokensSpent(a.Tokens) || b.Limit.CostSpent(a.Cost)
}

// Balances are read in one statement, so that a call which ends meanwhile counts either as reserved or as spent.
// These are its tables, each of one row. They take the number of the budget, and those of its parameters.
const (
	sumReserved = `SELECT CAST(coalesce(sum(reserved_tokens), 0) AS BIGINT), coalesce(sum(reserved_cost), 0)
		FROM sent_calls WHERE lost = 0 AND `
	scopeBalance = `(SELECT CAST(coalesce(sum(input + output + cache_read + cache_write), 0) AS BIGINT),
		coalesce(sum(cost), 0) FROM ledger WHERE scope = $%[2]d) AS spent%[1]d,
		(` + sumReserved + `scope = $%[2]d) AS reserved%[1]d`
	modelBalance = `(SELECT CAST(coalesce(sum(tokens), 0) AS BIGINT), coalesce(sum(cost), 0)
		FROM model_days WHERE namespace = $%[2]d AND model = $%[3]d AND day >= $%[4]d) AS spent%[1]d,
		(` + sumReserved + `namespace = $%[2]d AND model = $%[3]d) AS reserved%[1]d`
)

// Balance returns how a budget stands.
func (j *Journal) Balance(ctx context.Context, of Budget) (Balance, error) {
	t := j.read(ctx)
	balances := t.balances([]Budget{of})
	return balances[0], t.err
}

// AnySpent reports whether one of the budgets is spent.
func (j *Journal) AnySpent(ctx context.Context, budgets []Budget) (bool, error) {
	t := j.read(ctx)
	balances := t.balances(budgets)
	return slices.ContainsFunc(balances, Balance.IsSpent), t.err
}

func (t *tx) balances(budgets []Budget) []Balance {
	if len(budgets) == 0 {
		return nil
	}
	balances := make([]Balance, len(budgets))
	var tables []string
	var args, into []any
	for i, of := range budgets {
		next := len(args) + 1
		if of.Scope != "" {
			tables = append(tables, fmt.Sprintf(scopeBalance, i, next))
			args = append(args, of.Scope)
		} else {
			tables = append(tables, fmt.Sprintf(modelBalance, i, next, next+1, next+2))
			args = append(args, of.Namespace, of.Model, int64(of.Since))
		}
		b := &balances[i]
		b.Limit = of.Limit
		into = append(into, &b.Spent.Tokens, &b.Spent.Cost, &b.Reserved.Tokens, &b.Reserved.Cost)
	}
	t.each(func(rows *sql.Rows) error { return rows.Scan(into...) }, `SELECT * FROM `+strings.Join(tables, ", "), args...)
	return balances
}

// AwaitBalance returns how a budget stands as soon as it has room or is spent, or else after the time limit.
func (j *Journal) AwaitBalance(ctx context.Context, of Budget, limit time.Duration) (balance Balance, err error) {
	err = j.await(ctx, of.Key(), limit, func() (bool, error) {
		balance, err = j.Balance(ctx, of)
		return balance.HasRoom() || balance.IsSpent(), err
	})
	return balance, err
}

// NoRoomError refuses a call because a budget is spent, or because other calls have reserved what is left of it.
type NoRoomError struct{ Budget Budget }

func (*NoRoomError) Error() string { return "a budget has no room for another call" }

// fullBudget returns the first budget that has no room. On PostgreSQL it keeps other transactions from asking about
// these budgets until this one has ended. SQLite has only one writer anyway.
func (t *tx) fullBudget(budgets []Budget, shared bool) (full *NoRoomError) {
	if shared && len(budgets) > 0 {
		var keys []string
		for _, budget := range budgets {
			keys = append(keys, budget.Key())
		}
		// The locks need a statement of their own, since one sees nothing that was committed after it began.
		t.exec(`SELECT pg_advisory_xact_lock(hashtextextended(key, 0)) FROM unnest($1::text[]) AS key`, keys)
	}
	for i, balance := range t.balances(budgets) {
		if !balance.HasRoom() {
			return &NoRoomError{budgets[i]}
		}
	}
	return nil
}
