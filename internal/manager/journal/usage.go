package journal

import (
	"context"
	"database/sql"
	"time"
)

// Usage is what model calls have used.
type Usage struct {
	Calls, Input, Output, CacheRead, CacheWrite int64
	Cost                                        float64
	// Queued is the time spent waiting for the shared limit, or for room in a budget.
	Queued time.Duration
}

// Tokens is the sum of the four counts.
func (u Usage) Tokens() int64 { return u.Input + u.Output + u.CacheRead + u.CacheWrite }

// Plus returns the sum of two usages.
func (u Usage) Plus(v Usage) Usage {
	return Usage{u.Calls + v.Calls, u.Input + v.Input, u.Output + v.Output, u.CacheRead + v.CacheRead,
		u.CacheWrite + v.CacheWrite, u.Cost + v.Cost, u.Queued + v.Queued}
}

// Minus returns what is left of a usage without a part of it.
func (u Usage) Minus(v Usage) Usage {
	return Usage{u.Calls - v.Calls, u.Input - v.Input, u.Output - v.Output, u.CacheRead - v.CacheRead,
		u.CacheWrite - v.CacheWrite, u.Cost - v.Cost, u.Queued - v.Queued}
}

// AddUsage adds to a run's usage. It needs no lease: a call is paid for whoever hears its reply.
func (j *Journal) AddUsage(ctx context.Context, ref Ref, u Usage) error {
	return j.write(ctx, func(t *tx) { t.addUsage(ref, u) })
}

func (t *tx) addUsage(ref Ref, u Usage) {
	t.exec(`INSERT INTO usage (run, scope, task, calls, input, output, cache_read, cache_write, cost, queued)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT (run) DO UPDATE SET
		calls = usage.calls + $4, input = usage.input + $5, output = usage.output + $6,
		cache_read = usage.cache_read + $7, cache_write = usage.cache_write + $8,
		cost = usage.cost + $9, queued = usage.queued + $10`,
		ref.Run, ref.Scope, ref.Task,
		u.Calls, u.Input, u.Output, u.CacheRead, u.CacheWrite, u.Cost, u.Queued.Microseconds())
	t.notify(topicUsage + ref.Scope)
}

// Usage returns the usage of a scope's runs: of all, or only of those under a lease.
func (j *Journal) Usage(ctx context.Context, scope string, all bool) (map[Ref]Usage, error) {
	query := `SELECT task, run, calls, input, output, cache_read, cache_write, cost, queued FROM usage WHERE `
	if all {
		query += `scope = $1`
	} else {
		query += `run IN (SELECT run FROM leases WHERE scope = $1)`
	}
	usage := map[Ref]Usage{}
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) error {
		ref := Ref{Scope: scope}
		var u Usage
		var queued int64
		err := rows.Scan(&ref.Task, &ref.Run,
			&u.Calls, &u.Input, &u.Output, &u.CacheRead, &u.CacheWrite, &u.Cost, &queued)
		u.Queued = time.Duration(queued) * time.Microsecond
		usage[ref] = u
		return err
	}, query, scope)
	return usage, t.err
}
