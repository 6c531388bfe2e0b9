// Package journal is the durable history of all work, and the source of truth for its state.
// One body of SQL serves SQLite and PostgreSQL. A write returns only once it is on disk.
//
// The words of this package:
//
//   - A scope is a workflow, a lone task or a lone job, by its UID. Everything belongs to one, and is deleted with it.
//   - A run is one attempt at a task, and a lease is one Pod's right to write to a run.
//   - A record is a line of a scope's history. An entry is a record that a runner has written.
//   - A try is one sending of a model call. A call may have several, and the first whole reply counts.
//   - The ledger has what was spent, by scope, AgentModel and day. It outlives the scopes.
//   - A pack holds files of a scope. The journal names it, and keeps its bytes too unless they are in a bucket.
//   - An export is a file of rows: a backup of the whole journal, or an archived copy of one scope.
//   - An installation is one Belay in one cluster. A journal belongs to one.
package journal

import (
	"context"
	"database/sql"
	"errors"

	logf "sigs.k8s.io/controller-runtime/pkg/log"
)

var log = logf.Log.WithName("journal")

// The errors that callers act on.
var (
	ErrNotFound = errors.New("not in the journal")
	// ErrLeaseLost refuses a write under a lease that has been taken away.
	ErrLeaseLost = errors.New("the lease is lost")
	// ErrStale refuses a commit that was decided on an old version of its scope.
	ErrStale = errors.New("the scope has changed since it was read")
)

// Ref says what a record is about.
type Ref struct {
	Scope string
	// Task is the name of the AgentTask or BackgroundJob.
	Task string
	Run  string
}

// Journal is safe for concurrent use.
type Journal struct {
	hub
	storage
	driver driver
}

// driver is what differs between the databases.
type driver interface {
	reader() querier
	// transact runs work in a transaction, possibly more than once.
	transact(ctx context.Context, work func(querier) error) error
	// transactDeletion is transact for work that makes room, and so must succeed on a full disk.
	transactDeletion(ctx context.Context, work func(querier) error) error
	// announce tells other managers of topics when the transaction commits.
	announce(ctx context.Context, q querier, topics []string) error
	direct() database
	packStorage() PackStorage
	close() error
}

type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Close releases the database.
func (j *Journal) Close() error { return j.driver.close() }

// Shared reports whether other managers may be using the journal too.
func (j *Journal) Shared() bool { return j.driver.direct().shared }

// tx runs statements, and keeps the first error so that a list of them needs one check.
type tx struct {
	ctx    context.Context
	q      querier
	err    error
	topics []string
}

// read returns a tx for queries outside any transaction.
func (j *Journal) read(ctx context.Context) *tx { return &tx{ctx: ctx, q: j.driver.reader()} }

// write runs work in a transaction and then wakes the watchers of the topics that it touched.
// Work may be run again, so it must keep nothing from an earlier run.
func (j *Journal) write(ctx context.Context, work func(*tx)) error {
	return j.watch(func() error { return j.run(ctx, j.driver.transact, work) })
}

// writeDeletion is write for work that makes room. A large deletion takes long, so it does not count as hanging.
func (j *Journal) writeDeletion(ctx context.Context, work func(*tx)) error {
	return j.run(ctx, j.driver.transactDeletion, work)
}

type transactFunc func(ctx context.Context, work func(querier) error) error

func (j *Journal) run(ctx context.Context, transact transactFunc, work func(*tx)) error {
	var t *tx
	err := transact(ctx, func(q querier) error {
		// In SQLite the transaction is shared, and an interrupted statement would undo all of it.
		t = &tx{ctx: ctx, q: q}
		if !j.Shared() {
			t.ctx = context.WithoutCancel(ctx)
		}
		work(t)
		if t.err != nil {
			return t.err
		}
		return j.driver.announce(t.ctx, q, t.topics)
	})
	if err == nil {
		j.publish(t.topics...)
	}
	return err
}

// unsyncedKey marks the context of a write that need not wait for the disk.
type unsyncedKey struct{}

// writeUnsynced is write for what must outlive the manager's process, but may be lost with the database's machine.
func (j *Journal) writeUnsynced(ctx context.Context, work func(*tx)) error {
	return j.write(context.WithValue(ctx, unsyncedKey{}, true), func(t *tx) {
		if j.Shared() {
			t.skipSync()
		}
		work(t)
	})
}

// exec returns the number of rows that the statement changed.
func (t *tx) exec(query string, args ...any) int64 {
	if t.err != nil {
		return 0
	}
	result, err := t.q.ExecContext(t.ctx, query, args...)
	if err != nil {
		t.err = err
		return 0
	}
	var changed int64
	changed, t.err = result.RowsAffected()
	return changed
}

// each calls scan for every row of the query.
func (t *tx) each(scan func(*sql.Rows) error, query string, args ...any) {
	if t.err != nil {
		return
	}
	rows, err := t.q.QueryContext(t.ctx, query, args...)
	if err != nil {
		t.err = err
		return
	}
	for err == nil && rows.Next() {
		err = scan(rows)
	}
	t.fail(errors.Join(err, rows.Err(), rows.Close()))
}

func (t *tx) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

func (t *tx) notify(topic string) { t.topics = append(t.topics, topic) }

// column returns the values of a query of one column.
func column[T any](t *tx, query string, args ...any) []T {
	var values []T
	t.each(func(rows *sql.Rows) error {
		values = append(values, *new(T))
		return rows.Scan(&values[len(values)-1])
	}, query, args...)
	return values
}

// value returns the result of a query of one column, and fails with ErrNotFound if it has no row.
func value[T any](t *tx, query string, args ...any) (v T) {
	values := column[T](t, query, args...)
	if len(values) == 0 {
		t.fail(ErrNotFound)
		return v
	}
	return values[0]
}
