package journal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/sys/unix"
)

// PackStorage holds the bytes of packs, by name.
type PackStorage interface {
	// Put returns once the bytes are durable.
	Put(ctx context.Context, name string, content *io.SectionReader) error
	// Read copies a part. It returns fs.ErrNotExist if any of that is missing.
	Read(ctx context.Context, name string, offset, length int64, to io.Writer) error
	// Delete succeeds if the bytes are not there.
	Delete(ctx context.Context, name string) error
}

// PackStorage returns the journal's own: files beside SQLite, or rows in PostgreSQL.
func (j *Journal) PackStorage() PackStorage { return j.driver.packStorage() }

// maxJournalRoom bounds the part of a SQLite journal's disk that packs leave free, which is otherwise a quarter.
const maxJournalRoom = 4 << 30

// RoomForPacks returns how many more bytes of packs the journal's disk can take. Only SQLite knows that.
func (j *Journal) RoomForPacks() (room int64, known bool) {
	files, isFiles := j.PackStorage().(packFiles)
	var disk unix.Statfs_t
	if !isFiles || unix.Statfs(filepath.Dir(string(files)), &disk) != nil || disk.Blocks == 0 {
		return 0, false
	}
	size, free := int64(disk.Blocks)*disk.Bsize, int64(disk.Bavail)*disk.Bsize
	return free - min(size/4, maxJournalRoom), true
}

// packFiles is a folder with a file for each pack.
type packFiles string

func packFilesIn(journalDir string) packFiles { return packFiles(filepath.Join(journalDir, "packs")) }

// packFileName keeps a name from a backup within the folder.
var packFileName = regexp.MustCompile(`^[A-Z0-9]+$`)

func (f packFiles) path(name string) (string, error) {
	if !packFileName.MatchString(name) {
		return "", fmt.Errorf("%.80q is not the name of a pack: %w", name, fs.ErrNotExist)
	}
	return filepath.Join(string(f), name), nil
}

func (f packFiles) makeFolder() error {
	err := os.Mkdir(string(f), 0o700)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return errors.Join(err, syncPath(filepath.Dir(string(f))))
}

func (f packFiles) Put(_ context.Context, name string, content *io.SectionReader) error {
	path, err := f.path(name)
	if err := errors.Join(err, f.makeFolder()); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close(), syncPath(string(f)))
}

func (f packFiles) Read(_ context.Context, name string, offset, length int64, to io.Writer) error {
	path, err := f.path(name)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_, err = io.CopyN(to, io.NewSectionReader(file, offset, length), length)
	if errors.Is(err, io.EOF) {
		return fs.ErrNotExist
	}
	return err
}

func (f packFiles) Delete(_ context.Context, name string) error {
	path, err := f.path(name)
	if err == nil {
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

const (
	// pieceSize is that of a pack's rows in PostgreSQL and of its lines in a backup.
	pieceSize = 256 << 10
	// packConnections is the size of the pool for packs, which keeps uploads from taking the journal's connections.
	packConnections = 4
)

// packRows keeps packs in PostgreSQL.
type packRows struct{ database }

func (r packRows) Put(ctx context.Context, name string, content *io.SectionReader) error {
	return r.once(ctx, nil, func(t *tx) {
		piece := make([]byte, min(pieceSize, content.Size()))
		for start := int64(0); start < content.Size() && t.err == nil; start += pieceSize {
			piece = piece[:min(pieceSize, content.Size()-start)]
			_, err := io.ReadFull(content, piece)
			t.fail(err)
			t.putPiece(name, start, piece)
		}
	})
}

func (t *tx) putPiece(name string, start int64, data []byte) {
	t.exec(`INSERT INTO pack_pieces (name, start, data) VALUES ($1, $2, $3)
		ON CONFLICT (name, start) DO UPDATE SET data = excluded.data`, name, start, data)
}

func (r packRows) Read(ctx context.Context, name string, offset, length int64, to io.Writer) error {
	end := offset + length
	t := &tx{ctx: ctx, q: r.db}
	t.each(func(rows *sql.Rows) error {
		var start int64
		var piece sql.RawBytes
		if err := rows.Scan(&start, &piece); err != nil {
			return err
		}
		pieceEnd := start + int64(len(piece))
		if start > offset || pieceEnd <= offset {
			return fs.ErrNotExist
		}
		written, err := to.Write(piece[offset-start : min(end, pieceEnd)-start])
		offset += int64(written)
		return err
	}, `SELECT start, data FROM pack_pieces WHERE name = $1 AND start > $2 AND start < $3 ORDER BY start`,
		name, offset-pieceSize, end)
	if offset < end {
		t.fail(fs.ErrNotExist)
	}
	return t.err
}

func (r packRows) Delete(ctx context.Context, name string) error {
	_, err := r.db.ExecContext(ctx, `DELETE FROM pack_pieces WHERE name = $1`, name)
	return err
}
