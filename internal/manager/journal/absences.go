package journal

import (
	"context"
	"database/sql"
	"time"
)

// Absence is what is known of a scope whose object has not been found in the cluster.
type Absence struct {
	// Since is when the object was first missed. It is zero if nobody has looked for it yet.
	Since time.Time
	// Inherited is true if the scope came by a restore or an adoption, and its object has not been seen
	// since. Another installation may have the same scope, and the same folder in the archive.
	Inherited bool
}

// Absences returns them all, by scope.
func (j *Journal) Absences(ctx context.Context) (map[string]Absence, error) {
	absences := map[string]Absence{}
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) error {
		var scope string
		var since int64
		var absence Absence
		err := rows.Scan(&scope, &since, &absence.Inherited)
		if since != 0 {
			absence.Since = time.UnixMicro(since)
		}
		absences[scope] = absence
		return err
	}, `SELECT scope, since, inherited FROM absences`)
	return absences, t.err
}

// MarkAbsent notes since when a scope's object has been missing.
func (j *Journal) MarkAbsent(ctx context.Context, scope string, since time.Time) error {
	return j.write(ctx, func(t *tx) {
		t.exec(`INSERT INTO absences (scope, since, inherited) SELECT scope, $2, 0 FROM scopes WHERE scope = $1
			ON CONFLICT (scope) DO UPDATE SET since = $2`, scope, since.UnixMicro())
	})
}

// MarkPresent notes that a scope's object is in the cluster.
func (j *Journal) MarkPresent(ctx context.Context, scope string) error {
	return j.write(ctx, func(t *tx) { t.exec(`DELETE FROM absences WHERE scope = $1`, scope) })
}

// inherit marks the scopes that meet a condition, and starts the count of their absence anew.
func (t *tx) inherit(where string) {
	t.exec(`DELETE FROM absences`)
	t.exec(`INSERT INTO absences (scope, since, inherited) SELECT scope, 0, 1 FROM scopes WHERE ` + where)
}
