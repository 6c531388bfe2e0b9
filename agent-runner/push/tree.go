package push

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"belay.dev/belay/internal/snapshot"
)

// edit is the cloned tree on its way to the one that is pushed.
type edit struct {
	*repository
	// clonedFiles and files are the repository's stored work tree from before and after the work.
	clonedFiles, files snapshot.Entry
	// cloned and committed are the items of the base and of the head.
	cloned, committed map[string]item

	removed []string
	added   map[string]item
}

// tree writes the tree that the base has once the stored files' changes are made to it. So a file that no task has
// changed keeps its object, whatever a checkout has made of it.
func (r *repository) tree(ctx context.Context) (string, error) {
	e := &edit{repository: r, added: map[string]item{}}
	changes, err := e.load(ctx)
	if err != nil {
		return "", err
	}
	changes, err = e.takeSubmodules(ctx, changes)
	if err != nil {
		return "", err
	}

	written := map[string]snapshot.Entry{}
	for _, change := range changes {
		if change.After != nil {
			written[change.Path] = *change.After
		} else {
			e.removed = append(e.removed, change.Path)
		}
	}
	if err := e.copyRules(ctx, written); err != nil {
		return "", err
	}
	if err := e.dropIgnored(ctx, written); err != nil {
		return "", err
	}
	if err := e.addFiles(ctx, written); err != nil {
		return "", err
	}
	return e.write(ctx)
}

// load puts the base in the index, and returns the changes to the files.
func (e *edit) load(ctx context.Context) (changes []snapshot.Change, err error) {
	e.cloned, err = e.itemsOf(ctx, e.base)
	if err != nil {
		return nil, err
	}
	e.committed, err = e.itemsOf(ctx, e.head)
	if err != nil {
		return nil, err
	}
	if e.base != "" {
		if _, err := e.run(ctx, "read-tree", e.base); err != nil {
			return nil, err
		}
		e.clonedFiles, err = e.find(ctx, e.before, e.path)
		if err != nil {
			return nil, err
		}
	}
	e.files, err = e.find(ctx, e.after, e.path)
	if err != nil {
		return nil, err
	}
	err = snapshot.DiffFiles(ctx, e.blobs, e.clonedFiles, e.files, func(change snapshot.Change) error {
		changes = append(changes, change)
		return nil
	})
	return changes, err
}

// write makes the edit in the index, and returns its tree.
func (e *edit) write(ctx context.Context) (string, error) {
	var lines []string
	for _, at := range e.removed {
		if was, tracked := e.cloned[at]; tracked {
			lines = append(lines, "0 "+was.id+"\t"+at)
		}
	}
	added := slices.Sorted(maps.Keys(e.added))
	for _, at := range added {
		lines = append(lines, fmt.Sprintf("%s %s\t%s", e.added[at].mode, e.added[at].id, at))
	}
	if _, err := e.feed(ctx, joinZeros(lines), e.command("update-index", "-z", "--index-info")); err != nil {
		return "", err
	}
	tree, err := e.run(ctx, "write-tree")
	if err != nil {
		return "", err
	}

	// Git passes over a path that it finds unsafe, such as .GIT/config, and does not fail for that.
	items, err := e.itemsOf(ctx, tree)
	if err != nil {
		return "", err
	}
	for _, at := range added {
		if items[at] != e.added[at] {
			return "", lasting("Git cannot hold %.200q; remove it, or have .gitignore name it", path.Join(e.path, at))
		}
	}
	return tree, nil
}
