package journal

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"belay.dev/belay/internal/protocol"
)

// This file is the journal's record of the store: which packs each scope has, and where their bytes are.

// ErrOverQuota refuses a pack that would take its namespace past a quota.
var ErrOverQuota = errors.New("the namespace's quota is used up")

// PackObject names the bytes of a pack. No name is ever used twice.
type PackObject struct {
	Name string
	// InBucket is false for bytes in the journal's own PackStorage.
	InBucket bool
}

// Pack is a durable pack of a scope.
type Pack struct {
	Scope, Digest string
	PackObject
	// Counted is what the pack counts towards the quota.
	Size, Counted int64
	// Kept is true for a pack that pruning leaves.
	Kept, Damaged bool
}

// NewPack is a pack whose bytes have just been written.
type NewPack struct {
	Pack
	Namespace string
	Contents  []byte
	// Quota bounds what all packs of the namespace count.
	Quota int64
	// Lease is nil for a writer that needs none.
	Lease *Lease
}

// BeginPack comes before a pack's bytes are written. Unless AddPack follows, they are deleted when they are due.
func (j *Journal) BeginPack(ctx context.Context, object PackObject, due time.Time) error {
	return j.writeUnsynced(ctx, func(t *tx) { t.loosen(object, due) })
}

func (t *tx) loosen(object PackObject, due time.Time) {
	t.exec(`INSERT INTO loose_packs (name, in_bucket, due) VALUES ($1, $2, $3)
		ON CONFLICT (name) DO UPDATE SET due = $3`, object.Name, flag(object.InBucket), due.UnixMicro())
}

// claimObject fails if the bytes have been deleted already.
func (t *tx) claimObject(object PackObject) {
	if t.exec(`DELETE FROM loose_packs WHERE name = $1`, object.Name) == 0 {
		t.fail(ErrStale)
	}
}

// AddPack makes a pack part of its scope's store. It takes the place of a damaged one with the same digest.
func (j *Journal) AddPack(ctx context.Context, p NewPack, now time.Time) error {
	return j.write(ctx, func(t *tx) {
		if p.Lease != nil {
			t.fence(*p.Lease)
		}
		// This also locks the row, so that one scope's packs change one at a time.
		t.exec(`INSERT INTO stores (scope, namespace, used, written) VALUES ($1, $2, 0, $3)
			ON CONFLICT (scope) DO UPDATE SET written = $3`, p.Scope, p.Namespace, now.UnixMicro())
		for _, same := range t.packs(`scope = $1 AND digest = $2`, p.Scope, p.Digest) {
			p.Kept = p.Kept || same.Kept
			if !same.Damaged {
				t.exec(`UPDATE packs SET kept = $3 WHERE scope = $1 AND digest = $2`, p.Scope, p.Digest, flag(p.Kept))
				t.loosen(p.PackObject, now)
				return
			}
			t.dropPack(same, now)
		}
		if t.storeUse(p.Namespace)+p.Counted > p.Quota {
			t.fail(ErrOverQuota)
		}
		t.claimObject(p.PackObject)
		t.exec(`INSERT INTO packs (scope, digest, name, in_bucket, size, counted, kept, damaged, contents)
			VALUES ($1, $2, $3, $4, $5, $6, $7, 0, $8)`,
			p.Scope, p.Digest, p.Name, flag(p.InBucket), p.Size, p.Counted, flag(p.Kept), p.Contents)
		t.exec(`UPDATE stores SET used = used + $2 WHERE scope = $1`, p.Scope, p.Counted)
	})
}

func (t *tx) dropPack(p Pack, due time.Time) {
	if t.exec(`DELETE FROM packs WHERE scope = $1 AND digest = $2 AND name = $3`, p.Scope, p.Digest, p.Name) > 0 {
		t.exec(`UPDATE stores SET used = used - $2 WHERE scope = $1`, p.Scope, p.Counted)
		t.loosen(p.PackObject, due)
	}
}

// StoreUse returns what the packs of a namespace count towards its quota.
func (j *Journal) StoreUse(ctx context.Context, namespace string) (int64, error) {
	t := j.read(ctx)
	used := t.storeUse(namespace)
	return used, t.err
}

const sumUsed = `SELECT CAST(coalesce(sum(used), 0) AS BIGINT) FROM stores`

