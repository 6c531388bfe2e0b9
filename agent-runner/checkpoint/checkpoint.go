// Package checkpoint saves the workspace's files in the manager's store, and restores them from there.
package checkpoint

import (
	"context"
	"fmt"

	"golang.org/x/sync/semaphore"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// Store is the store of the workspace's scope.
type Store interface {
	snapshot.Remote
	Imports(ctx context.Context) (map[string]string, error)
	AddImport(ctx context.Context, done protocol.Import) error
}

// Workspace is the files that one Pod saves or restores. It is safe for concurrent use.
type Workspace struct {
	dir string
	// stateDir is on the same volume. It has the scanner's cache, and the checkpoints of format 2.
	stateDir string

	lock    *semaphore.Weighted
	repo    snapshot.Repository
	scanner snapshot.Scanner
	cache   cache
	// imported is true once the store has all the checkpoints of format 2.
	imported bool
}

// NewWorkspace returns the workspace in dir.
func NewWorkspace(dir, stateDir string) *Workspace {
	return &Workspace{
		dir: dir, stateDir: stateDir,
		lock: semaphore.NewWeighted(1), scanner: snapshot.Scanner{Dir: dir}, cache: cache{dir: stateDir},
	}
}

// Save returns the id of the workspace's files as they are now, once the store has them all. Equal files give an
// equal id.
func (w *Workspace) Save(ctx context.Context, store Store, exclude snapshot.Patterns) (id string, err error) {
	if err := w.lock.Acquire(ctx, 1); err != nil {
		return "", context.Cause(ctx)
	}
	defer w.lock.Release(1)
	// The volume may be given up once a checkpoint is in the store, so the older ones must be there first.
	if !w.imported {
		if err := w.importAll(ctx, store); err != nil {
			return "", fmt.Errorf("copying the volume's earlier checkpoints: %w", err)
		}
		w.imported = true
	}
	if err := w.repo.Refresh(ctx, store); err != nil {
		return "", err
	}
	w.cache.load(&w.scanner)
	defer w.cache.share(&w.scanner)
	writer := w.repo.NewWriter(ctx)
	defer writer.Close()
	w.scanner.Exclude = exclude
	root, err := w.scanner.Scan(ctx, writer)
	if err != nil {
		return "", err
	}
	return writer.Commit(root)
}
