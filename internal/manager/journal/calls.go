package journal

import (
	"context"
	"database/sql"
	"time"

	"belay.dev/belay/internal/protocol"
)

const topicCall = "call/"

// ClaimBeat is how often a manager must call BeatClaims. A claim that misses five beats is taken over.
const ClaimBeat = 2 * time.Second

// Claim is one try at a model call.
type Claim struct {
	Ref
	// Name names the call within its run, and ID this try.
	Name, ID string
}

// ClaimCall returns the size of the call's recorded reply, or 0 once the caller has the right to make the call. While
// another manager has that right, it waits. A claim ends with FinishCall or DropClaim, or when its beats stop.
// Claims do not exclude each other on a journal that is not Shared: its one manager knows its own calls.
func (j *Journal) ClaimCall(ctx context.Context, c Claim) (replySize int64, err error) {
	if !j.Shared() {
		t := j.read(ctx)
		return t.replySize(c), t.err
	}
	var seen, dead flight
	var since time.Time
	settled := false
	for !settled && err == nil {
		err = j.await(ctx, topicCall+c.Run, ClaimBeat/2, func() (bool, error) {
			var holder flight
			err := j.write(ctx, func(t *tx) { holder, replySize = t.claim(c, dead) })
			if holder != seen {
				seen, since = holder, time.Now()
			} else if time.Since(since) > 5*ClaimBeat {
				dead = holder
			}
			settled = replySize > 0 || holder.claim == c.ID
			return settled, err
		})
	}
	return replySize, err
}

// flight is a claim as other managers see it. A count of beats needs no clock that they agree on.
type flight struct {
	claim string
	beats int64
}

// claim takes the call if nobody holds it, or only the dead holder.
func (t *tx) claim(c Claim, dead flight) (holder flight, replySize int64) {
	t.fleeting()
	holder.claim = c.ID
	if t.exec(`INSERT INTO flights (run, name, scope, claim, beats) VALUES ($1, $2, $3, $4, 0) ON CONFLICT (run, name)
		DO UPDATE SET claim = $4, beats = 0 WHERE flights.claim = $5 AND flights.beats = $6`,
		c.Run, c.Name, c.Scope, c.ID, dead.claim, dead.beats) == 0 {
		t.each(func(rows *sql.Rows) error { return rows.Scan(&holder.claim, &holder.beats) },
			`SELECT claim, beats FROM flights WHERE run = $1 AND name = $2`, c.Run, c.Name)
	} else if dead.claim != "" {
		t.countLost(dead.claim)
	}
	// Read second: the insert has waited for a holder that was just recording its reply.
	replySize = t.replySize(c)
	if replySize > 0 {
		t.dropClaim(c)
	}
	return holder, replySize
}

// fleeting spares a PostgreSQL transaction its fsync, for what is worthless after a crash.
func (t *tx) fleeting() { t.exec(`SET LOCAL synchronous_commit = off`) }

func (t *tx) replySize(c Claim) int64 {
	return value[int64](t, `SELECT coalesce(max(length(reply)), 0) FROM calls WHERE run = $1 AND name = $2`, c.Run, c.Name)
}

// RecordedReply returns the reply that ClaimCall has found.
func (j *Journal) RecordedReply(ctx context.Context, c Claim) ([]byte, error) {
	t := j.read(ctx)
	reply := value[[]byte](t, `SELECT reply FROM calls WHERE run = $1 AND name = $2`, c.Run, c.Name)
	return reply, t.err
}

func (t *tx) dropClaim(c Claim) {
	t.exec(`DELETE FROM flights WHERE run = $1 AND name = $2 AND claim = $3`, c.Run, c.Name, c.ID)
	t.notify(topicCall + c.Run)
}

// DropClaim gives up a call that was not made.
func (j *Journal) DropClaim(ctx context.Context, c Claim) error {
	if !j.Shared() {
		return nil
	}
	return j.write(ctx, func(t *tx) {
		t.fleeting()
		t.dropClaim(c)
	})
}

// BeatClaims shows other managers that the claims with these IDs are alive.
func (j *Journal) BeatClaims(ctx context.Context, ids []string) error {
	if !j.Shared() || len(ids) == 0 {
		return nil
	}
	return j.write(ctx, func(t *tx) {
		t.fleeting()
		t.exec(`UPDATE flights SET beats = beats + 1 WHERE claim = ANY($1)`, ids)
	})
}

// FinishCall counts a call and records its reply, which is nil unless it is complete. It reports whether this
// is the reply that later askers get; the first one wins. Calling it again for a claim changes nothing.
func (j *Journal) FinishCall(ctx context.Context, c Claim, reply []byte, usage Usage, summary protocol.CallSummary) (recorded bool, err error) {
	const insert = `INSERT INTO calls (run, name, scope, claim, reply) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`
	err = j.write(ctx, func(t *tx) {
		if j.Shared() {
			t.dropClaim(c)
		}
		t.dropSent(c)
		if recorded = reply != nil && t.exec(insert, c.Run, c.Name, c.Scope, c.ID, reply) > 0; !recorded {
			recorded = len(column[string](t, `SELECT claim FROM calls WHERE run = $1 AND name = $2 AND claim = $3`, c.Run, c.Name, c.ID)) > 0
			// A try that leaves no reply leaves a mark, by which it is counted only once.
			if recorded || t.exec(insert, c.Run, c.ID, c.Scope, c.ID, nil) == 0 {
				return
			}
		}
		t.addUsage(c.Ref, usage)
		t.record(c.Ref, protocol.RecordCall, encode(t, summary))
	})
	return recorded, err
}

// AddQueued adds to the time that runs have waited for a shared limit.
func (j *Journal) AddQueued(ctx context.Context, queued map[Ref]time.Duration) error {
	return j.write(ctx, func(t *tx) {
		for ref, d := range queued {
			t.addUsage(ref, Usage{Queued: d})
		}
	})
}
