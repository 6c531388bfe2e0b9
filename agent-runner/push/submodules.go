package push

import (
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/internal/snapshot"
)

// A diff shows a submodule's files, and a push can deliver only a pointer to one of its commits. So the pointer moves
// only to a commit that has exactly those files.

// takeSubmodules moves, adds and removes pointers, and returns the changes that are outside all submodules.
func (e *edit) takeSubmodules(ctx context.Context, changes []snapshot.Change) ([]snapshot.Change, error) {
	listed, err := e.listedSubmodules(ctx)
	if err != nil {
		return nil, err
	}
	paths := map[string]bool{}
	for at, was := range e.cloned {
		if was.mode == submoduleMode {
			paths[at] = true
		}
	}
	for _, at := range listed {
		// Any other repository in the workspace is just files.
		if e.committed[at].mode == submoduleMode && e.cloned[at] == (item{}) {
			paths[at] = true
		}
	}

	for _, at := range slices.Sorted(maps.Keys(paths)) {
		isInside := func(change snapshot.Change) bool { return strings.HasPrefix(change.Path, at+"/") }
		folder, err := e.find(ctx, e.files, at)
		switch {
		case err != nil:
		case folder.Kind != snapshot.Folder && folder.Kind != snapshot.Skipped && !slices.Contains(listed, at):
			e.removed = append(e.removed, at)
		case folder.Size() > 0 && slices.ContainsFunc(changes, isInside):
			err = e.movePointer(ctx, at)
		}
		if err != nil {
			return nil, err
		}
		changes = slices.DeleteFunc(changes, isInside)
	}
	return changes, nil
}

// listedSubmodules returns the paths in the agents' .gitmodules. Its addresses are never read.
func (e *edit) listedSubmodules(ctx context.Context) (paths []string, err error) {
	settings, err := e.readSettings(ctx, e.files, ".gitmodules", `^submodule\..*\.path$`)
	for _, setting := range settings {
		paths = append(paths, path.Clean(setting))
	}
	return paths, err
}

// readSettings returns the values in a stored file of git's settings whose names fit a pattern. A file that is missing
// or malformed has none.
func (r *repository) readSettings(
	ctx context.Context, folder snapshot.Entry, at, pattern string,
) (values []string, err error) {
	text, err := r.readText(ctx, folder, at)
	if err != nil || text == "" {
		return nil, err
	}
	listing, _ := r.feed(ctx, text, r.command("config", "--file", "-", "--no-includes", "-z", "--get-regexp", pattern))
	for _, setting := range splitZeros(listing) {
		_, value, _ := strings.Cut(setting, "\n")
		values = append(values, value)
	}
	return values, context.Cause(ctx)
}

// movePointer points to the commit that a submodule with changed files is on.
func (e *edit) movePointer(ctx context.Context, at string) error {
	sub, err := e.openRepository(ctx, path.Join(e.path, at))
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(sub.dir) }()
	files, err := sub.tree(ctx)
	if err != nil {
		return err
	}
	cloned, err := sub.treeOf(ctx, sub.base)
	if err != nil || files == cloned {
		return err
	}
	committed, err := sub.treeOf(ctx, sub.head)
	if err != nil {
		return err
	}
	if files != committed {
		return lasting("the submodule %.200q has changes that are in none of its commits, and Belay pushes to no "+
			"submodule; undo them, or check out a commit of its own repository", sub.path)
	}
	if err := sub.checkPublished(ctx); err != nil {
		return err
	}
	e.added[at] = item{mode: submoduleMode, id: sub.head}
	return nil
}

// checkPublished makes sure that the server which a submodule was cloned from has its head. Of a submodule that an
// agent has added, no address can be trusted, and so none is asked.
func (r *repository) checkPublished(ctx context.Context) error {
	addresses, err := r.readSettings(ctx, r.clonedGitDir, "config", `^remote\.origin\.url$`)
	if err != nil || len(addresses) == 0 {
		return err
	}
	empty, err := r.initialize(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(empty) }()
	fetch := process.Command{Args: []string{
		"--git-dir", filepath.Join(empty, ".git"), "fetch", "--quiet", "--no-tags", "--depth=1", "--", addresses[0], r.head,
	}}
	err = r.retry(ctx, func() error { return r.git.Remote(ctx, fetch) })
	if isLasting(err) {
		return lasting("the submodule %.200q is on the commit %.12s, which its server does not give, and Belay pushes "+
			"to no submodule: %w", r.path, r.head, err)
	}
	return err
}
