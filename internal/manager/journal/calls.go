package journal

import (
	"context"
	"database/sql"
	"time"

	"belay.dev/belay/internal/protocol"
)

const topicCall = "call/"

// TryBeat is how often a manager must call BeatTries. The call of a try that misses five beats is taken over.
const TryBeat = 2 * time.Second

// Try is one try at a model call. The tables have its ID in the column claim, and the table flights has the
// tries that are under way.
type Try struct {
	Ref
	// Name names the call within its run, and ID this try.
	Name, ID string
	// Account is set by the time that the call is sent.
	Account Account
}

// BeginTry returns the size of the call's recorded reply, or 0 once the caller has the right to make the call. While
// another manager has that right, it waits. A try ends with FinishCall or DropTry, or when its beats stop.
// Tries do not exclude each other on a journal that is not Shared: its one manager knows its own calls.
func (j *Journal) BeginTry(ctx context.Context, try Try) (replySize int64, err error) {
	if !j.Shared() {
		t := j.read(ctx)
		replySize = t.replySize(try)
		return replySize, t.err
	}
	var seen, dead holder
	var seenSince time.Time
	settled := false
	for !settled && err == nil {
		err = j.await(ctx, topicCall+try.Run, TryBeat/2, func() (bool, error) {
			var current holder
			err := j.write(ctx, func(t *tx) { current, replySize = t.takeCall(try, dead) })
			if current != seen {
				seen, seenSince = current, time.Now()
			} else if time.Since(seenSince) > 5*TryBeat {
				dead = current
			}
			settled = replySize > 0 || current.id == try.ID
			return settled, err
		})
	}
	return replySize, err
}

// holder is the try that has the right to make a call, as other managers see it. A count of beats needs no
// clock that they agree on.
type holder struct {
	id    string
	beats int64
}

// takeCall gives the call to a try if nobody holds it, or only the dead holder.
func (t *tx) takeCall(try Try, dead holder) (current holder, replySize int64) {
	t.skipSync()
	current.id = try.ID
	taken := t.exec(`INSERT INTO flights (run, name, scope, claim, beats) VALUES ($1, $2, $3, $4, 0)
		ON CONFLICT (run, name) DO UPDATE SET claim = $4, beats = 0 WHERE flights.claim = $5 AND flights.beats = $6`,
		try.Run, try.Name, try.Scope, try.ID, dead.id, dead.beats)
	if taken == 0 {
		t.each(func(rows *sql.Rows) error { return rows.Scan(&current.id, &current.beats) },
			`SELECT claim, beats FROM flights WHERE run = $1 AND name = $2`, try.Run, try.Name)
	} else if dead.id != "" {
		t.countLost(dead.id)
	}
	// The reply is read second, since the insert has waited for any holder that was just recording its own.
	replySize = t.replySize(try)
	if replySize > 0 {
		t.dropTry(try)
	}
	return current, replySize
}

// skipSync spares a PostgreSQL transaction its fsync, for what is worthless after a crash.
func (t *tx) skipSync() { t.exec(`SET LOCAL synchronous_commit = off`) }

func (t *tx) replySize(try Try) int64 {
	const query = `SELECT coalesce(max(length(reply)), 0) FROM calls WHERE run = $1 AND name = $2`
	return value[int64](t, query, try.Run, try.Name)
}

// RecordedReply returns the reply that BeginTry has found.
func (j *Journal) RecordedReply(ctx context.Context, try Try) ([]byte, error) {
	t := j.read(ctx)
	reply := value[[]byte](t, `SELECT reply FROM calls WHERE run = $1 AND name = $2`, try.Run, try.Name)
	return reply, t.err
}

func (t *tx) dropTry(try Try) {
	t.exec(`DELETE FROM flights WHERE run = $1 AND name = $2 AND claim = $3`, try.Run, try.Name, try.ID)
	t.notify(topicCall + try.Run)
}

// DropTry gives up a call that was not made.
func (j *Journal) DropTry(ctx context.Context, try Try) error {
	if !j.Shared() {
		return nil
	}
	return j.write(ctx, func(t *tx) {
		t.skipSync()
		t.dropTry(try)
	})
}

// BeatTries shows other managers that the tries with these IDs are alive.
func (j *Journal) BeatTries(ctx context.Context, ids []string) error {
	if !j.Shared() || len(ids) == 0 {
		return nil
	}
	return j.write(ctx, func(t *tx) {
		t.skipSync()
		t.exec(`UPDATE flights SET beats = beats + 1 WHERE claim = ANY($1)`, ids)
	})
}

// FinishCall counts a call and records its reply, which is nil unless it is complete. It reports whether this
// is the reply that later askers get; the first one wins. Calling it again for a try changes nothing.
func (j *Journal) FinishCall(
	ctx context.Context, try Try, reply []byte, usage Usage, summary protocol.CallSummary,
) (recorded bool, err error) {
	err = j.write(ctx, func(t *tx) {
		if j.Shared() {
			t.dropTry(try)
		}
		t.dropSent(try)
		var isNew bool
		recorded, isNew = t.recordReply(try, reply)
		if isNew {
			t.record(try.Ref, protocol.RecordCall, encode(t, summary))
			// This comes last, since it locks rows that every call to the model needs.
			t.charge(try.Ref, try.Account, usage)
		}
	})
	return recorded, err
}

// recordReply reports whether the call's recorded reply is this try's, and whether the try ends for the first time.
func (t *tx) recordReply(try Try, reply []byte) (recorded, isNew bool) {
	const insert = `INSERT INTO calls (run, name, scope, claim, reply) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT DO NOTHING`
	if reply != nil && t.exec(insert, try.Run, try.Name, try.Scope, try.ID, reply) > 0 {
		return true, true
	}
	const countOwn = `SELECT count(*) FROM calls WHERE run = $1 AND name = $2 AND claim = $3`
	if value[int](t, countOwn, try.Run, try.Name, try.ID) > 0 {
		return true, false
	}
	// A try that leaves no reply leaves an empty row under its own ID, so that it is counted only once.
	return false, t.exec(insert, try.Run, try.ID, try.Scope, try.ID, nil) > 0
}

// AddQueued adds to the time that runs have waited for a shared limit.
func (j *Journal) AddQueued(ctx context.Context, queued map[Ref]time.Duration) error {
	return j.write(ctx, func(t *tx) {
		for ref, d := range queued {
			t.addUsage(ref, Usage{Queued: d})
		}
	})
}
