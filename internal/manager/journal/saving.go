package journal

import (
	"context"
	"database/sql"
	"time"
)

const (
	// maxSavingTime bounds SavingTimes, so that a runner which hangs in a checkpoint still times out.
	maxSavingTime = 15 * time.Minute
	// stillSaving is added for a checkpoint that has not ended, and so is how soon its task is looked at again.
	stillSaving = time.Second
)

// SavingTimes returns how long the command agents under a scope's leases have spent on checkpoints, by run.
// That time is not the program's, and does not count against its timeout.
func (j *Journal) SavingTimes(ctx context.Context, scope string) (map[string]time.Duration, error) {
	times := map[string]time.Duration{}
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) error {
		var run string
		var began, ended int64
		err := rows.Scan(&run, &began, &ended)
		times[run] = min(times[run]+time.Duration(max(ended-began, 0))*time.Microsecond, maxSavingTime)
		return err
	}, `SELECT s.run, s.at, coalesce(
			(SELECT e.at FROM records e WHERE e.run = s.run AND e.seq > 0 AND e.seq = s.seq + 1), $2)
		FROM records s WHERE s.kind = 'checkpointStart' AND s.run IN (SELECT run FROM leases WHERE scope = $1)`,
		scope, time.Now().Add(stillSaving).UnixMicro())
	return times, t.err
}
