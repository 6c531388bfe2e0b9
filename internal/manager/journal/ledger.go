package journal

import (
	"slices"
	"time"

	"belay.dev/belay/api/v1alpha1"
)

// ledgerTables outlive the scopes that they tell of.
var ledgerTables = []string{"ledger", "ledger_scopes", "model_days"}

// Day counts the days from 1970-01-01, in UTC.
type Day int64

const secondsPerDay = 24 * 60 * 60

// DayOf returns the day that a time lies in.
func DayOf(at time.Time) Day { return Day(at.Unix() / secondsPerDay) }

// String returns the day as in 2027-01-31.
func (d Day) String() string { return time.Unix(int64(d)*secondsPerDay, 0).UTC().Format(time.DateOnly) }

// Account is where the ledger counts a call: under an AgentModel, on the day on which the call was sent.
type Account struct {
	Namespace, Model string
	Day              Day
}

// charge counts what a call has used, for its run and in the ledger.
func (t *tx) charge(ref Ref, to Account, u Usage) {
	t.addUsage(ref, u)
	t.addToLedger(ref.Scope, to, u)
	t.notify(modelTopic(to.Namespace, to.Model))
}

// addToEntry ends an insertion into the ledger, so that it adds to a row that is there already.
const addToEntry = ` ON CONFLICT (scope, day, model) DO UPDATE SET calls = ledger.calls + excluded.calls,
	input = ledger.input + excluded.input, output = ledger.output + excluded.output,
	cache_read = ledger.cache_read + excluded.cache_read, cache_write = ledger.cache_write + excluded.cache_write,
	cost = ledger.cost + excluded.cost`

const insertEntry = `INSERT INTO ledger
	(scope, day, model, namespace, calls, input, output, cache_read, cache_write, cost) `

func (t *tx) addToLedger(scope string, to Account, u Usage) {
	if u.Calls == 0 && u.Tokens() == 0 {
		return
	}
	t.exec(insertEntry+`VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`+addToEntry,
		scope, int64(to.Day), to.Model, to.Namespace, u.Calls, u.Input, u.Output, u.CacheRead, u.CacheWrite, u.Cost)
	t.exec(`INSERT INTO model_days (namespace, model, day, tokens, cost) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (namespace, model, day) DO UPDATE SET tokens = model_days.tokens + $4, cost = model_days.cost + $5`,
		to.Namespace, to.Model, int64(to.Day), u.Tokens(), u.Cost)
}

// Attribution is what a commit tells the ledger of its scope. What is empty stays as it is.
type Attribution struct {
	Template, StartedBy string
	// ApprovedBy are added to those who have approved before.
	ApprovedBy []string
}

// maxApprovers bounds the names that the ledger keeps for one scope.
const maxApprovers = 64

// addLedgerScope notes a scope, unless it is one that calls no model.
func (t *tx) addLedgerScope(s Scope) {
	if s.Kind != v1alpha1.KindJob {
		t.exec(`INSERT INTO ledger_scopes (scope, namespace, kind, name) VALUES ($1, $2, $3, $4)
			ON CONFLICT DO NOTHING`, s.ID, s.Namespace, s.Kind, s.Name)
	}
}

func (t *tx) attribute(scope string, a Attribution) {
	if a.Template != "" {
		t.exec(`UPDATE ledger_scopes SET template = $2 WHERE scope = $1 AND template = ''`, scope, a.Template)
	}
	if a.StartedBy != "" {
		t.exec(`UPDATE ledger_scopes SET started_by = $2 WHERE scope = $1 AND started_by = ''`, scope, a.StartedBy)
	}
	if len(a.ApprovedBy) == 0 {
		return
	}
	for _, names := range decoded[[]string](t, `SELECT approved_by FROM ledger_scopes WHERE scope = $1`, scope) {
		for _, name := range a.ApprovedBy {
			if !slices.Contains(names, name) && len(names) < maxApprovers {
				names = append(names, name)
			}
		}
		t.exec(`UPDATE ledger_scopes SET approved_by = $2 WHERE scope = $1`, scope, string(encode(t, names)))
	}
}
