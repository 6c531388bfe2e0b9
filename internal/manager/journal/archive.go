package journal

import (
	"context"
	"database/sql"
	"io"
	"slices"
	"strings"
	"time"

	"belay.dev/belay/internal/protocol"
)

// A scope's bulk is its conversations and model calls: the records of other kinds than these, and
// the table calls. Only the bulk leaves for the archive. State, outputs and usage stay.
var keptKinds = []string{protocol.RecordState, protocol.RecordOutput, protocol.RecordCreated, protocol.RecordJob}

var bulkRecords = `records WHERE scope = $1 AND kind NOT IN ('` + strings.Join(keptKinds, `', '`) + `')`

// IsBulk reports whether records of a kind leave for the archive.
func IsBulk(kind string) bool { return !slices.Contains(keptKinds, kind) }

// Extent tells one content of a scope from another: only a commit removes rows, and it moves the Version.
type Extent struct {
	Version int64
	// Bulk is the number of rows that can leave.
	Bulk int64
}

// Copy is what the journal knows of a scope in the archive. It is zero for one that was never there.
type Copy struct {
	Scope string
	// Folder has all the scope's exports, and Digest is the SHA-256 of the last that was verified.
	Folder, Digest string
	// Extent is the scope's just before its bulk left, but with the Version that leaving gave it.
	Extent
	// Away is true while the journal lacks the bulk.
	Away bool
}

// Extent returns the scope's present extent.
func (j *Journal) Extent(ctx context.Context, scope string) (Extent, error) {
	t := j.read(ctx)
	extent := t.extent(scope)
	return extent, t.err
}

func (t *tx) extent(scope string) Extent {
	version := value[int64](t, `SELECT version FROM scopes WHERE scope = $1`, scope)
	const countCalls = `SELECT count(*) FROM calls WHERE scope = $1`
	return Extent{version, value[int64](t, `SELECT (SELECT count(*) FROM `+bulkRecords+`) + (`+countCalls+`)`, scope)}
}

// Quiet returns the scopes that have their bulk, and have been neither written nor recalled since a time.
// It leaves out those whose objects are not known to be in the cluster.
func (j *Journal) Quiet(ctx context.Context, since time.Time) ([]Scope, error) {
	t := j.read(ctx)
	scopes := t.scopes(selectScopes+` s
		WHERE NOT EXISTS (SELECT 1 FROM archives a WHERE a.scope = s.scope AND (a.away = 1 OR a.at > $1))
		AND NOT EXISTS (SELECT 1 FROM absences WHERE absences.scope = s.scope)
		AND (SELECT at FROM records r WHERE r.scope = s.scope ORDER BY id DESC LIMIT 1) <= $1`, since.UnixMicro())
	return scopes, t.err
}

// Export writes all of a scope's rows as they stand at one moment. The same rows give the same bytes,
// so that an upload which is tried again makes no second object.
func (j *Journal) Export(ctx context.Context, scope string, out io.Writer) (extent Extent, err error) {
	err = j.driver.direct().once(ctx, nil, func(t *tx) {
		extent = t.extent(scope)
		w := t.beginExport(out, nil)
		t.exportRows(w, scoped, `scope = $1`, scope)
		t.finishExport(w)
	})
	return extent, err
}

// Copy returns what is known of a scope in the archive.
func (j *Journal) Copy(ctx context.Context, scope string) (Copy, error) {
	found, err := j.copies(ctx, `scope = $1`, scope)
	return append(found, Copy{})[0], err
}

// StrayCopies returns those of the scopes that have been deleted.
func (j *Journal) StrayCopies(ctx context.Context) ([]Copy, error) {
	return j.copies(ctx, `NOT EXISTS (SELECT 1 FROM scopes WHERE scopes.scope = archives.scope)`)
}

