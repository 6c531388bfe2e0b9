package journal

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"

	"belay.dev/belay/internal/protocol"
)

// Request is a runner's request that has no reply yet.
type Request struct {
	ID  int64
	Run string
	protocol.Request
}

// ErrTooLarge refuses a request that would crowd the inbox, which every pass reads.
var ErrTooLarge = errors.New("a task may have 8 open requests, of 2 MiB each")

// Ask files a request under a lease. A key that the run has used before changes nothing.
func (j *Journal) Ask(ctx context.Context, lease Lease, request protocol.Request) error {
	return j.write(ctx, func(t *tx) {
		t.fence(lease)
		data := encode(t, request)
		if !t.hasRoomFor(lease, request.Key, len(data)) {
			t.fail(ErrTooLarge)
		}
		t.exec(`INSERT INTO requests (scope, run, name, data) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
			lease.Scope, lease.Run, request.Key, data)
		t.notify(topicInbox + lease.Scope)
	})
}

// hasRoomFor applies the limits of ErrTooLarge. The request that ends a task is always taken, with its output.
func (t *tx) hasRoomFor(lease Lease, key string, size int) bool {
	const maxOpen, maxSize = 8, 2 << 20
	if key == protocol.KeyEnd {
		return size <= 8*protocol.MaxOutput
	}
	const countOthers = `SELECT count(*) FROM requests WHERE scope = $1 AND reply IS NULL AND run = $2 AND name <> $3`
	return size <= maxSize && value[int](t, countOthers, lease.Scope, lease.Run, key) < maxOpen
}

// AwaitReply returns the reply to a request, or ErrLeaseLost once the lease is gone.
func (j *Journal) AwaitReply(ctx context.Context, lease Lease, key string) (protocol.Reply, error) {
	const query = `SELECT reply FROM requests WHERE run = $1 AND name = $2 AND reply IS NOT NULL`
	var replies []protocol.Reply
	for len(replies) == 0 {
		if err := j.await(ctx, topicReply+lease.Run, protocol.Heartbeat, func() (bool, error) {
			t := j.read(ctx)
			replies = decoded[protocol.Reply](t, query, lease.Run, key)
			t.fail(j.Holds(ctx, lease))
			return len(replies) > 0, t.err
		}); err != nil {
			return protocol.Reply{}, err
		}
	}
	return replies[0], nil
}

// LastApprovals returns the key of each run's last request for an approval, answered or not.
func (j *Journal) LastApprovals(ctx context.Context, runs []string) (keys []string, err error) {
	t := j.read(ctx)
	for _, run := range runs {
		const query = `SELECT name FROM requests WHERE run = $1 AND name LIKE $2 ORDER BY id DESC LIMIT 1`
		keys = append(keys, column[string](t, query, run, "%"+protocol.ApprovalSuffix)...)
	}
	return keys, t.err
}

// Inbox returns a scope's requests that have no reply, oldest first. Of large results it returns as many as
// fit in memory at once, and more is true if it has left any out.
func (j *Journal) Inbox(ctx context.Context, scope string) (inbox []Request, more bool, err error) {
	const largeResult, mostOfLarge = 16 << 10, 32 << 20
	const query = `SELECT id, run, CASE WHEN name = $2 AND length(data) > $3 THEN NULL ELSE data END
		FROM requests WHERE scope = $1 AND reply IS NULL ORDER BY id`
	type row struct {
		request Request
		data    []byte
	}
	var rows []row
	t := j.read(ctx)
	t.each(func(next *sql.Rows) error {
		var r row
		err := next.Scan(&r.request.ID, &r.request.Run, &r.data)
		rows = append(rows, r)
		return err
	}, query, scope, protocol.KeyEnd, largeResult)

	room := mostOfLarge
	for _, r := range rows {
		if r.data == nil && room <= 0 {
			more = true
			continue
		}
		if r.data == nil {
			r.data = value[[]byte](t, `SELECT data FROM requests WHERE id = $1`, r.request.ID)
			room -= len(r.data)
		}
		t.fail(json.Unmarshal(r.data, &r.request.Request))
		inbox = append(inbox, r.request)
	}
	return inbox, more, t.err
}

// reply also drops the request's body, which the history has by now.
func (t *tx) reply(id int64, reply protocol.Reply) {
	const update = `UPDATE requests SET reply = $2, data = $3 WHERE id = $1 AND reply IS NULL RETURNING run`
	for _, run := range column[string](t, update, id, encode(t, reply), []byte("{}")) {
		t.notify(topicReply + run)
	}
}
