package journal

import (
	"context"
	"database/sql"
	"strings"

	"belay.dev/belay/internal/protocol"
)

// Write is the last record of something that may have changed the workspace's files: a run's calls of tools, or
// one of its background jobs.
type Write struct {
	ID    int64
	Run   string
	Turn  int32
	ByJob bool
}

// Writes returns those of a scope.
func (j *Journal) Writes(ctx context.Context, scope string) ([]Write, error) {
	var writes []Write
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) error {
		var write Write
		var run string
		err := rows.Scan(&write.ID, &run, &write.Turn)
		// A job's records are under RUN/ID.
		write.Run, _, write.ByJob = strings.Cut(run, "/")
		writes = append(writes, write)
		return err
	}, `SELECT max(id), run, max(turn) FROM records WHERE scope = $1 AND kind IN ($2, $3) GROUP BY run`,
		scope, string(protocol.EntryToolStart), protocol.RecordJob)
	return writes, t.err
}

// OpenJobs returns a scope's jobs that have not ended.
func (j *Journal) OpenJobs(ctx context.Context, scope string) ([]Job, error) {
	t := j.read(ctx)
	jobs := t.jobs(`SELECT data FROM jobs WHERE scope = $1 AND ended = 0`, scope)
	return jobs, t.err
}
