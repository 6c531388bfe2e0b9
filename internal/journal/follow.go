package journal

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"belay.dev/belay/internal/protocol"
)

// ScopedRecord is a record with the scope that it belongs to.
type ScopedRecord struct {
	Scope string
	protocol.Record
}

// settleTime is how long a follower leaves a record alone in PostgreSQL, where one with a lower id
// may commit after it.
const settleTime = 5 * time.Second

// Cursor returns how far a follower has come. A new one starts at the journal's end.
func (j *Journal) Cursor(ctx context.Context, name string) (id int64, err error) {
	err = j.write(ctx, func(t *tx) {
		t.exec(`INSERT INTO cursors (name, id) VALUES ($1, (SELECT coalesce(max(id), 0) FROM records)) ON CONFLICT DO NOTHING`, name)
		id = value[int64](t, `SELECT id FROM cursors WHERE name = $1`, name)
	})
	return id, err
}

// SetCursor notes how far a follower has come.
func (j *Journal) SetCursor(ctx context.Context, name string, id int64) error {
	return j.write(ctx, func(t *tx) { t.exec(`UPDATE cursors SET id = $2 WHERE name = $1`, name, id) })
}

// Follow returns the next page of all scopes' state changes, model calls and tool results.
func (j *Journal) Follow(ctx context.Context, after int64) (page []ScopedRecord, err error) {
	size := 0
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) error {
		r, err := scanRecord(rows)
		if size > 4<<20 || j.Shared() && time.Since(r.Time) < settleTime {
			return errEnough
		}
		page, size = append(page, r), size+len(r.Data)
		return err
	}, selectRecords+`id > $1 AND kind IN ('state', 'call', 'toolResult') ORDER BY id LIMIT 500`, after)
	if errors.Is(t.err, errEnough) {
		return page, nil
	}
	return page, t.err
}

// Before returns the last record of a kind that a run wrote before the given one, or a zero one.
func (j *Journal) Before(ctx context.Context, r protocol.Record, kind string) (protocol.Record, error) {
	var found ScopedRecord
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) (err error) {
		found, err = scanRecord(rows)
		return err
	}, selectRecords+`run = $1 AND kind = $2 AND id < $3 ORDER BY id DESC LIMIT 1`, r.RunID, kind, r.ID)
	return found.Record, t.err
}

const selectRecords = `SELECT scope, id, at, task, run, kind, data FROM records WHERE `

func scanRecord(rows *sql.Rows) (r ScopedRecord, err error) {
	var at int64
	err = rows.Scan(&r.Scope, &r.ID, &at, &r.Task, &r.RunID, &r.Kind, (*[]byte)(&r.Data))
	r.Time = time.UnixMicro(at)
	return r, err
}
