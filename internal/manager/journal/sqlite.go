package journal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"syscall"

	_ "modernc.org/sqlite" // registers the driver
)

// The files of a SQLite journal. SQLite itself names the log and the log's index.
const (
	databaseFile = "journal.db"
	logFile      = databaseFile + "-wal"
	logIndexFile = databaseFile + "-shm"
	lockFile     = "journal.lock"
)

// busyTimeout is how long a connection waits for a lock that another process holds.
const busyTimeout = "busy_timeout(10000)"

// ErrInUse means that another process has the SQLite journal open.
var ErrInUse = errors.New("another manager has this SQLite journal open; run one manager, or use PostgreSQL")

// sqlite has a few connections for reading, and one writer.
type sqlite struct {
	*writer
	lock    *os.File
	db      *sql.DB
	readers *prepared
	packs   packFiles
}

// OpenSQLite opens or creates the journal in a folder, whichever installation's it is.
func OpenSQLite(ctx context.Context, dir string) (*Journal, error) { return openSQLite(ctx, dir, nil) }

func openSQLite(ctx context.Context, dir string, as Installation) (*Journal, error) {
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %w", ErrInUse, err), lock.Close())
	}
	db, err := connectOnAnyDisk(ctx, dir)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	writer, err := startWriter(ctx, db, dir)
	if err != nil {
		return nil, errors.Join(err, db.Close(), lock.Close())
	}
	readers := &prepared{prepare: db.PrepareContext}
	j := &Journal{driver: &sqlite{writer: writer, lock: lock, db: db, readers: readers, packs: packFilesIn(dir)}}
	err = j.driver.direct().admit(ctx, as)
	if IsFull(err) && as != nil {
		err = j.admitOnFullDisk(ctx, as)
	}
	if err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

func connectSQLite(dir string) (*sql.DB, error) {
	settings := url.Values{"_pragma": {busyTimeout, "journal_mode(WAL)", "synchronous(FULL)",
		"temp_store(MEMORY)", "journal_size_limit(67108864)"}}
	db, err := sql.Open("sqlite", filepath.Join(dir, databaseFile)+"?"+settings.Encode())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(5)
	db.SetMaxIdleConns(5)
	return db, nil
}

func (s *sqlite) reader() querier { return s.readers }

func (s *sqlite) direct() database { return database{sqliteDialect, s.db} }

func (s *sqlite) packStorage() PackStorage { return s.packs }

func (*sqlite) announce(context.Context, querier, []string) error { return nil }

func (s *sqlite) close() error {
	return errors.Join(s.stop(), s.readers.close(), s.db.Close(), s.lock.Close())
}
