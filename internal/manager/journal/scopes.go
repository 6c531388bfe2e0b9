package journal

import (
	"context"
	"database/sql"
	"time"

	"belay.dev/belay/internal/protocol"
)

// scoped are the tables whose rows belong to a scope.
var scoped = []string{"scopes", "records", "leases", "runners", "requests", "outbox", "usage", "jobs", "calls",
	"flights", "sent_calls", "imports"}

// Scope is a workflow, a lone task or a lone job.
type Scope struct {
	ID        string
	Namespace string
	Kind      string
	Name      string
	// Version counts the scope's commits.
	Version int64
}

// Commit is all that one pass of the controller decided. It is written whole or not at all.
type Commit struct {
	// Scope has the Version on which the decisions rest.
	Scope   Scope
	Records []protocol.Record
	Events  []Event
	Replies map[int64]protocol.Reply
	// Revoke are the ids of leases to take away.
	Revoke []string
	Grant  []Lease
	// Completed are runs whose recorded model calls nobody will ask for again.
	Completed []string
	// Notifications join the queue of messages.
	Notifications []Notification
	Attribution   Attribution
}

// Commit returns ErrStale if another commit came first, which fences a deposed leader.
//
// It does not wait for a database that hangs, so that the controller can show that in status. The commit
// may then still land, as it may after any error but ErrStale.
func (j *Journal) Commit(ctx context.Context, c Commit) error {
	result := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		result <- j.commit(ctx, c)
	}()
	select {
	case err := <-result:
		return err
	case <-time.After(hangLimit):
		return errHanging
	}
}

func (j *Journal) commit(ctx context.Context, c Commit) error {
	return j.write(ctx, func(t *tx) {
		t.advance(c.Scope)
		t.attribute(c.Scope.ID, c.Attribution)
		for _, id := range c.Revoke {
			for _, pod := range column[string](t, `DELETE FROM leases WHERE id = $1 RETURNING pod`, id) {
				t.notify(topicPod + pod)
			}
		}
		for _, lease := range c.Grant {
			t.grant(lease)
		}
		for _, r := range c.Records {
			t.record(Ref{c.Scope.ID, r.Task, r.RunID}, r.Kind, r.Data)
		}
		for _, event := range c.Events {
			t.event(c.Scope.ID, event)
		}
		t.enqueue(c.Notifications)
		for id, reply := range c.Replies {
			t.reply(id, reply)
		}
		for _, run := range c.Completed {
			t.exec(`DELETE FROM calls WHERE run = $1`, run)
		}
	})
}

// advance moves the scope from the given version to the next, creating it at version 0.
func (t *tx) advance(s Scope) {
	var changed int64
	if s.Version == 0 {
		changed = t.exec(`INSERT INTO scopes (scope, namespace, kind, name, version) VALUES ($1, $2, $3, $4, 1)
			ON CONFLICT DO NOTHING`, s.ID, s.Namespace, s.Kind, s.Name)
		t.addLedgerScope(s)
	} else {
		changed = t.exec(`UPDATE scopes SET version = version + 1 WHERE scope = $1 AND version = $2`, s.ID, s.Version)
	}
	if changed == 0 {
		t.fail(ErrStale)
	}
}

// State returns a scope's version and its state records, in order. An unknown scope has version 0.
func (j *Journal) State(ctx context.Context, scope string) (int64, []protocol.Record, error) {
	t := j.read(ctx)
	// The version is read first: if a commit comes between, the next one here is refused.
	version := value[int64](t, `SELECT coalesce(max(version), 0) FROM scopes WHERE scope = $1`, scope)
	var records []protocol.Record
	t.each(func(rows *sql.Rows) error {
		r, err := scanRecord(rows)
		records = append(records, r.Record)
		return err
	}, selectRecords+`scope = $1 AND kind = 'state' ORDER BY id`, scope)
	return version, records, t.err
}

const selectScopes = `SELECT scope, namespace, kind, name, version FROM scopes`

// Scopes lists every scope.
func (j *Journal) Scopes(ctx context.Context) ([]Scope, error) {
	t := j.read(ctx)
	scopes := t.scopes(selectScopes)
	return scopes, t.err
}

// Scope returns one scope, or ErrNotFound.
func (j *Journal) Scope(ctx context.Context, id string) (Scope, error) {
	t := j.read(ctx)
	found := t.scopes(selectScopes+` WHERE scope = $1`, id)
	if len(found) == 0 {
		t.fail(ErrNotFound)
		return Scope{}, t.err
	}
	return found[0], t.err
}

func (t *tx) scopes(query string, args ...any) []Scope {
	var scopes []Scope
	t.each(func(rows *sql.Rows) error {
		var s Scope
		err := rows.Scan(&s.ID, &s.Namespace, &s.Kind, &s.Name, &s.Version)
		scopes = append(scopes, s)
		return err
	}, query, args...)
	return scopes
}
