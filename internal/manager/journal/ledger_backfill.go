package journal

import (
	"database/sql"
	"encoding/json"
	"time"

	"belay.dev/belay/internal/protocol"
)

// backfillLedger takes in the usage of the scopes that the ledger does not know: those of a journal or a backup from
// before there was a ledger. The migration that makes the ledger calls it, so it must need no table of a later one.
func (t *tx) backfillLedger() {
	const unknown = ` s WHERE NOT EXISTS (SELECT 1 FROM ledger_scopes l WHERE l.scope = s.scope)`
	for _, scope := range t.scopes(selectScopes + unknown) {
		t.addLedgerScope(scope)
		sums := t.recordedUsage(scope)
		rest := t.totalUsage(scope.ID)
		for account, usage := range sums {
			t.addToLedger(scope.ID, account, usage)
			rest = rest.Minus(usage)
		}
		// The records of these calls are in the archive, and with them their models and their times.
		const lastWrite = `SELECT coalesce(max(at), 0) FROM records WHERE scope = $1 AND kind = 'state'`
		day := DayOf(time.UnixMicro(value[int64](t, lastWrite, scope.ID)))
		t.addToLedger(scope.ID, Account{Namespace: scope.Namespace, Day: day}, rest)
	}
}

// recordedUsage sums up the records of a scope's calls.
func (t *tx) recordedUsage(scope Scope) map[Account]Usage {
	sums := map[Account]Usage{}
	t.each(func(rows *sql.Rows) error {
		var at int64
		var data sql.RawBytes
		if err := rows.Scan(&at, &data); err != nil {
			return err
		}
		var call protocol.CallSummary
		err := json.Unmarshal(data, &call)
		usage := Usage{Input: call.InputTokens, Output: call.OutputTokens,
			CacheRead: call.CacheReadTokens, CacheWrite: call.CacheWriteTokens, Cost: call.Cost}
		if call.Status != 0 || call.Estimated {
			usage.Calls = 1
		}
		account := Account{scope.Namespace, call.Model, DayOf(time.UnixMicro(at))}
		sums[account] = sums[account].Plus(usage)
		return err
	}, `SELECT at, data FROM records WHERE run IN (SELECT run FROM usage WHERE scope = $1) AND kind = 'call'`, scope.ID)
	return sums
}

func (t *tx) totalUsage(scope string) (u Usage) {
	t.each(func(rows *sql.Rows) error {
		return rows.Scan(&u.Calls, &u.Input, &u.Output, &u.CacheRead, &u.CacheWrite, &u.Cost)
	}, `SELECT `+usageSums+` FROM usage WHERE scope = $1`, scope)
	return u
}
