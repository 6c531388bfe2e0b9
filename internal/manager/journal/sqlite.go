package journal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	_ "modernc.org/sqlite" // registers the driver
)

// ErrInUse means that another process has the SQLite journal open.
var ErrInUse = errors.New("another manager has this SQLite journal open; run one manager, or use PostgreSQL")

// sqlite has one writer, which commits all the transactions that are waiting with one fsync.
type sqlite struct {
	lock    *os.File
	db      *sql.DB
	conn    *sql.Conn
	readers *prepared
	writer  *prepared
	queue   chan transaction
	closing chan struct{}
	stopped chan struct{}
}

type transaction struct {
	work func(querier) error
	done chan error
}

// OpenSQLite opens or creates the journal in a folder, whichever installation's it is.
func OpenSQLite(ctx context.Context, dir string) (*Journal, error) { return openSQLite(ctx, dir, nil) }

func openSQLite(ctx context.Context, dir string, as Installation) (*Journal, error) {
	lock, err := os.OpenFile(filepath.Join(dir, "journal.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %w", ErrInUse, err), lock.Close())
	}
	settings := url.Values{"_pragma": {"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(FULL)",
		"temp_store(MEMORY)", "journal_size_limit(67108864)"}}
	db, err := sql.Open("sqlite", filepath.Join(dir, "journal.db")+"?"+settings.Encode())
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	db.SetMaxOpenConns(5)
	db.SetMaxIdleConns(5)
	s := &sqlite{lock: lock, db: db, readers: &prepared{prepare: db.PrepareContext},
		queue: make(chan transaction), closing: make(chan struct{}), stopped: make(chan struct{})}
	if err = s.direct().admit(ctx, as); err == nil {
		s.conn, err = db.Conn(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close(), lock.Close())
	}
	s.writer = &prepared{prepare: s.conn.PrepareContext}
	go s.serve(context.WithoutCancel(ctx))
	return &Journal{driver: s}, nil
}

func (s *sqlite) reader() querier { return s.readers }

func (s *sqlite) direct() database { return database{sqliteDialect, s.db} }

func (*sqlite) announce(context.Context, querier, []string) error { return nil }

func (s *sqlite) transact(ctx context.Context, work func(querier) error) error {
	t := transaction{work, make(chan error, 1)}
	select {
	case s.queue <- t:
		return <-t.done
	case <-s.closing:
		return sql.ErrConnDone
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *sqlite) serve(ctx context.Context) {
	defer close(s.stopped)
	for {
		var batch []transaction
		select {
		case t := <-s.queue:
			batch = append(batch, t)
		case <-s.closing:
			return
		}
		for more := true; more && len(batch) < 256; {
			select {
			case t := <-s.queue:
				batch = append(batch, t)
			default:
				more = false
			}
		}
		err := s.commit(ctx, batch)
		for _, t := range batch {
			if err != nil && len(batch) > 1 {
				t.done <- s.commit(ctx, []transaction{t}) // alone, so that only the guilty one fails
			} else {
				t.done <- err
			}
		}
	}
}

func (s *sqlite) commit(ctx context.Context, batch []transaction) error {
	_, err := s.writer.ExecContext(ctx, "BEGIN IMMEDIATE")
	for _, t := range batch {
		if err == nil {
			err = t.work(s.writer)
		}
	}
	if err == nil {
		_, err = s.writer.ExecContext(ctx, "COMMIT")
	}
	if err != nil {
		_, _ = s.conn.ExecContext(ctx, "ROLLBACK") // fails where SQLite has rolled back already
	}
	return err
}

func (s *sqlite) close() error {
	close(s.closing)
	<-s.stopped
	return errors.Join(s.writer.close(), s.readers.close(), s.conn.Close(), s.db.Close(), s.lock.Close())
}

// prepared parses each query once.
type prepared struct {
	prepare    func(context.Context, string) (*sql.Stmt, error)
	statements sync.Map
}

func (p *prepared) statement(ctx context.Context, query string) (*sql.Stmt, error) {
	known, ok := p.statements.Load(query)
	if !ok {
		stmt, err := p.prepare(ctx, query)
		if err != nil {
			return nil, err
		}
		if known, ok = p.statements.LoadOrStore(query, stmt); ok {
			_ = stmt.Close()
		}
	}
	return known.(*sql.Stmt), nil
}

func (p *prepared) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	stmt, err := p.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt.ExecContext(ctx, args...)
}

// QueryContext does not pass on a cancellation, which would cost a goroutine for each query.
func (p *prepared) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	stmt, err := p.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt.QueryContext(context.WithoutCancel(ctx), args...)
}

func (p *prepared) close() (err error) {
	for _, stmt := range p.statements.Range {
		err = errors.Join(err, stmt.(*sql.Stmt).Close())
	}
	return err
}
