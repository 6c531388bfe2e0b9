package journal

import (
	"context"
	"database/sql"
	"time"

	"belay.dev/belay/internal/protocol"
)

// This file has the reads of those who watch running work.

// Recent returns a task's records after the given one, and the id of the last. If they come to more than limit bytes
// it returns only the id. It returns ErrNotFound if the given record has been removed and none follows it.
func (j *Journal) Recent(
	ctx context.Context, scope, task string, after, limit int64,
) (records []protocol.Record, last int64, err error) {
	var size int64
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) error { return rows.Scan(&last, &size) },
		`SELECT coalesce(max(id), 0), coalesce(sum(CASE WHEN id > $3 THEN length(data) ELSE 0 END), 0)
		FROM records WHERE scope = $1 AND task = $2 AND id >= $3`, scope, task, after)
	if last < after {
		t.fail(ErrNotFound)
	}
	if t.err != nil || last == after || size > limit {
		return nil, last, t.err
	}
	page, err := j.page(ctx, after, `scope = $3 AND task = $4 AND id <= $5 ORDER BY id`, scope, task, last)
	for _, r := range page {
		records = append(records, r.Record)
	}
	return records, last, err
}

// OpenJobsOf returns some of the jobs that have not ended and that have the given name, or were started by the running
// AgentTask of that name.
func (j *Journal) OpenJobsOf(ctx context.Context, scope, name string, most int) ([]Job, error) {
	t := j.read(ctx)
	jobs := t.jobs(`SELECT data FROM jobs WHERE scope = $1 AND ended = 0
		AND (name = $2 OR run IN (SELECT run FROM leases WHERE scope = $1 AND task = $2))
		ORDER BY name LIMIT $3`, scope, name, most)
	return jobs, t.err
}

// Glimpse is the start of a record, which may end within its JSON. Its Kind is empty if there is no such record.
type Glimpse struct {
	Kind  string
	Time  time.Time
	Start []byte
}

// LastSteps is how far a run with a lease has come.
type LastSteps struct {
	// Last is its last record that says something of its work, and Reply its last assistant entry.
	Last, Reply Glimpse
	// Jobs counts its jobs that have not ended.
	Jobs int
}

// LeasedRuns returns some of a scope's runs that have a lease.
func (j *Journal) LeasedRuns(ctx context.Context, scope string, most int) (runs []Ref, err error) {
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) error {
		run := Ref{Scope: scope}
		err := rows.Scan(&run.Task, &run.Run)
		runs = append(runs, run)
		return err
	}, `SELECT task, run FROM leases WHERE scope = $1 ORDER BY task LIMIT $2`, scope, most)
	return runs, t.err
}

// GlimpseBytes is the most that a Glimpse holds.
const GlimpseBytes = 128 << 10

// LastSteps returns how far a run has come.
func (j *Journal) LastSteps(ctx context.Context, run string) (LastSteps, error) {
	t := j.read(ctx)
	// Each kind is looked up by itself, which an index answers without reading the whole run.
	const lastOfKind = `SELECT coalesce(max(id), 0) FROM records WHERE run = $1 AND kind = `
	reply := value[int64](t, lastOfKind+`'assistant'`, run)
	last := value[int64](t, `WITH kinds (name) AS
		(VALUES ('user'), ('toolStart'), ('toolResult'), ('recovery'), ('log'), ('call'))
		SELECT max((`+lastOfKind+`kinds.name)) FROM kinds`, run)
	steps := LastSteps{
		Last:  t.glimpse(max(last, reply)),
		Reply: t.glimpse(reply),
		Jobs:  value[int](t, `SELECT count(*) FROM jobs WHERE run = $1 AND ended = 0`, run),
	}
	return steps, t.err
}

func (t *tx) glimpse(id int64) (g Glimpse) {
	t.each(func(rows *sql.Rows) error {
		var at int64
		err := rows.Scan(&g.Kind, &at, &g.Start)
		g.Time = time.UnixMicro(at)
		return err
	}, `SELECT kind, at, substr(data, 1, $2) FROM records WHERE id = $1`, id, GlimpseBytes)
	return g
}
