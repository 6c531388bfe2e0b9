package journal

import (
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	sqlitedriver "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// refusalLasts is several times the longest that a runner waits before it tries a write again.
const refusalLasts = 3 * time.Second

type refusal struct {
	err error
	at  time.Time
}

// Unwritable returns the storage's error while writes fail for a reason that reads do not show, such
// as a full disk. It goes by time, since a small write may still fit where a larger one does not.
func (j *Journal) Unwritable() error {
	if last := j.refusal.Load(); last != nil && time.Since(last.at) < refusalLasts {
		return last.err
	}
	return nil
}

// storageFault leaves out whatever one request could cause by its content, which must stall no other.
func storageFault(err error) bool {
	if cause, ok := errors.AsType[*sqlitedriver.Error](err); ok {
		code := cause.Code() & 0xff
		return code == sqlite3.SQLITE_FULL || code == sqlite3.SQLITE_IOERR || code == sqlite3.SQLITE_READONLY
	}
	const diskFull, readOnly = "53100", "25006"
	cause, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (cause.Code == diskFull || cause.Code == readOnly)
}
