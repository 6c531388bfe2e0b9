package command

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"
)

// An isolated task's files end with its Pod. So they are saved while the program runs, and one that is killed starts
// again close to where it was.

const (
	// defaultSaveEvery is the shortest pause between two such saves.
	defaultSaveEvery = 15 * time.Second
	// restFactor lengthens the pause after a slow save, so that the program keeps most of its Pod's time.
	restFactor = 10
)

// saveProgress sends the id of the files whenever they have changed, until stop is called.
func (c Config) saveProgress(ctx context.Context) (saved <-chan string, stop func()) {
	if c.TrySave == nil {
		return nil, func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	ids := make(chan string)
	var saving sync.WaitGroup
	saving.Go(func() { c.saveUntilDone(ctx, ids) })
	return ids, func() {
		cancel()
		saving.Wait()
	}
}

func (c Config) saveUntilDone(ctx context.Context, saved chan<- string) {
	shortest := cmp.Or(c.SaveEvery, defaultSaveEvery)
	pause, last := shortest, c.Assignment.Copy.Files
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		began := time.Now()
		id, err := c.saveStill(ctx)
		pause = max(shortest, restFactor*time.Since(began))
		if err != nil && ctx.Err() == nil {
			slog.Warn("the program's files were not saved", "task", c.Assignment.Task, "cause", err)
		}
		if id == "" || id == last {
			continue
		}
		select {
		case <-ctx.Done():
		case saved <- id:
			last = id
		}
	}
}

// saveStill returns an id only if two saves in a row give it. A single save reads one file after another, and so
// could have a marker without the work that the program has done before it.
func (c Config) saveStill(ctx context.Context) (string, error) {
	const mostSaves = 3
	var before string
	for range mostSaves {
		id, err := c.TrySave(ctx)
		if err != nil {
			return "", err
		}
		if id == before {
			return id, nil
		}
		before = id
	}
	return "", nil
}
