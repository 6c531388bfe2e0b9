package journal

import (
	"context"
	"database/sql"
	"slices"

	"github.com/pressly/goose/v3"
)

// dialect is the SQL that differs between the databases.
type dialect struct {
	// shared is true if several managers may use the database at once.
	shared bool
	goose  goose.Dialect
	// serialKey is the type of a primary key that numbers its rows.
	serialKey string
	// begin prepares a transaction for a stream that may stall, and exclude keeps other writers out.
	begin, exclude []string
	// countTables, lastID and setLastID take a table's name as $1.
	countTables, lastID, setLastID string
}

var (
	sqliteDialect = dialect{
		goose:       goose.DialectSQLite3,
		serialKey:   `INTEGER PRIMARY KEY AUTOINCREMENT`,
		countTables: `SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name = $1`,
		lastID:      `SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = $1`,
		setLastID: `REPLACE INTO sqlite_sequence (rowid, name, seq)
			VALUES ((SELECT rowid FROM sqlite_sequence WHERE name = $1), $1, $2)`,
	}
	postgresDialect = dialect{
		shared:      true,
		goose:       goose.DialectPostgres,
		serialKey:   `BIGSERIAL PRIMARY KEY`,
		begin:       []string{`SET LOCAL idle_in_transaction_session_timeout = 0`},
		exclude:     []string{`LOCK TABLE scopes IN EXCLUSIVE MODE`},
		countTables: `SELECT count(to_regclass($1))`,
		lastID:      `SELECT coalesce(pg_sequence_last_value(pg_get_serial_sequence($1, 'id')::regclass), 0)`,
		setLastID:   `SELECT setval(pg_get_serial_sequence($1, 'id'), $2)`,
	}
)

// database reaches the journal's tables without the driver, whose transactions must be short and may
// be run twice. Migrations, exports and restores use it.
type database struct {
	dialect
	db *sql.DB
}

// once runs work in a transaction that sees one moment, after the given statements.
func (d database) once(ctx context.Context, first []string, work func(*tx)) error {
	own, err := d.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return err
	}
	t := &tx{ctx: ctx, q: &prepared{prepare: own.PrepareContext}}
	for _, statement := range slices.Concat(d.begin, first) {
		_, err := own.ExecContext(ctx, statement)
		t.fail(err)
	}
	work(t)
	if t.err != nil {
		_ = own.Rollback()
		return t.err
	}
	return own.Commit()
}

// existing leaves out the tables that a journal of an earlier format does not have yet.
func (d database) existing(t *tx, tables []string) []string {
	return slices.DeleteFunc(slices.Clone(tables), func(table string) bool {
		return value[int](t, d.countTables, table) == 0
	})
}
