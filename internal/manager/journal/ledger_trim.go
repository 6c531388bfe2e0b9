package journal

import (
	"context"
	"slices"
)

// trimBatch is how many scopes one transaction of trimming takes, so that it holds up other writes only briefly.
const trimBatch = 200

// isGone is true of a row s whose scope has been deleted, and has no call left that is yet to be counted.
const isGone = `NOT EXISTS (SELECT 1 FROM scopes WHERE scopes.scope = s.scope)
	AND NOT EXISTS (SELECT 1 FROM sent_calls WHERE sent_calls.scope = s.scope)`

// TrimLedger bounds the ledger. It forgets the days before a given one, and keeps at most so many deleted scopes of
// each namespace apart. It leaves all of a scope that exists, whose budget counts it.
func (j *Journal) TrimLedger(ctx context.Context, before Day, mostScopes int) error {
	t := j.read(ctx)
	expired := column[string](t, `SELECT DISTINCT scope FROM ledger s WHERE day < $1 AND `+isGone, int64(before))
	t.fail(j.inBatches(ctx, expired, func(t *tx, scope string) {
		t.exec(`DELETE FROM ledger WHERE scope = $1 AND day < $2`, scope, int64(before))
	}))
	if value[int](t, `SELECT count(*) FROM model_days WHERE day < $1`, int64(before)) > 0 {
		t.fail(j.writeDeletion(ctx, func(t *tx) { t.exec(`DELETE FROM model_days WHERE day < $1`, int64(before)) }))
	}

	unused := column[string](t, `SELECT scope FROM ledger_scopes s
		WHERE NOT EXISTS (SELECT 1 FROM ledger WHERE ledger.scope = s.scope) AND `+isGone)
	t.fail(j.inBatches(ctx, unused, func(t *tx, scope string) {
		t.exec(`DELETE FROM ledger_scopes WHERE scope = $1
			AND NOT EXISTS (SELECT 1 FROM ledger WHERE scope = $1)`, scope)
	}))

	const crowded = `SELECT namespace FROM ledger_scopes GROUP BY namespace HAVING count(*) > $1`
	for _, namespace := range column[string](t, crowded, mostScopes) {
		newestFirst := column[string](t, `SELECT scope FROM ledger_scopes s WHERE namespace = $1 AND kind <> '' AND `+
			isGone+` ORDER BY (SELECT max(day) FROM ledger WHERE ledger.scope = s.scope) DESC, scope`, namespace)
		t.fail(j.inBatches(ctx, newestFirst[min(mostScopes, len(newestFirst)):], (*tx).mergeScope))
	}
	return t.err
}

func (j *Journal) inBatches(ctx context.Context, scopes []string, trim func(t *tx, scope string)) error {
	for batch := range slices.Chunk(scopes, trimBatch) {
		err := j.writeDeletion(ctx, func(t *tx) {
			for _, scope := range batch {
				trim(t, scope)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// mergeScope adds a scope's rows to those of a stand-in for all old scopes of its template and its starter. Only its
// name and its approvers are lost.
func (t *tx) mergeScope(scope string) {
	// The row is locked, so that a second manager that trims at the same time finds it gone.
	const lock = `UPDATE ledger_scopes SET name = name WHERE scope = $1
		RETURNING namespace || '/' || template || '/' || started_by`
	for _, standIn := range column[string](t, lock, scope) {
		t.exec(`INSERT INTO ledger_scopes (scope, namespace, kind, name, template, started_by)
			SELECT $2, namespace, '', '', template, started_by FROM ledger_scopes WHERE scope = $1
			ON CONFLICT DO NOTHING`, scope, standIn)
		t.exec(insertEntry+`SELECT $2, day, model, namespace, calls, input, output, cache_read, cache_write, cost
			FROM ledger AS merged WHERE merged.scope = $1`+addToEntry, scope, standIn)
		t.exec(`DELETE FROM ledger WHERE scope = $1`, scope)
		t.exec(`DELETE FROM ledger_scopes WHERE scope = $1`, scope)
	}
}