func (t *tx) storeUse(namespace string) int64 {
	return value[int64](t, sumUsed+` WHERE namespace = $1`, namespace)
}

// TotalStoreUse is StoreUse for all namespaces together.
func (j *Journal) TotalStoreUse(ctx context.Context) (int64, error) {
	t := j.read(ctx)
	used := value[int64](t, sumUsed)
	return used, t.err
}

// Pack returns one pack of a scope, or ErrNotFound.
func (j *Journal) Pack(ctx context.Context, scope, digest string) (Pack, error) {
	t := j.read(ctx)
	found := t.packs(`scope = $1 AND digest = $2`, scope, digest)
	if len(found) == 0 {
		t.fail(ErrNotFound)
		return Pack{}, t.err
	}
	return found[0], t.err
}

func (t *tx) packs(where string, args ...any) (found []Pack) {
	t.each(func(rows *sql.Rows) error {
		var p Pack
		err := rows.Scan(&p.Scope, &p.Digest, &p.Name, &p.InBucket, &p.Size, &p.Counted, &p.Kept, &p.Damaged)
		found = append(found, p)
		return err
	}, `SELECT scope, digest, name, in_bucket, size, counted, kept, damaged FROM packs WHERE `+where, args...)
	return found
}

// MaxPackPage is about the most that the tables of contents in one page of ListPacks take, in bytes.
const MaxPackPage = 1 << 20

// ListPacks returns a page of the scope's packs whose numbers are above the given one.
func (j *Journal) ListPacks(ctx context.Context, scope string, after int64) (protocol.PackList, error) {
	const pageRows = 512
	var page protocol.PackList
	t := j.read(ctx)
	last, size, rows := after, 0, 0
	t.each(func(row *sql.Rows) error {
		page.More = size >= MaxPackPage || rows == pageRows
		if page.More {
			return nil
		}
		var length int
		err := row.Scan(&last, &length)
		size, rows = size+length, rows+1
		return err
	}, `SELECT id, length(contents) FROM packs WHERE scope = $1 AND id > $2 ORDER BY id LIMIT $3`,
		scope, after, pageRows+1)
	t.each(func(row *sql.Rows) error {
		var p protocol.Pack
		err := row.Scan(&p.Number, &p.Digest, &p.Damaged, &p.Contents)
		page.Packs = append(page.Packs, p)
		return err
	}, `SELECT id, digest, damaged, contents FROM packs WHERE scope = $1 AND id > $2 AND id <= $3 ORDER BY id`,
		scope, after, last)
	page.Earlier = value[int64](t, `SELECT CAST(coalesce(sum(id), 0) AS BIGINT) FROM packs
		WHERE scope = $1 AND id <= $2 AND damaged = 0`, scope, after)
	return page, t.err
}

// MarkDamaged notes that a pack's bytes are missing or altered, so that no later checkpoint relies on them.
func (j *Journal) MarkDamaged(ctx context.Context, p Pack) error {
	return j.write(ctx, func(t *tx) {
		t.exec(`UPDATE packs SET damaged = 1 WHERE scope = $1 AND digest = $2 AND name = $3`, p.Scope, p.Digest, p.Name)
	})
}

// Imports maps each checkpoint of format 2 in a scope's journal to its id in the store, or to "" if it has none.
func (j *Journal) Imports(ctx context.Context, scope string) (map[string]string, error) {
	t := j.read(ctx)
	imports := t.imports(scope)
	const checkpoints = `SELECT data FROM records WHERE scope = $1 AND kind = 'checkpoint'`
	for _, entry := range decoded[protocol.Entry](t, checkpoints, scope) {
		if !protocol.Stored(entry.Text) && imports[entry.Text] == "" {
			imports[entry.Text] = ""
		}
	}
	return imports, t.err
}

func (t *tx) imports(scope string) map[string]string {
	imports := map[string]string{}
	t.each(func(rows *sql.Rows) error {
		var old, stored string
		err := rows.Scan(&old, &stored)
		imports[old] = stored
		return err
	}, `SELECT old_id, new_id FROM imports WHERE scope = $1`, scope)
	return imports
}

// AddImport records an import. The first of a checkpoint stands.
func (j *Journal) AddImport(ctx context.Context, scope string, done protocol.Import) error {
	return j.write(ctx, func(t *tx) {
		t.exec(`INSERT INTO imports (scope, old_id, new_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
			scope, done.Old, done.Stored)
	})
}
