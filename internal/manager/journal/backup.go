package journal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

var (
	// backedUp are the tables of a backup. What the others hold comes back by itself.
	backedUp = append(slices.Clone(scoped), "archives")
	// numbered are the tables with a SERIAL_KEY.
	numbered = []string{"records", "requests", "outbox"}
)

// ErrNotEmpty refuses to restore over work.
var ErrNotEmpty = errors.New("the journal is not empty")

// restoreGap is left after a backup's last ids. Later ones may live on in the names of Events, and
// an Event whose name is taken counts as created.
const restoreGap = 10_000_000

// dialect is the SQL of backups that differs between the databases.
type dialect struct {
	// begin prepares a transaction for a stream that may stall, and exclude keeps other writers out.
	begin, exclude []string
	// lastID and setLastID take a table's name as $1.
	lastID    string
	setLastID string
}

var (
	sqliteDialect = dialect{
		lastID:    `SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = $1`,
		setLastID: `REPLACE INTO sqlite_sequence (rowid, name, seq) VALUES ((SELECT rowid FROM sqlite_sequence WHERE name = $1), $1, $2)`,
	}
	postgresDialect = dialect{
		begin:     []string{`SET LOCAL idle_in_transaction_session_timeout = 0`},
		exclude:   []string{`LOCK TABLE scopes IN EXCLUSIVE MODE`},
		lastID:    `SELECT coalesce(pg_sequence_last_value(pg_get_serial_sequence($1, 'id')::regclass), 0)`,
		setLastID: `SELECT setval(pg_get_serial_sequence($1, 'id'), $2)`,
	}
)

// database is a journal without its driver, whose transactions are short and may be run twice.
type database struct {
	dialect
	db *sql.DB
}

func (s *sqlite) direct() database   { return database{sqliteDialect, s.db} }
func (p *postgres) direct() database { return database{postgresDialect, p.db} }

// once runs work in a transaction that sees one moment.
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
	if work(t); t.err != nil {
		_ = own.Rollback()
		return t.err
	}
	return own.Commit()
}

// export writes the tables' rows that meet a condition.
func (t *tx) export(out io.Writer, sequences map[string]int64, tables []string, where string, args ...any) {
	w := newExportWriter(out)
	t.fail(w.write(line{Format: value[int](t, `SELECT max(version_id) FROM goose_db_version`), Sequences: sequences}))
	for _, table := range tables {
		query := `SELECT * FROM ` + table + ` WHERE ` + where
		if slices.Contains(numbered, table) {
			query += ` ORDER BY id`
		}
		t.each(func(rows *sql.Rows) error {
			row, err := scanRow(rows)
			if err != nil {
				return err
			}
			return w.write(line{Table: table, Row: row})
		}, query, args...)
	}
	if t.err == nil {
		t.fail(w.finish())
	}
}

func scanRow(rows *sql.Rows) (map[string]any, error) {
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	cells, into := make([]any, len(names)), make([]any, len(names))
	for i := range cells {
		into[i] = &cells[i]
	}
	err = rows.Scan(into...)
	row := make(map[string]any, len(names))
	for i, name := range names {
		row[name] = cells[i]
	}
	return row, err
}

func (d database) backup(ctx context.Context, out io.Writer) error {
	return d.once(ctx, nil, func(t *tx) {
		sequences := map[string]int64{}
		for _, table := range numbered {
			sequences[table] = value[int64](t, d.lastID, table)
		}
		t.export(out, sequences, backedUp, `TRUE`)
	})
}

// Backup writes the whole journal as it stands at one moment. It holds up no writer.
func (j *Journal) Backup(ctx context.Context, out io.Writer) error {
	return j.driver.direct().backup(ctx, out)
}

// BackupSQLite is Backup for the journal in a folder, which a manager may have open.
func BackupSQLite(ctx context.Context, dir string, out io.Writer) error {
	path := filepath.Join(dir, "journal.db")
	if _, err := os.Stat(path); err != nil {
		return fmt.Errorf("there is no SQLite journal: %w", err)
	}
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(10000)&_pragma=query_only(1)")
	if err != nil {
		return err
	}
	return errors.Join(database{sqliteDialect, db}.backup(ctx, out), db.Close())
}

// Restore reads an export into the journal, whole or not at all, and returns the number of scopes.
// Unless it is to replace what is there, the journal must be empty. No manager may be using it.
func (j *Journal) Restore(ctx context.Context, in io.Reader, replace bool) (scopes int, err error) {
	d := j.driver.direct()
	err = d.once(ctx, d.exclude, func(t *tx) {
		if held := value[int](t, `SELECT count(*) FROM scopes`); held > 0 && !replace {
			t.fail(fmt.Errorf("%w: it holds %d workflows, tasks or jobs", ErrNotEmpty, held))
			return
		}
		for _, table := range slices.Concat(backedUp, []string{"cursors"}) {
			t.exec(`DELETE FROM ` + table)
		}
		header, err := readExport(in, func(l line) error {
			query, args := l.insertion()
			t.exec(query, args...)
			return t.err
		})
		t.fail(err)
		scopes = value[int](t, `SELECT count(*) FROM scopes`)
		for _, table := range numbered {
			last := max(header.Sequences[table], value[int64](t, d.lastID, table), value[int64](t, `SELECT coalesce(max(id), 0) FROM `+table))
			t.exec(d.setLastID, table, last+restoreGap)
		}
	})
	return scopes, err
}
