package journal

import (
	"context"
	"database/sql"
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

// A balance is read in one statement, so that a call which ends meanwhile counts either as reserved or as spent.
const (
	sumReserved = `SELECT CAST(coalesce(sum(reserved_tokens), 0) AS BIGINT), coalesce(sum(reserved_cost), 0)
		FROM sent_calls WHERE lost = 0 AND `
	scopeBalance = `SELECT * FROM (SELECT CAST(coalesce(sum(input + output + cache_read + cache_write), 0) AS BIGINT),
		coalesce(sum(cost), 0) FROM ledger WHERE scope = $1) AS spent, (` + sumReserved + `scope = $1) AS reserved`
	modelBalance = `SELECT * FROM (SELECT CAST(coalesce(sum(tokens), 0) AS BIGINT), coalesce(sum(cost), 0)
		FROM model_days WHERE namespace = $1 AND model = $2 AND day >= $3) AS spent,
		(` + sumReserved + `namespace = $1 AND model = $2) AS reserved`
)

// Balance returns how a budget stands.
func (j *Journal) Balance(ctx context.Context, of Budget) (Balance, error) {
	t := j.read(ctx)
	balance := t.balance(of)
	return balance, t.err
}

func (t *tx) balance(of Budget) Balance {
	b := Balance{Limit: of.Limit}
	scan := func(rows *sql.Rows) error {
		return rows.Scan(&b.Spent.Tokens, &b.Spent.Cost, &b.Reserved.Tokens, &b.Reserved.Cost)
	}
	if of.Scope != "" {
		t.each(scan, scopeBalance, of.Scope)
	} else {
		t.each(scan, modelBalance, of.Namespace, of.Model, int64(of.Since))
	}
	return b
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
	for _, budget := range budgets {
		if shared {
			t.exec(`SELECT pg_advisory_xact_lock(hashtextextended($1, 0))`, budget.Key())
		}
		if !t.balance(budget).HasRoom() {
			return &NoRoomError{budget}
		}
	}
	return nil
}
