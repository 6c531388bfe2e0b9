package journal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A deletion is a write. SQLite appends every change to its log, and a checkpoint later copies the log into
// the database, which may have to grow for it. On a disk that is full to the last byte neither can happen, so
// nothing could ever be deleted. Two things keep room for deletions:
//
//   - The database may not grow into the last part of the disk, which stays free for the log.
//   - A file holds a reserve, in case something else fills the disk. A deletion that needs it removes it.
//
// The database does not shrink. Later writes use the pages that a deletion has freed.

const (
	reserveFile = "journal.reserve"
	// maxReserve is twice the 1,000 pages of log after which SQLite makes a checkpoint.
	maxReserve = 8 << 20
	// maxLogRoom is twice the largest request that the gateway takes.
	maxLogRoom = 128 << 20
	// plenty is so much free room that no commit needs a closer look.
	plenty = 2 << 30
	// pageSize is SQLite's default, which no journal changes.
	pageSize = 4096
	// maxPages is SQLite's own limit.
	maxPages = 0xfffffffe
)

// disk looks after the room on a SQLite journal's disk. Only the writer uses it. Its methods report no
// errors, since the commit that follows them meets any that matter.
type disk struct {
	dir  string
	conn *sql.Conn
	// reserved is true once the reserve has been taken, and limited while the database has a maximum size.
	reserved, limited bool
}

// space is a disk's room in bytes. A small disk gives an eighth of itself to each of reserve and logRoom.
type space struct{ free, reserve, logRoom int64 }

func measure(dir string) (space, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	if err == nil && stat.Blocks == 0 {
		err = errors.New("the file system does not tell its size")
	}
	eighth := int64(stat.Blocks) * stat.Bsize / 8
	return space{int64(stat.Bavail) * stat.Bsize, min(eighth, maxReserve), min(eighth, maxLogRoom)}, err
}

// limitGrowth comes before each commit that is not a deletion. Past the limit, SQLite reports a full disk.
func (d *disk) limitGrowth(ctx context.Context) {
	space, err := measure(d.dir)
	if err != nil || space.free > plenty && d.reserved {
		d.allowGrowth(ctx)
		return
	}
	var pages int64
	if err := d.conn.QueryRowContext(ctx, "PRAGMA page_count").Scan(&pages); err != nil {
		return
	}
	logSize := d.size(logFile)
	onlyInLog := max(pages*pageSize-d.size(databaseFile), 0)
	room := space.free - onlyInLog - max(space.logRoom-logSize, 0)
	if !d.reserved {
		room -= space.reserve
		if room >= 0 {
			d.takeReserve(space.reserve)
		}
	}
	// Near the end, each commit finds an empty log, which then needs no more than its own room.
	switch {
	case room >= space.logRoom:
	case logSize > space.logRoom:
		_ = checkpoint(ctx, d.conn, "TRUNCATE")
		room += logSize - max(d.size(logFile), space.logRoom)
	default:
		_ = checkpoint(ctx, d.conn, "PASSIVE")
	}
	// A new page takes room twice: in the log, and then in the database.
	d.setMaxPages(ctx, pages+max(room, 0)/2/pageSize)
}

// allowGrowth comes before a deletion, which now and then needs a new page before it has freed one.
func (d *disk) allowGrowth(ctx context.Context) {
	if d.limited {
		d.setMaxPages(ctx, maxPages)
	}
}

func (d *disk) setMaxPages(ctx context.Context, pages int64) {
	if _, err := d.conn.ExecContext(ctx, fmt.Sprint("PRAGMA max_page_count = ", min(pages, maxPages))); err == nil {
		d.limited = pages < maxPages
	}
}

// makeRoom gives up the reserve and empties the log.
func (d *disk) makeRoom(ctx context.Context) {
	releaseReserve(d.dir)
	d.reserved = false
	_ = checkpoint(ctx, d.conn, "TRUNCATE")
}

// takeReserve allocates blocks without writing them, so the file has length 0 and costs a copy nothing.
// A file system that cannot do that goes without a reserve.
func (d *disk) takeReserve(size int64) {
	file, err := os.OpenFile(filepath.Join(d.dir, reserveFile), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	err = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size)
	d.reserved = err == nil || errors.Is(err, unix.EOPNOTSUPP)
}

func releaseReserve(dir string) { _ = os.Remove(filepath.Join(dir, reserveFile)) } // There may be none.

func (d *disk) size(name string) int64 {
	info, err := os.Stat(filepath.Join(d.dir, name))
	if err != nil {
		return 0
	}
	return info.Size()
}

// checkpoint copies the log into the database, in one of SQLite's modes. It hardly waits for readers,
// since one may be a long backup.
func checkpoint(ctx context.Context, conn *sql.Conn, mode string) error {
	_, shortened := conn.ExecContext(ctx, "PRAGMA busy_timeout(50)")
	_, err := conn.ExecContext(ctx, "PRAGMA wal_checkpoint("+mode+")")
	_, restored := conn.ExecContext(ctx, "PRAGMA "+busyTimeout)
	return errors.Join(shortened, err, restored)
}
