package journal

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// This file opens a journal whose disk is full to the last byte and has no reserve, as format 2 could leave it.
// SQLite's checkpoint cannot help there: it frees the log only after it has copied all of it, and there is no
// room for the copy. So the log is moved into the database page by page, and is cut shorter after each.
// The layouts are those of https://sqlite.org/fileformat2.html#walformat and https://sqlite.org/walformat.html.

const (
	// movingLogFile is the log while it is moved, under a name that SQLite does not read. Until it is gone,
	// the database is incomplete. After a crash the next start goes on with it.
	movingLogFile = "journal.log-moving"

	logHeaderSize = 32
	// A frame is a header and a page. The header starts with the page's number and, in the last frame of a
	// commit, the number of pages in the database.
	frameHeaderSize = 24
	frameSize       = frameHeaderSize + pageSize
	// committedFramesAt is where the log's index has the number of frames that belong to commits.
	committedFramesAt = 16
)

// connectOnAnyDisk connects to the database, and on a nearly full disk first empties the log.
func connectOnAnyDisk(ctx context.Context, dir string) (*sql.DB, error) {
	space, err := measure(dir)
	if err == nil && space.free < space.reserve {
		releaseReserve(dir)
		if err := emptyLog(ctx, dir); err != nil {
			return nil, fmt.Errorf("making room on the journal's full disk: %w", err)
		}
	}
	if err := moveLog(dir); err != nil {
		return nil, fmt.Errorf("making room on the journal's full disk: %w", err)
	}
	return connectSQLite(dir)
}

// emptyLog asks SQLite for a checkpoint, and if that has no room, sets the log aside for moveLog.
func emptyLog(ctx context.Context, dir string) error {
	logPath, indexPath := filepath.Join(dir, logFile), filepath.Join(dir, logIndexFile)
	if _, err := os.Stat(logPath); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	db, err := connectSQLite(dir)
	if err != nil {
		return err
	}
	conn, err := db.Conn(ctx) // To connect, SQLite verifies the log and builds its index anew.
	if err != nil {
		return errors.Join(err, db.Close())
	}
	err = checkpoint(ctx, conn, "TRUNCATE")
	closing := errors.Join(conn.Close(), db.Close())
	if closing != nil || !IsFull(err) {
		return errors.Join(err, closing)
	}

	index, err := os.ReadFile(indexPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // Closing makes a checkpoint too, and that one has found room.
	}
	if err != nil || len(index) < committedFramesAt+4 {
		return errors.Join(errors.New("the log's index cannot be read"), err)
	}
	committed := int64(binary.NativeEndian.Uint32(index[committedFramesAt:]))
	if err := errors.Join(os.Truncate(logPath, frameAt(committed)), syncPath(logPath)); err != nil {
		return err
	}
	return os.Rename(logPath, filepath.Join(dir, movingLogFile))
}

func frameAt(frame int64) int64 { return logHeaderSize + frame*frameSize }

// moveLog moves the log that was set aside, if there is one, into the database.
func moveLog(dir string) error {
	log, err := os.OpenFile(filepath.Join(dir, movingLogFile), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	database, err := os.OpenFile(filepath.Join(dir, databaseFile), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { _ = database.Close() }()

	// The index is of no more use, and its room is enough for the first page.
	if err := errors.Join(os.RemoveAll(filepath.Join(dir, logIndexFile)), syncPath(dir)); err != nil {
		return err
	}
	pages, err := voidOldFrames(log)
	if err != nil {
		return err
	}
	for frame := int64(len(pages)) - 1; frame >= 0; frame-- {
		if pages[frame] == 0 {
			continue
		}
		if err := moveFrame(log, database, frame, pages[frame]); err != nil {
			return err
		}
	}
	return errors.Join(os.Remove(log.Name()), syncPath(dir))
}

// voidOldFrames gives the page number 0 to each frame whose page a later frame has too. Otherwise, after a
// crash, the older would overwrite the newer one that has been moved. It returns each frame's page number.
func voidOldFrames(log *os.File) ([]uint32, error) {
	info, err := log.Stat()
	if err != nil {
		return nil, err
	}
	pages := make([]uint32, max(info.Size()-logHeaderSize, 0)/frameSize)
	later := map[uint32]bool{}
	for frame := int64(len(pages)) - 1; frame >= 0; frame-- {
		var number [4]byte
		if _, err := log.ReadAt(number[:], frameAt(frame)); err != nil {
			return nil, err
		}
		page := binary.BigEndian.Uint32(number[:])
		if !later[page] {
			pages[frame], later[page] = page, true
		} else if _, err := log.WriteAt(make([]byte, len(number)), frameAt(frame)); err != nil {
			return nil, err
		}
	}
	return pages, log.Sync()
}

// moveFrame cuts a frame, and all after it, off the log once its page is safely in the database.
func moveFrame(log, database *os.File, frame int64, page uint32) error {
	content := make([]byte, pageSize)
	if _, err := log.ReadAt(content, frameAt(frame)+frameHeaderSize); err != nil {
		return err
	}
	if _, err := database.WriteAt(content, int64(page-1)*pageSize); err != nil {
		return err
	}
	if err := database.Sync(); err != nil {
		return err
	}
	return errors.Join(log.Truncate(frameAt(frame)), log.Sync())
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// admitOnFullDisk makes room for a migration by deleting the scopes whose objects are gone. Archived ones
// stay: they take little room, and it is for the sweep to say what becomes of their copies.
func (j *Journal) admitOnFullDisk(ctx context.Context, as Installation) error {
	t := j.read(ctx)
	for _, scope := range t.scopes(selectScopes + ` WHERE scope NOT IN (SELECT scope FROM archives WHERE away = 1)`) {
		gone, err := as.Lacks(ctx, scope)
		if gone {
			log.Info("The disk is too full to upgrade the journal; deleting that of a missing object",
				"kind", scope.Kind, "namespace", scope.Namespace, "name", scope.Name, "uid", scope.ID)
			err = j.deleteInPieces(ctx, scope.ID)
		}
		t.fail(err)
	}
	// The migration does not go through the writer, and needs the room that the log has taken.
	_, _ = j.driver.direct().db.ExecContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)")
	t.fail(j.driver.direct().admit(ctx, as))
	if IsFull(t.err) {
		return fmt.Errorf("%w; delete some workflows, or give the journal a larger volume", t.err)
	}
	return t.err
}
