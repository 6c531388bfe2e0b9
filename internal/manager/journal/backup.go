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

	"github.com/jackc/pgx/v5/stdlib"
)

var (
	// backedUp are the tables of a backup. What the others hold comes back by itself.
	backedUp = slices.Concat(scoped, ledgerTables, []string{"archives", "notifications", "triggers", "stores", "packs"})
	// numbered are the tables with a SERIAL_KEY.
	numbered = []string{"records", "requests", "outbox", "triggers", "packs"}
)

// ErrNotEmpty refuses to restore over work.
var ErrNotEmpty = errors.New("the journal is not empty")

// restoreGap is left after a backup's last ids. Later ones may live on in the names of Events, and
// an Event whose name is taken counts as created.
const restoreGap = 10_000_000

func (t *tx) beginExport(out io.Writer, sequences map[string]int64) *exportWriter {
	w := newExportWriter(out)
	t.fail(w.write(line{Format: t.format(), Sequences: sequences}))
	return w
}

// exportRows writes the tables' rows that meet a condition.
func (t *tx) exportRows(w *exportWriter, tables []string, where string, args ...any) {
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
}

func (t *tx) finishExport(w *exportWriter) {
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

func (d database) backup(ctx context.Context, packs PackStorage, out io.Writer) error {
	return d.once(ctx, nil, func(t *tx) {
		t.fail(checkFormat("journal", t.format())) // or tables that this version does not know would be left out
		sequences := map[string]int64{}
		for _, table := range d.existing(t, numbered) {
			sequences[table] = value[int64](t, d.lastID, table)
		}
		tables := d.existing(t, backedUp)
		w := t.beginExport(out, sequences)
		t.exportRows(w, tables, `TRUE`)
		if slices.Contains(tables, "packs") {
			t.exportPacks(w, packs)
		}
		t.finishExport(w)
	})
}

// Backup writes the whole journal as it stands at one moment. It holds up no writer.
func (j *Journal) Backup(ctx context.Context, out io.Writer) error {
	return j.driver.direct().backup(ctx, j.PackStorage(), out)
}

// Backup writes the journal at a location, which managers may have open. It only reads, so the journal
// keeps its format and may be any installation's.
func Backup(ctx context.Context, where Location, out io.Writer) error {
	d, err := connectToRead(where)
	if err != nil {
		return err
	}
	var packs PackStorage = packFilesIn(where.Dir)
	if d.shared {
		packs = packRows{d}
	}
	return errors.Join(d.backup(ctx, packs, out), d.db.Close())
}

func connectToRead(where Location) (database, error) {
	if where.URL != "" {
		config, err := parsePostgresURL(where.URL)
		if err != nil {
			return database{}, err
		}
		return database{postgresDialect, stdlib.OpenDB(*config)}, nil
	}
	if _, err := os.Stat(filepath.Join(where.Dir, movingLogFile)); err == nil {
		return database{}, errors.New("a manager was making room on the journal's disk; " +
			"let it start and finish that first")
	}
	path := filepath.Join(where.Dir, databaseFile)
	if _, err := os.Stat(path); err != nil {
		return database{}, fmt.Errorf("there is no SQLite journal: %w", err)
	}
	db, err := sql.Open("sqlite", path+"?_pragma="+busyTimeout+"&_pragma=query_only(1)")
	return database{sqliteDialect, db}, err
}

// Restore reads an export into the journal, whole or not at all, and returns the number of scopes.
// Unless it is to replace what is there, the journal must be empty. No manager may be using it.
func (j *Journal) Restore(ctx context.Context, in io.Reader, replace bool) (scopes int, err error) {
	d := j.driver.direct()
	err = d.once(ctx, d.exclude, func(t *tx) {
		held := value[int](t, `SELECT count(*) FROM scopes`)
		if held > 0 && !replace {
			t.fail(fmt.Errorf("%w: it holds %d workflows, tasks or jobs", ErrNotEmpty, held))
			return
		}
		packs := newPackRestorer(t, j.PackStorage())
		defer packs.discard()
		for _, table := range slices.Concat(backedUp, []string{"cursors"}) {
			t.exec(`DELETE FROM ` + table)
		}
		header, err := readExport(in, func(l line) error {
			if l.Table == piecesTable {
				return packs.add(l)
			}
			query, args := l.insertion()
			t.exec(query, args...)
			return t.err
		})
		t.fail(err)
		packs.finish()
		t.backfillLedger()
		t.inherit(`TRUE`)
		scopes = value[int](t, `SELECT count(*) FROM scopes`)
		for _, table := range numbered {
			highest := value[int64](t, `SELECT coalesce(max(id), 0) FROM `+table)
			last := max(header.Sequences[table], value[int64](t, d.lastID, table), highest)
			t.exec(d.setLastID, table, last+restoreGap)
		}
	})
	return scopes, err
}
