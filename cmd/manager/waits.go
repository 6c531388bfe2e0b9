package main

import (
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/internal/manager/journal"
)

// leavingFile is there while the manager that has the SQLite journal finishes its last model calls.
const leavingFile = sqliteDir + "/leaving"

func paused() bool { return os.Getenv("BELAY_PAUSED") == "true" }

// pause only answers the probes, so that there is a Pod to restore in while nothing uses the journal.
func pause(ctx context.Context) error {
	logf.Log.Info("BELAY_PAUSED is set, so nothing runs until it is removed")
	defer answerProbe("/")()
	<-ctx.Done()
	return nil
}

// takeJournal opens the journal for a manager. The successor of a deleted Pod waits for it, since
// exiting would add the kubelet's backoff to the outage.
func takeJournal(ctx context.Context, as journal.Installation) (*journal.Journal, error) {
	defer answerProbe("/healthz")()
	// The kubelet may start the successor before it has told the last manager to stop.
	deadline := time.Now().Add(3 * time.Second)
	leaving := false
	j, err := journal.Open(ctx, journalLocation(), as)
	for errors.Is(err, journal.ErrInUse) && ctx.Err() == nil && (leaving || time.Now().Before(deadline)) {
		_, statErr := os.Stat(leavingFile)
		if statErr == nil && !leaving {
			logf.Log.Info("Waiting for the last manager to finish its model calls")
			leaving = true
		}
		time.Sleep(time.Second / 10)
		j, err = journal.Open(ctx, journalLocation(), as)
	}
	if err == nil && !j.Shared() {
		_ = os.Remove(leavingFile)
		context.AfterFunc(ctx, func() { _ = os.WriteFile(leavingFile, nil, 0o600) })
	}
	return j, err
}

// answerProbe passes the kubelet's probes under a path until stop has returned.
func answerProbe(path string) (stop func()) {
	mux := http.NewServeMux()
	mux.HandleFunc(path, func(http.ResponseWriter, *http.Request) {})
	server := &http.Server{Addr: probeAddress, Handler: mux, ReadHeaderTimeout: time.Minute}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = server.ListenAndServe() // If this fails, the probes fail and the kubelet reports it.
	}()
	return func() {
		_ = server.Close()
		<-stopped
	}
}
