package journal

import (
	"context"
	"database/sql"
	"time"
)

// UpdateLimit replaces the JSON that the managers of a Shared journal keep about a rate limit. Change gets the
// database's time, on which all managers agree, and may be called again; only its last result counts.
// A new limit starts as an empty object, and clears away those that nobody has updated for forgetAfter.
func (j *Journal) UpdateLimit(
	ctx context.Context, name string, forgetAfter time.Duration, change func(time.Time, []byte) ([]byte, error),
) error {
	// The update changes nothing, but locks the row.
	const lockRow = `INSERT INTO limits (name, at, state) VALUES ($1, 0, '{}')
		ON CONFLICT (name) DO UPDATE SET at = limits.at RETURNING state, at = 0, clock_timestamp()`
	return j.write(ctx, func(t *tx) {
		t.skipSync()
		var state []byte
		var isNew bool
		var now time.Time
		t.each(func(rows *sql.Rows) error { return rows.Scan(&state, &isNew, &now) }, lockRow, name)
		if t.err != nil {
			return
		}
		if isNew {
			t.exec(`DELETE FROM limits WHERE at BETWEEN 1 AND $1`, now.Add(-forgetAfter).UnixMicro())
		}
		state, err := change(now, state)
		t.fail(err)
		t.exec(`UPDATE limits SET at = $2, state = $3 WHERE name = $1`, name, now.UnixMicro(), state)
	})
}
