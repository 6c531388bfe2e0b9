package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"belay.dev/belay/internal/manager/journal"
)

const sqliteDir = "/var/lib/belay"

func postgresURL() string { return strings.TrimSpace(os.Getenv("BELAY_JOURNAL_URL")) }

func openJournal(ctx context.Context) (*journal.Journal, error) {
	if postgresURL() != "" {
		return journal.OpenPostgres(ctx, postgresURL())
	}
	return journal.OpenSQLite(ctx, sqliteDir)
}

// command runs beside the manager, through kubectl exec.
func command(ctx context.Context, args string) error {
	switch args {
	case "backup":
		return backup(ctx)
	case "restore":
		return restore(ctx, false)
	case "restore --replace":
		return restore(ctx, true)
	}
	return fmt.Errorf(`%q is not a command; there are "backup > FILE" and "restore [--replace] < FILE"`, args)
}

func backup(ctx context.Context) error {
	if term.IsTerminal(int(os.Stdout.Fd())) {
		return errors.New("a terminal would garble the backup; run kubectl exec without -t, and send its output to a file")
	}
	if postgresURL() == "" {
		return journal.BackupSQLite(ctx, sqliteDir, os.Stdout)
	}
	j, err := openJournal(ctx)
	if err != nil {
		return err
	}
	return errors.Join(j.Backup(ctx, os.Stdout), j.Close())
}

func restore(ctx context.Context, replace bool) error {
	if !paused() {
		return errors.New("the manager is using the journal; first run: kubectl set env deployment/belay-manager BELAY_PAUSED=true")
	}
	j, err := openJournal(ctx)
	if err != nil {
		return err
	}
	scopes, err := j.Restore(ctx, os.Stdin, replace)
	switch {
	case errors.Is(err, journal.ErrNotEmpty):
		err = fmt.Errorf("%w; to discard them, add --replace", err)
	case errors.Is(err, journal.ErrDamaged):
		err = fmt.Errorf("%w; nothing was changed (kubectl exec passes a file on only with -i)", err)
	case err == nil:
		fmt.Fprintf(os.Stderr, "Restored the journals of %d workflows, tasks and jobs.\n", scopes)
	}
	return errors.Join(err, j.Close())
}