func (j *Journal) copies(ctx context.Context, where string, args ...any) (found []Copy, err error) {
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) error {
		var c Copy
		err := rows.Scan(&c.Scope, &c.Folder, &c.Digest, &c.Version, &c.Bulk, &c.Away)
		found = append(found, c)
		return err
	}, `SELECT scope, folder, digest, version, bulk, away FROM archives WHERE `+where, args...)
	return found, t.err
}

// BeginCopy comes before the first upload, so that whatever reaches the folder is deleted one day.
func (j *Journal) BeginCopy(ctx context.Context, scope, folder string) error {
	return j.write(ctx, func(t *tx) {
		t.exec(`INSERT INTO archives (scope, folder, digest, version, bulk, away, at) VALUES ($1, $2, '', 0, 0, 0, 0)
			ON CONFLICT DO NOTHING`, scope, folder)
	})
}

// ForgetCopy comes after a stray copy's folder is emptied.
func (j *Journal) ForgetCopy(ctx context.Context, scope string) error {
	return j.writeDeletion(ctx, func(t *tx) {
		// The first two are for a recall that ran beside the scope's deletion.
		for _, table := range []string{"records", "calls", "archives"} {
			t.exec(`DELETE FROM `+table+` WHERE scope = $1`, scope)
		}
	})
}

// Evict deletes the bulk that a verified export holds. It returns ErrStale if the scope is no longer
// as it was exported, or is in use. It moves the version, so a pass that began before cannot commit.
func (j *Journal) Evict(ctx context.Context, scope, digest string, exported Extent) error {
	return j.writeDeletion(ctx, func(t *tx) {
		t.advance(Scope{ID: scope, Version: exported.Version})
		deleted := t.exec(`DELETE FROM `+bulkRecords, scope) + t.exec(`DELETE FROM calls WHERE scope = $1`, scope)
		noted := t.exec(`UPDATE archives SET digest = $2, version = $3, bulk = $4, away = 1
			WHERE scope = $1 AND away = 0`, scope, digest, exported.Version+1, deleted)
		leases := value[int](t, `SELECT count(*) FROM leases WHERE scope = $1`, scope)
		if deleted != exported.Bulk || noted == 0 || leases > 0 {
			t.fail(ErrStale)
		}
	})
}

// Recall brings the bulk back from the export that has the copy's Digest, which the caller must have
// checked. It writes in pieces, so as not to hold up other scopes, and may be cut off and called again.
// ErrStale means that another recall was quicker, or that the scope is gone.
func (j *Journal) Recall(ctx context.Context, c Copy, export io.Reader, now time.Time) error {
	const maxRows, maxBytes = 500, 1 << 20
	var piece []line
	size := 0
	_, err := readExport(export, func(row line) error {
		kind, _ := row.Row["kind"].(string)
		if row.Table == "calls" || row.Table == "records" && IsBulk(kind) {
			data, _ := row.Row["data"].([]byte)
			reply, _ := row.Row["reply"].([]byte)
			piece = append(piece, row)
			size += len(data) + len(reply)
		}
		if len(piece) < maxRows && size < maxBytes {
			return nil
		}
		full := piece
		piece, size = nil, 0
		return j.recallPiece(ctx, c, full, true, now)
	})
	if err != nil {
		return err
	}
	return j.recallPiece(ctx, c, piece, false, now)
}

// recallPiece inserts rows of an archived scope. The scope stays away while more are to come.
func (j *Journal) recallPiece(ctx context.Context, c Copy, rows []line, more bool, now time.Time) error {
	return j.write(ctx, func(t *tx) {
		noted := t.exec(`UPDATE archives SET away = $3, at = $4 WHERE scope = $1 AND version = $2 AND away = 1
			AND EXISTS (SELECT 1 FROM scopes WHERE scope = $1)`, c.Scope, c.Version, flag(more), now.UnixMicro())
		if noted == 0 {
			t.fail(ErrStale)
		}
		for _, row := range rows {
			query, args := row.insertion()
			t.exec(query+` ON CONFLICT DO NOTHING`, args...)
		}
	})
}
