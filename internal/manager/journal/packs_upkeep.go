package journal

import (
	"context"
	"database/sql"
	"time"
)

// This file has what the leader needs to delete, prune and move packs.

// upkeepRows bounds the time for which one step holds up other writes.
const upkeepRows = 32

// DropStrayPacks gives up the packs of the scopes that have been deleted. Their bytes are due at once.
func (j *Journal) DropStrayPacks(ctx context.Context, now time.Time) error {
	t := j.read(ctx)
	const strays = `SELECT scope FROM stores WHERE NOT EXISTS (SELECT 1 FROM scopes WHERE scopes.scope = stores.scope)`
	for _, scope := range column[string](t, strays) {
		for more := true; more && t.err == nil; {
			t.fail(j.writeDeletion(ctx, func(t *tx) {
				t.exec(`UPDATE stores SET used = used WHERE scope = $1`, scope) // This waits for a late AddPack.
				packs := t.packs(`scope = $1 LIMIT $2`, scope, upkeepRows)
				for _, p := range packs {
					t.dropPack(p, now)
				}
				more = len(packs) == upkeepRows
				if !more {
					t.exec(`DELETE FROM stores WHERE scope = $1`, scope)
				}
			}))
		}
	}
	return t.err
}

// LooseObjects returns some of the bytes that are due to be deleted, of those in the bucket or of the others.
func (j *Journal) LooseObjects(ctx context.Context, inBucket bool, now time.Time) ([]PackObject, error) {
	var objects []PackObject
	t := j.read(ctx)
	const due = `SELECT name FROM loose_packs WHERE in_bucket = $1 AND due <= $2 LIMIT $3`
	for _, name := range column[string](t, due, flag(inBucket), now.UnixMicro(), upkeepRows) {
		objects = append(objects, PackObject{Name: name, InBucket: inBucket})
	}
	return objects, t.err
}

// ForgetObjects comes after loose bytes have been deleted.
func (j *Journal) ForgetObjects(ctx context.Context, objects []PackObject) error {
	return j.writeDeletion(ctx, func(t *tx) {
		for _, object := range objects {
			t.exec(`DELETE FROM loose_packs WHERE name = $1`, object.Name)
		}
	})
}

// Unpruned is a scope's store as pruning has found it.
type Unpruned struct {
	Scope            string
	version, written int64
}

// unused is true for the store s of a scope that no Pod works for, and whose journal has all its checkpoints.
const unused = `NOT EXISTS (SELECT 1 FROM leases WHERE leases.scope = s.scope)
	AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.scope = s.scope AND jobs.ended = 0)
	AND NOT EXISTS (SELECT 1 FROM archives WHERE archives.scope = s.scope AND archives.away = 1)
	AND NOT EXISTS (SELECT 1 FROM absences WHERE absences.scope = s.scope)`

// UnprunedStores returns those that have got packs since they were last pruned, but none since a time, and whose
// scopes have no lease or job.
func (j *Journal) UnprunedStores(ctx context.Context, since time.Time) (found []Unpruned, err error) {
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) error {
		var u Unpruned
		err := rows.Scan(&u.Scope, &u.version, &u.written)
		found = append(found, u)
		return err
	}, `SELECT s.scope, scopes.version, s.written FROM stores s JOIN scopes ON scopes.scope = s.scope
		WHERE s.written BETWEEN 1 AND $1 AND `+unused, since.UnixMicro())
	return found, t.err
}

// Prune gives up the packs that are neither kept nor needed. It returns ErrStale if the scope has been worked on
// since it was found, since a new checkpoint may rely on any pack.
func (j *Journal) Prune(ctx context.Context, u Unpruned, needed func(digest string) bool, now time.Time) error {
	return j.writeDeletion(ctx, func(t *tx) {
		// The first update changes nothing, but makes a commit that grants a lease wait for this transaction.
		same := t.exec(`UPDATE scopes SET version = version WHERE scope = $1 AND version = $2`, u.Scope, u.version)
		quiet := t.exec(`UPDATE stores AS s SET written = 0 WHERE scope = $1 AND written = $2 AND `+unused,
			u.Scope, u.written)
		if same == 0 || quiet == 0 {
			t.fail(ErrStale)
		}
		for _, p := range t.packs(`scope = $1 AND kept = 0`, u.Scope) {
			if !needed(p.Digest) {
				t.dropPack(p, now)
			}
		}
	})
}

// PacksOutsideBucket returns some of the sound packs whose bytes are in the journal's own storage.
func (j *Journal) PacksOutsideBucket(ctx context.Context) ([]Pack, error) {
	t := j.read(ctx)
	packs := t.packs(`in_bucket = 0 AND damaged = 0 AND scope IN (SELECT scope FROM scopes) ORDER BY id LIMIT $1`,
		upkeepRows)
	return packs, t.err
}

// MovePack comes after BeginPack and the writing of a copy. The old bytes stay until they are due, for those who are
// reading them. It returns ErrStale if the pack has gone meanwhile.
func (j *Journal) MovePack(ctx context.Context, p Pack, to PackObject, due time.Time) error {
	return j.write(ctx, func(t *tx) {
		t.exec(`UPDATE stores SET used = used WHERE scope = $1`, p.Scope) // This waits for other changes of its packs.
		moved := t.exec(`UPDATE packs SET name = $4, in_bucket = $5 WHERE scope = $1 AND digest = $2 AND name = $3`,
			p.Scope, p.Digest, p.Name, to.Name, flag(to.InBucket))
		if moved == 0 {
			t.fail(ErrStale)
		}
		t.claimObject(to)
		t.loosen(p.PackObject, due)
	})
}
