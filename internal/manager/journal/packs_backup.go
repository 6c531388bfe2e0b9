package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// A backup has the bytes of the packs that the journal keeps itself, as rows of piecesTable whichever the database.
// Of those in the bucket it has only the names, as of archived conversations.
const piecesTable = "pack_pieces"

func (t *tx) exportPacks(w *exportWriter, from PackStorage) {
	var piece bytes.Buffer
	for _, p := range t.packs(`in_bucket = 0 ORDER BY id`) {
		for start := int64(0); start < p.Size && t.err == nil; start += pieceSize {
			piece.Reset()
			err := from.Read(t.ctx, p.Name, start, min(pieceSize, p.Size-start), &piece)
			// Its scope was deleted during the backup, or it is damaged. Neither may cost the rest its backup.
			if errors.Is(err, fs.ErrNotExist) {
				log.Info("The backup lacks a pack that is no longer there", "scope", p.Scope, "pack", p.Digest)
				break
			}
			t.fail(err)
			row := map[string]any{"name": p.Name, "start": start, "data": piece.Bytes()}
			t.fail(w.write(line{Table: piecesTable, Row: row}))
		}
	}
}

// packRestorer takes the pieces of a backup. In PostgreSQL they are part of the restore's transaction. Files wait in
// a folder of their own until the whole backup has proved sound.
type packRestorer struct {
	t *tx
	// files and waiting are empty for PostgreSQL.
	files, waiting packFiles
}

func newPackRestorer(t *tx, storage PackStorage) packRestorer {
	r := packRestorer{t: t}
	if files, ok := storage.(packFiles); ok {
		r.files, r.waiting = files, files+".restoring"
		r.discard()
		t.fail(errors.Join(r.files.makeFolder(), r.waiting.makeFolder()))
	}
	// The packs that the restore replaces are deleted, unless the backup has them too.
	t.exec(`INSERT INTO loose_packs (name, in_bucket, due) SELECT name, 0, 0 FROM packs WHERE in_bucket = 0
		ON CONFLICT DO NOTHING`)
	return r
}

func (r packRestorer) add(l line) error {
	name, _ := l.Row["name"].(string)
	start, _ := l.Row["start"].(int64)
	data, _ := l.Row["data"].([]byte)
	if r.files == "" {
		r.t.putPiece(name, start, data)
		return r.t.err
	}
	path, err := r.waiting.path(name)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, start)
	return errors.Join(err, file.Close())
}

// finish makes the packs durable before the rows that name them are committed.
func (r packRestorer) finish() {
	r.t.exec(`DELETE FROM loose_packs WHERE name IN (SELECT name FROM packs)`)
	if r.files == "" || r.t.err != nil {
		return
	}
	waiting, err := os.ReadDir(string(r.waiting))
	r.t.fail(err)
	for _, file := range waiting {
		from := filepath.Join(string(r.waiting), file.Name())
		r.t.fail(syncPath(from))
		if r.t.err == nil {
			r.t.fail(os.Rename(from, filepath.Join(string(r.files), file.Name())))
		}
	}
	r.t.fail(syncPath(string(r.files)))
}

func (r packRestorer) discard() {
	if r.waiting != "" {
		_ = os.RemoveAll(string(r.waiting)) // The next restore tries again.
	}
}
