package journal

import (
	"context"
	"errors"
	"fmt"
)

// ErrForeign refuses a manager the journal of another installation. To such a manager every workflow
// in the journal would look deleted.
var ErrForeign = errors.New("the journal belongs to another installation of Belay")

// Installation is one Belay in one cluster, as the journal needs to know it.
type Installation interface {
	// ID stays the same through upgrades and reinstalls.
	ID() string
	// Has reports whether the scope's own object, by UID, is in the cluster.
	Has(ctx context.Context, scope Scope) (bool, error)
	// Lacks is true only where the cluster says that the object is gone. Has is also false where it refuses to say.
	Lacks(ctx context.Context, scope Scope) (bool, error)
	// HasLed reports whether a manager of the installation has ever run on a shared journal.
	HasLed(ctx context.Context) (bool, error)
}

// Location is where a journal is: in PostgreSQL if it has a URL, and otherwise in SQLite in the folder.
type Location struct{ URL, Dir string }

// Open opens or creates the journal of an installation. It returns ErrForeign, and has changed nothing,
// if the journal is another's. A nil Installation opens anybody's journal, which is for adopting one.
func Open(ctx context.Context, where Location, as Installation) (*Journal, error) {
	if where.URL != "" {
		return openPostgres(ctx, where.URL, as)
	}
	return openSQLite(ctx, where.Dir, as)
}

// admit migrates the database and makes it the installation's, unless it is another's. The caller
// keeps other managers from doing the same meanwhile.
func (d database) admit(ctx context.Context, as Installation) error {
	if as == nil {
		return d.migrate(ctx)
	}
	t := &tx{ctx: ctx, q: d.db}
	owner := d.owner(t)
	if owner != "" {
		if owner != as.ID() {
			return foreign(owner, as.ID())
		}
		return d.migrate(ctx)
	}
	recognized, err := d.recognize(t, as)
	if err != nil {
		return err
	}
	// Nobody else can be using a SQLite file, and its volume is in this cluster.
	if !recognized && d.shared {
		return fmt.Errorf("%w, it seems: it names none yet, and none of its work is in this cluster; %s",
			ErrForeign, foreignAdvice)
	}
	if err := d.migrate(ctx); err != nil {
		return err
	}
	return d.once(ctx, nil, func(t *tx) {
		t.setOwner(as.ID())
		if !recognized { // The volume may be a copy, and then the original still needs what is in the bucket.
			t.inherit(`scope IN (SELECT scope FROM archives)`)
		}
	})
}

// owner returns the ID of the journal's installation. A new journal has none, and neither has format 2.
func (d database) owner(t *tx) string {
	if value[int](t, d.countTables, "installation") == 0 {
		return ""
	}
	return value[string](t, `SELECT coalesce(max(id), '') FROM installation`)
}

// recognize judges by its content whether a journal that names no installation can be this one's.
func (d database) recognize(t *tx, as Installation) (bool, error) {
	if value[int](t, d.countTables, "scopes") == 0 {
		return true, t.err
	}
	scopes := t.scopes(selectScopes)
	for _, scope := range scopes {
		has, err := as.Has(t.ctx, scope)
		if has || err != nil {
			return has, err
		}
	}
	if len(scopes) > 0 {
		return false, t.err
	}
	// An empty journal is free, unless a manager is connected to it that cannot be this installation's.
	const listeners = `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query = $1`
	if d.shared && value[int](t, listeners, listenStatement) > 0 {
		return as.HasLed(t.ctx)
	}
	return true, t.err
}

const foreignAdvice = `give this installation a database of its own, or, if the journal has moved here for good, ` +
	`set BELAY_PAUSED=true and run "/manager adopt" in the manager's Pod`

func foreign(owner, own string) error {
	return fmt.Errorf("%w: to %s, and this is %s; %s", ErrForeign, owner, own, foreignAdvice)
}

func (t *tx) setOwner(id string) {
	t.exec(`INSERT INTO installation (one, id) VALUES (1, $1) ON CONFLICT (one) DO UPDATE SET id = $1`, id)
}

// Adopt gives the journal to an installation, whoever had it. Its scopes count as inherited until
// their objects are seen.
func (j *Journal) Adopt(ctx context.Context, id string) error {
	return j.write(ctx, func(t *tx) {
		if j.driver.direct().owner(t) != id {
			t.setOwner(id)
			t.inherit(`TRUE`)
		}
	})
}

// CheckOwner returns ErrForeign if the journal belongs to an installation other than the given one.
func (j *Journal) CheckOwner(ctx context.Context, id string) error {
	t := j.read(ctx)
	owner := j.driver.direct().owner(t)
	if owner != "" && owner != id {
		return foreign(owner, id)
	}
	return t.err
}
