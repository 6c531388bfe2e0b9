package journal

import (
	"context"
	"math"
)

// The queries in this file tell the gateway how much memory a read will take, before it makes that read. Neither
// database reads a value to give its length.

// EntriesSize returns the bytes that Entries would read, or ErrRunTooLarge.
func (j *Journal) EntriesSize(ctx context.Context, run string, beforeTurn int32) (int64, error) {
	if beforeTurn == 0 {
		beforeTurn = math.MaxInt32
	}
	t := j.read(ctx)
	size := value[int64](t, `SELECT coalesce(sum(length(data) + $3), 0) FROM `+entriesSinceSnapshot,
		run, beforeTurn, entryOverhead)
	if size > maxRunBytes {
		return 0, ErrRunTooLarge
	}
	return size, t.err
}

// HistorySize returns at least the bytes that History would read.
func (j *Journal) HistorySize(ctx context.Context, q Query) (int64, error) {
	t := j.read(ctx)
	largest := value[int64](t, `SELECT coalesce(max(size), 0) FROM
		(SELECT length(data) AS size FROM records WHERE id > $1 AND id <= $2 AND `+historyPage+`) AS page`,
		q.After, int64(math.MaxInt64), q.Scope, q.Task, q.Kind)
	return pageBytes + largest, t.err
}
