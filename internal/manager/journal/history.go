package journal

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"time"

	"belay.dev/belay/internal/protocol"
)

// ScopedRecord is a record with the scope that it belongs to.
type ScopedRecord struct {
	Scope string
	protocol.Record
}

// Query selects part of a scope's history.
type Query struct {
	Scope string
	// After is the id of the last record that the reader has.
	After int64
	// Task and Kind, where set, leave out the records of others.
	Task, Kind string
}

const (
	historyPage = `scope = $3 AND ($4 = '' OR task = $4) AND ($5 = '' OR kind = $5) ORDER BY id LIMIT 5000`
	// pageBytes is the size past which a page takes no more records.
	pageBytes = 4 << 20
)

// History returns the next page of a scope's records, a few MiB at most. An empty page is the end.
func (j *Journal) History(ctx context.Context, q Query) (records []protocol.Record, err error) {
	page, err := j.page(ctx, q.After, historyPage, q.Scope, q.Task, q.Kind)
	for _, r := range page {
		records = append(records, r.Record)
	}
	return records, err
}

// Cursor returns how far a follower has come. A new one starts at the journal's end.
func (j *Journal) Cursor(ctx context.Context, name string) (id int64, err error) {
	err = j.write(ctx, func(t *tx) {
		t.exec(`INSERT INTO cursors (name, id) VALUES ($1, (SELECT coalesce(max(id), 0) FROM records))
			ON CONFLICT DO NOTHING`, name)
		id = value[int64](t, `SELECT id FROM cursors WHERE name = $1`, name)
	})
	return id, err
}

// SetCursor notes how far a follower has come.
func (j *Journal) SetCursor(ctx context.Context, name string, id int64) error {
	return j.write(ctx, func(t *tx) { t.exec(`UPDATE cursors SET id = $2 WHERE name = $1`, name, id) })
}

// Follow returns the next page of all scopes' state changes, model calls and tool results.
func (j *Journal) Follow(ctx context.Context, after int64) ([]ScopedRecord, error) {
	return j.page(ctx, after, `kind IN ('state', 'call', 'toolResult') ORDER BY id LIMIT 500`)
}

var errEnough = errors.New("the page is full")

// page reads records after an id. The rest of the query has its arguments from $3 on.
func (j *Journal) page(ctx context.Context, after int64, rest string, args ...any) (page []ScopedRecord, err error) {
	t := j.read(ctx)
	upTo, size := int64(math.MaxInt64), 0
	if j.Shared() {
		upTo = t.settled()
	}
	t.each(func(rows *sql.Rows) error {
		if size > pageBytes {
			return errEnough
		}
		r, err := scanRecord(rows)
		page, size = append(page, r), size+len(r.Data)
		return err
	}, selectRecords+`id > $1 AND id <= $2 AND `+rest, append([]any{after, upTo}, args...)...)
	if errors.Is(t.err, errEnough) {
		return page, nil
	}
	return page, t.err
}

// settled returns the last record's id once no lower one can appear. PostgreSQL commits ids out of
// order, and a reader that passed one over would never come back to it.
func (t *tx) settled() int64 {
	const writers = `SELECT virtualtransaction FROM pg_locks WHERE mode = 'RowExclusiveLock'
		AND relation = 'records'::regclass
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`
	last := value[int64](t, `SELECT coalesce(max(id), 0) FROM records`)
	open := column[string](t, writers)
	for wait := time.Millisecond; len(open) > 0; wait = min(2*wait, time.Second/10) {
		time.Sleep(wait)
		open = column[string](t, writers+` AND virtualtransaction = ANY($1)`, open)
	}
	return last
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
