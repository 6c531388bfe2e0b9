package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
	"sigs.k8s.io/controller-runtime/pkg/client/config"

	"belay.dev/belay/internal/manager"
	"belay.dev/belay/internal/manager/journal"
)

const sqliteDir = "/var/lib/belay"

func journalLocation() journal.Location {
	return journal.Location{URL: strings.TrimSpace(os.Getenv("BELAY_JOURNAL_URL")), Dir: sqliteDir}
}

func ownNamespace() string { return cmp.Or(os.Getenv("POD_NAMESPACE"), "belay-system") }

// command runs beside the manager, through kubectl exec.
func command(ctx context.Context, args string) error {
	switch args {
	case "backup":
		return backup(ctx)
	case "restore":
		return restore(ctx, false)
	case "restore --replace":
		return restore(ctx, true)
	case "adopt":
		return adopt(ctx)
	}
	return fmt.Errorf(`%q is not a command; there are "backup > FILE", "restore [--replace] < FILE" and "adopt"`, args)
}

func backup(ctx context.Context) error {
	if term.IsTerminal(int(os.Stdout.Fd())) {
		return errors.New("a terminal would garble the backup; " +
			"run kubectl exec without -t, and send its output to a file")
	}
	return journal.Backup(ctx, journalLocation(), os.Stdout)
}

// pausedInstallation returns this manager's installation, for a command that needs the journal to itself.
func pausedInstallation(ctx context.Context) (*manager.Installation, error) {
	if !paused() {
		return nil, errors.New("the manager is using the journal; " +
			"first run: kubectl set env deployment/belay-manager BELAY_PAUSED=true")
	}
	cluster, err := config.GetConfig()
	if err != nil {
		return nil, err
	}
	return manager.Identify(ctx, cluster, ownNamespace())
}

func adopt(ctx context.Context) error {
	installation, err := pausedInstallation(ctx)
	if err != nil {
		return err
	}
	j, err := journal.Open(ctx, journalLocation(), nil)
	if err != nil {
		return err
	}
	if err := errors.Join(j.Adopt(ctx, installation.ID()), j.Close()); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "The journal now belongs to this installation, %s.\n", installation.ID())
	return nil
}

func restore(ctx context.Context, replace bool) error {
	installation, err := pausedInstallation(ctx)
	if err != nil {
		return err
	}
	j, err := journal.Open(ctx, journalLocation(), installation)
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
