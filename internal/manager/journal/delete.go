package journal

import (
	"context"
	"slices"
)

// Delete removes a scope with everything in it but its part of the ledger, even on a full disk. The archive then
// deletes its copies, and the store its packs.
func (j *Journal) Delete(ctx context.Context, scope string) error {
	deleteWhole := func(t *tx) {
		t.revokeAll(scope)
		for _, table := range scoped {
			t.exec(deletionFrom(table), scope)
		}
		t.exec(`DELETE FROM absences WHERE scope = $1`, scope)
	}
	err := j.writeDeletion(ctx, deleteWhole)
	if !IsFull(err) || j.Shared() {
		return err
	}
	if err := j.deleteInPieces(ctx, scope); err != nil {
		return err
	}
	return j.writeDeletion(ctx, deleteWhole)
}

// deletionFrom returns the statement that deletes the rows of the scope $1. It spares the calls that are under way,
// which hold a part of their AgentModel's budget and are yet to reach the ledger. DeleteLeftovers takes them later.
func deletionFrom(table string) string {
	statement := `DELETE FROM ` + table + ` WHERE scope = $1`
	if table == "sent_calls" || table == "flights" {
		statement += ` AND claim NOT IN (SELECT claim FROM sent_calls WHERE scope = $1 AND lost = 0)`
	}
	return statement
}

// DeleteKeepingCopies is Delete for a scope whose copies and packs in the bucket may be another installation's too.
func (j *Journal) DeleteKeepingCopies(ctx context.Context, scope string) error {
	err := j.writeDeletion(ctx, func(t *tx) {
		t.exec(`DELETE FROM archives WHERE scope = $1`, scope)
		t.exec(`DELETE FROM packs WHERE scope = $1 AND in_bucket = 1`, scope)
	})
	if err != nil {
		return err
	}
	return j.Delete(ctx, scope)
}

func (t *tx) revokeAll(scope string) {
	for _, pod := range column[string](t, `DELETE FROM leases WHERE scope = $1 RETURNING pod`, scope) {
		t.notify(topicPod + pod)
	}
}

// deleteInPieces deletes a scope whose whole deletion does not fit into SQLite's log. The scope's own row
// goes last, so that the sweep finds the rest after a crash.
func (j *Journal) deleteInPieces(ctx context.Context, scope string) error {
	if err := j.writeDeletion(ctx, func(t *tx) { t.revokeAll(scope) }); err != nil {
		return err
	}
	t := j.read(ctx)
	for _, table := range slices.Backward(j.driver.direct().existing(t, scoped)) {
		if err := j.deleteRows(ctx, table, scope); err != nil {
			return err
		}
	}
	return t.err
}

// deleteRows takes fewer rows at a time whenever a piece does not fit.
func (j *Journal) deleteRows(ctx context.Context, table, scope string) error {
	piece := 1024
	for {
		var deleted int64
		err := j.writeDeletion(ctx, func(t *tx) {
			rows := `SELECT rowid FROM ` + table + ` WHERE scope = $1 LIMIT $2`
			deleted = t.exec(`DELETE FROM `+table+` WHERE rowid IN (`+rows+`)`, scope, piece)
		})
		switch {
		case IsFull(err) && piece > 1:
			piece /= 4
		case err != nil || deleted == 0:
			return err
		}
	}
}

// DeleteLeftovers removes what was written for a scope after its deletion, such as a model call that
// was still in flight. It never touches a scope that exists.
func (j *Journal) DeleteLeftovers(ctx context.Context) error {
	t := j.read(ctx)
	const deleted = `SELECT scope FROM usage UNION SELECT scope FROM runners EXCEPT SELECT scope FROM scopes`
	for _, scope := range column[string](t, deleted) {
		t.fail(j.writeDeletion(ctx, func(t *tx) {
			for _, table := range scoped {
				t.exec(deletionFrom(table)+` AND NOT EXISTS (SELECT 1 FROM scopes WHERE scope = $1)`, scope)
			}
		}))
	}
	return t.err
}
