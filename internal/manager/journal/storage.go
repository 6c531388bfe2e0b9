package journal

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	sqlitedriver "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// faultLasts is several times the longest that a runner waits before it tries a write again.
	faultLasts = 3 * time.Second
	// hangLimit is how long a write may take before the storage counts as failing. It is well under the
	// 30 s after which a runner whose heartbeats are not written would lose its leases.
	hangLimit = 8 * time.Second
)

var errHanging = fmt.Errorf("the database has not finished a write for %s", hangLimit)

// storage knows how the journal's writes have fared.
type storage struct {
	mu sync.Mutex
	// hanging counts the writes that have been under way for more than hangLimit.
	hanging int
	// fault is the last error by which the storage refused a write, and faultAt its time.
	fault   error
	faultAt time.Time
}

// Unwritable returns an error while writes hang, or fail for a reason that reads do not show, such as a
// full disk. It goes by time, since a small write may still fit where a larger one does not.
func (s *storage) Unwritable() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.hanging > 0:
		return errHanging
	case s.fault != nil && time.Since(s.faultAt) < faultLasts:
		return s.fault
	}
	return nil
}

// Full reports whether the journal is Unwritable for lack of room.
func (s *storage) Full() bool { return IsFull(s.Unwritable()) }

// watch runs a write, and notes whether it hangs or is refused.
func (s *storage) watch(write func() error) error {
	timer := time.AfterFunc(hangLimit, func() { s.addHanging(1) })
	err := write()
	// A write that has hung counts a little longer, so that a queue of such writes shows no gap.
	if !timer.Stop() {
		s.noteFault(errHanging)
		s.addHanging(-1)
	}
	if isStorageFault(err) {
		s.noteFault(err)
	}
	return err
}

func (s *storage) addHanging(count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hanging += count
}

func (s *storage) noteFault(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault, s.faultAt = err, time.Now()
}

// PostgreSQL's error codes.
const (
	pgDiskFull = "53100"
	pgReadOnly = "25006"
	pgDeadlock = "40P01"
)

// IsFull reports whether an error of the database is for lack of room.
func IsFull(err error) bool {
	code := sqliteCode(err)
	return code == sqlite3.SQLITE_FULL || code == sqlite3.SQLITE_IOERR_SHMSIZE || postgresCode(err) == pgDiskFull
}

// isStorageFault leaves out whatever one request could cause by its content, which must stall no other.
func isStorageFault(err error) bool {
	const primaryCode = 0xff
	switch sqliteCode(err) & primaryCode {
	case sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_BUSY:
		return true
	}
	return IsFull(err) || postgresCode(err) == pgReadOnly
}

func sqliteCode(err error) int {
	if cause, ok := errors.AsType[*sqlitedriver.Error](err); ok {
		return cause.Code()
	}
	return sqlite3.SQLITE_OK
}

func postgresCode(err error) string {
	if cause, ok := errors.AsType[*pgconn.PgError](err); ok {
		return cause.Code
	}
	return ""
}
