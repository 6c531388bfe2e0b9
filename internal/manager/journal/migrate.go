package journal

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
	"strings"

	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrationFiles embed.FS

// migrationNames are in the order of their numbers. A journal's format is how many of them it has had.
var migrationNames, _ = fs.Glob(migrationFiles, "migrations/*.sql") // only a malformed pattern fails

// migrate applies the migrations that the database lacks, each in a transaction of its own.
func (d database) migrate(ctx context.Context) error {
	var migrations []*goose.Migration
	for i, name := range migrationNames {
		up := &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error { return d.runFile(ctx, tx, name) }}
		migrations = append(migrations, goose.NewGoMigration(int64(i+1), up, nil))
	}
	provider, err := goose.NewProvider(d.goose, d.db, nil, goose.WithGoMigrations(migrations...))
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return fmt.Errorf("migrating the journal: %w", err)
	}
	format, err := provider.GetDBVersion(ctx)
	if err != nil {
		return err
	}
	return checkFormat("journal", int(format))
}

func (d database) runFile(ctx context.Context, own *sql.Tx, name string) error {
	text, err := migrationFiles.ReadFile(name)
	if err != nil {
		return err
	}
	if _, err := own.ExecContext(ctx, strings.ReplaceAll(string(text), "SERIAL_KEY", d.serialKey)); err != nil {
		return err
	}
	t := &tx{ctx: ctx, q: &prepared{prepare: own.PrepareContext}}
	if strings.HasSuffix(name, "_ledger.sql") {
		// The two databases have no common way to read JSON, so this step is not in the file.
		t.backfillLedger()
	}
	return t.err
}

// checkFormat refuses a journal or an export that a later version has written.
func checkFormat(what string, format int) error {
	if format > len(migrationNames) {
		return fmt.Errorf("the %s has format %d, and this Belay knows formats up to %d; run a newer Belay",
			what, format, len(migrationNames))
	}
	return nil
}

func (t *tx) format() int { return value[int](t, `SELECT max(version_id) FROM goose_db_version`) }
