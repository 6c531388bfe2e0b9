package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// storedWork is what the store has of the files of a workflow or a task.
type storedWork struct {
	protocol.Versions
	object client.Object
	store  kubeclient.Store
	// blobs is set by open.
	blobs snapshot.Blobs
}

func findStored(ctx context.Context, c *kubeclient.Client, ref string) (*storedWork, error) {
	object, err := c.Find(ctx, ref, kubeclient.WorkflowsOrTasks)
	if err != nil {
		return nil, err
	}
	return storedOf(ctx, c, object)
}

func storedOf(ctx context.Context, c *kubeclient.Client, object client.Object) (*storedWork, error) {
	versions, err := c.Versions(ctx, object)
	return &storedWork{Versions: versions, object: object, store: c.StoreOf(object)}, err
}

func (w *storedWork) ref() string { return viewmodel.Summarize(w.object).Ref() }

// open returns the top folder of the files with an id.
func (w *storedWork) open(ctx context.Context, id string) (snapshot.Entry, error) {
	if id == "" {
		why := cmp.Or(w.Behind, "it has not worked on files, or its workspace has no checkpoints")
		return snapshot.Entry{}, fmt.Errorf("the store has no files of %s: %s", w.ref(), why)
	}
	if w.blobs == nil {
		repository, err := snapshot.Open(ctx, w.store)
		if err != nil {
			return snapshot.Entry{}, err
		}
		w.blobs = repository
	}
	return snapshot.Root(ctx, w.blobs, id)
}

// finder looks a path up under a folder, as snapshot.Find and storedfiles.Follow do.
type finder func(context.Context, snapshot.Blobs, snapshot.Entry, string) (snapshot.Entry, error)

var errNotStored = errors.New("no such file or folder in the stored files")

// find returns what is at a path once the work is done.
func (w *storedWork) find(ctx context.Context, at string, lookUp finder) (snapshot.Entry, error) {
	top, err := w.open(ctx, w.After)
	if err != nil {
		return top, err
	}
	entry, err := lookUp(ctx, w.blobs, top, at)
	if errors.Is(err, fs.ErrNotExist) {
		return entry, fmt.Errorf("%q: %w of %s", at, errNotStored, w.ref())
	}
	return entry, err
}

func (a *app) warnIfBehind(w *storedWork) {
	if w.Behind != "" {
		a.err.printf(plain, "warning: these may not be the last files of %s: %s\n", w.ref(), w.Behind)
	}
}

// withinWorkspace returns a path that a user has typed, from the top of the workspace.
func withinWorkspace(typed string) (string, error) {
	absolute := path.Clean(typed)
	if !path.IsAbs(typed) {
		absolute = path.Join(protocol.WorkspaceDir, typed)
	}
	inside, isInside := strings.CutPrefix(absolute+"/", protocol.WorkspaceDir+"/")
	if !isInside {
		return "", fmt.Errorf("%s is outside the workspace; use a path under %s", typed, protocol.WorkspaceDir)
	}
	return path.Clean(inside), nil
}
