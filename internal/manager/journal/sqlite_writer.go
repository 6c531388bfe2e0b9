package journal

import (
	"context"
	"database/sql"
	"errors"
	"slices"
)

// maxGroup is the most transactions that share one commit.
const maxGroup = 256

// writer is SQLite's one writing connection. It commits all the transactions that are waiting as a
// group, with one fsync.
type writer struct {
	conn       *sql.Conn
	statements *prepared
	disk       *disk
	// Transactions that add rows wait in writes, and those that make room in deletions.
	writes, deletions chan *transaction
	closing, stopped  chan struct{}
	// unsynced is whether the connection is set to commit without an fsync.
	unsynced bool
}

// transaction is one caller's work. Its err is final once done is closed.
type transaction struct {
	work func(querier) error
	err  error
	done chan struct{}
	// needsSync is false for a write of writeUnsynced.
	needsSync bool
}

func startWriter(ctx context.Context, db *sql.DB, dir string) (*writer, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	w := &writer{
		conn: conn, statements: &prepared{prepare: conn.PrepareContext}, disk: &disk{dir: dir, conn: conn},
		writes: make(chan *transaction), deletions: make(chan *transaction),
		closing: make(chan struct{}), stopped: make(chan struct{}),
	}
	go w.serve(context.WithoutCancel(ctx))
	return w, nil
}

func (w *writer) stop() error {
	close(w.closing)
	<-w.stopped
	return errors.Join(w.statements.close(), w.conn.Close())
}

func (w *writer) transact(ctx context.Context, work func(querier) error) error {
	return w.submit(ctx, w.writes, work)
}

func (w *writer) transactDeletion(ctx context.Context, work func(querier) error) error {
	return w.submit(ctx, w.deletions, work)
}

func (w *writer) submit(ctx context.Context, queue chan<- *transaction, work func(querier) error) error {
	t := &transaction{work: work, done: make(chan struct{}), needsSync: ctx.Value(unsyncedKey{}) == nil}
	select {
	case queue <- t:
		<-t.done
		return t.err
	case <-w.closing:
		return sql.ErrConnDone
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *writer) serve(ctx context.Context) {
	defer close(w.stopped)
	for {
		select {
		case first := <-w.writes:
			group := w.gather(first)
			w.commitGroup(ctx, group)
			for _, t := range group {
				close(t.done)
			}
		case t := <-w.deletions:
			t.err = w.commitDeletion(ctx, t.work)
			close(t.done)
		case <-w.closing:
			return
		}
	}
}

// gather adds the transactions that are waiting now.
func (w *writer) gather(first *transaction) []*transaction {
	group := []*transaction{first}
	for len(group) < maxGroup {
		select {
		case t := <-w.writes:
			group = append(group, t)
		default:
			return group
		}
	}
	return group
}

// commitGroup sets the err of each transaction.
func (w *writer) commitGroup(ctx context.Context, group []*transaction) {
	w.disk.limitGrowth(ctx)
	sync := slices.ContainsFunc(group, func(t *transaction) bool { return t.needsSync })
	if len(group) == 1 {
		group[0].err = w.commit(ctx, sync, group[0].work)
		return
	}
	err := w.commit(ctx, sync, func(querier) error {
		for _, t := range group {
			if err := w.runInSavepoint(ctx, t); err != nil {
				return err
			}
		}
		return nil
	})
	switch {
	case IsFull(err): // A small transaction may fit without the large ones.
		for _, t := range group {
			w.commitGroup(ctx, []*transaction{t})
		}
	case err != nil:
		for _, t := range group {
			t.err = err
		}
	}
}

// runInSavepoint undoes a transaction that fails, say on a lost lease, and leaves the rest of its group
// as it is. It returns an error only if the whole group is lost.
func (w *writer) runInSavepoint(ctx context.Context, t *transaction) error {
	if err := w.exec(ctx, "SAVEPOINT one"); err != nil {
		return err
	}
	t.err = t.work(w.statements)
	if t.err != nil {
		// After some errors, such as a full disk, SQLite has rolled everything back, and the savepoint is gone.
		if err := w.exec(ctx, "ROLLBACK TO one"); err != nil {
			return errors.Join(t.err, err)
		}
	}
	return w.exec(ctx, "RELEASE one")
}

// commitDeletion may use the room that is kept from other transactions.
func (w *writer) commitDeletion(ctx context.Context, work func(querier) error) error {
	w.disk.allowGrowth(ctx)
	err := w.commit(ctx, true, work)
	if IsFull(err) {
		w.disk.makeRoom(ctx)
		err = w.commit(ctx, true, work)
	}
	return err
}

// setSync says whether the next commit waits for the disk. In WAL mode a commit that is not synced cannot damage the
// database, and the next one that is synced takes both to the disk.
func (w *writer) setSync(ctx context.Context, sync bool) error {
	if w.unsynced == !sync {
		return nil
	}
	level := "NORMAL"
	if sync {
		level = "FULL"
	}
	// SQLite applies this pragma as it parses it, so it cannot be a prepared statement.
	if _, err := w.conn.ExecContext(ctx, "PRAGMA synchronous = "+level); err != nil {
		return err
	}
	w.unsynced = !sync
	return nil
}

func (w *writer) commit(ctx context.Context, sync bool, work func(querier) error) error {
	if err := w.setSync(ctx, sync); err != nil {
		return err
	}
	if err := w.exec(ctx, "BEGIN IMMEDIATE"); err != nil {
		return err
	}
	err := work(w.statements)
	if err == nil {
		err = w.exec(ctx, "COMMIT")
	}
	if err != nil {
		_ = w.exec(ctx, "ROLLBACK") // It fails where SQLite has rolled back already.
	}
	return err
}

func (w *writer) exec(ctx context.Context, statement string) error {
	_, err := w.statements.ExecContext(ctx, statement)
	return err
}
