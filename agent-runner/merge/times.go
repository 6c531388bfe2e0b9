package merge

import (
	"errors"
	"path"

	"belay.dev/belay/internal/snapshot"
)

// touchSources keeps make from taking stale output for fresh. Say that one task edits main.c, and that another later
// builds the old main.c into an ignored folder. Their merge would have output that is newer than its source. So the
// tracked files that one side has changed get the present time, where the other side may have built without them.
func (r *repository) touchSources(d *draft, tree string) error {
	if r.Head == r.Base {
		return nil
	}
	base, baseErr := r.find(r.roots.base, r.dir)
	head, headErr := r.find(r.roots.head, r.dir)
	own, ownErr := r.find(r.roots.own, r.dir)
	if err := errors.Join(baseErr, headErr, ownErr); err != nil {
		return err
	}
	t := &toucher{repository: r, draft: d}
	err := t.folder(r.dir, base, own, tree)
	if err == nil && t.sawIgnored {
		err = t.folder(r.dir, base, head, tree)
	}
	return err
}

// toucher touches the files of a Git tree that one side has changed, and notes whether it has written any others.
type toucher struct {
	*repository
	draft      *draft
	sawIgnored bool
}

func (t *toucher) folder(at string, base, side snapshot.Entry, treeID string) error {
	before, baseErr := t.list(base)
	after, sideErr := t.list(side)
	tree, treeErr := t.readTree(treeID)
	if err := errors.Join(baseErr, sideErr, treeErr); err != nil {
		return err
	}
	for _, e := range after {
		old, item := named(before, e.Name), tree[e.Name]
		switch {
		case e.Name == dotGit || same(old, e):
		case item.id == "":
			t.sawIgnored = true
		case item.mode == modeTree:
			if err := t.folder(path.Join(at, e.Name), old, e, item.id); err != nil {
				return err
			}
		default:
			if n := t.draft.at(path.Join(at, e.Name)); n != nil && isFile(n.entry) {
				n.entry.Modified = t.now.UnixNano()
			}
		}
	}
	return nil
}
