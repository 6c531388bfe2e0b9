package journal

import (
	"context"
	"database/sql"
	"fmt"

	"belay.dev/belay/internal/protocol"
)

// maxLostCalls bounds what a manager that keeps dying pays for one call, in a workflow that has no budget.
const maxLostCalls = 10

// ErrLostTooOften refuses to send a call once more.
var ErrLostTooOften = fmt.Errorf("this call has been sent %d times, and each time the manager stopped before it had "+
	"recorded the reply; find out why the manager stops, and then retry", maxLostCalls)

// SentCall is what the journal keeps of a call while it is under way.
type SentCall struct {
	// Estimate is what the call counts as if FinishCall never comes.
	Estimate protocol.CallSummary
	// Reserved is what it holds of every budget that counts it, until it has been counted.
	Reserved Amount
}

// NoteSent must return before a call is sent. It returns a *NoRoomError, and notes nothing, unless each of the budgets
// has room. The note is not synced: it outlives a manager that is killed, though not always a machine that loses power.
func (j *Journal) NoteSent(ctx context.Context, c Try, call SentCall, budgets ...Budget) error {
	var noted int64
	var full *NoRoomError
	err := j.writeUnsynced(ctx, func(t *tx) {
		full = t.fullBudget(budgets, j.Shared())
		if full != nil {
			return
		}
		noted = t.exec(`INSERT INTO sent_calls
			(claim, scope, task, run, name, lost, estimate, namespace, model, day, reserved_tokens, reserved_cost)
			SELECT $1, $2, $3, $4, $5, 0, $6, $7, $8, $9, $10, $11
			WHERE (SELECT count(*) FROM sent_calls WHERE scope = $2 AND run = $4 AND name = $5) < $12`,
			c.ID, c.Scope, c.Task, c.Run, c.Name, encode(t, call.Estimate),
			c.Account.Namespace, c.Account.Model, int64(c.Account.Day), call.Reserved.Tokens, call.Reserved.Cost,
			maxLostCalls)
	})
	switch {
	case err != nil:
		return err
	case full != nil:
		return full
	case noted == 0:
		return ErrLostTooOften
	}
	return nil
}

// SentCalls returns the IDs of the tries at the calls that have been sent and not counted, each with its number of beats.
func (j *Journal) SentCalls(ctx context.Context) (map[string]int64, error) {
	beats := map[string]int64{}
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) error {
		var id string
		var count int64
		err := rows.Scan(&id, &count)
		beats[id] = count
		return err
	}, `SELECT s.claim, coalesce(f.beats, 0) FROM sent_calls s
		LEFT JOIN flights f ON f.run = s.run AND f.name = s.name AND f.claim = s.claim WHERE s.lost = 0`)
	return beats, t.err
}

// CountLost counts sent calls whose manager has died, by their estimates. A call is counted only once.
func (j *Journal) CountLost(ctx context.Context, tries []string) error {
	if len(tries) == 0 {
		return nil
	}
	return j.write(ctx, func(t *tx) {
		for _, id := range tries {
			t.countLost(id)
		}
	})
}

func (t *tx) countLost(id string) {
	var ref Ref
	var account Account
	t.each(func(rows *sql.Rows) error {
		return rows.Scan(&ref.Scope, &ref.Task, &ref.Run, &account.Namespace, &account.Model, &account.Day)
	}, `SELECT scope, task, run, namespace, model, day FROM sent_calls WHERE claim = $1`, id)
	const markLost = `UPDATE sent_calls SET lost = 1 WHERE claim = $1 AND lost = 0 RETURNING estimate`
	for _, estimate := range decoded[protocol.CallSummary](t, markLost, id) {
		t.charge(ref, account, Usage{Calls: 1, Input: estimate.InputTokens, Cost: estimate.Cost})
		t.record(ref, protocol.RecordCall, encode(t, estimate))
	}
}

// dropSent removes the note of a call that has ended. If a frozen manager was taken for dead, the call has been
// counted by its estimate already, and that is taken back.
func (t *tx) dropSent(c Try) {
	if t.exec(`DELETE FROM sent_calls WHERE claim = $1 AND lost = 0`, c.ID) > 0 {
		return
	}
	const dropLost = `DELETE FROM sent_calls WHERE claim = $1 RETURNING estimate`
	for _, estimate := range decoded[protocol.CallSummary](t, dropLost, c.ID) {
		t.charge(c.Ref, c.Account, Usage{Calls: -1, Input: -estimate.InputTokens, Cost: -estimate.Cost})
	}
}
