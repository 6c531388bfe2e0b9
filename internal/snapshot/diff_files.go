package snapshot

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// DiffFiles calls visit for each file or link that differs between two folders in Git's eyes. It leaves out Git's own
// folders, and what either snapshot has left out. These are the changes that a person is shown, and that a push makes.
func DiffFiles(ctx context.Context, from Blobs, before, after Entry, visit func(Change) error) error {
	return Diff(ctx, from, before, after, func(found Change) error {
		if path.Base(found.Path) == ".git" || found.Before.is(Skipped) || found.After.is(Skipped) {
			return fs.SkipDir
		}
		// A folder that both have is not visited, so Git's is also known by what is in it.
		if strings.Contains("/"+found.Path, "/.git/") {
			return nil
		}
		change := Change{Path: found.Path, Before: found.Before.unlessFolder(), After: found.After.unlessFolder()}
		switch {
		case change.Before == nil && change.After == nil:
			return nil
		case change.Before == nil || change.After == nil:
			return visit(change)
		case change.Before.Kind != change.After.Kind:
			// A patch cannot turn a file into a link, so it removes the one and adds the other.
			if err := visit(Change{Path: change.Path, Before: change.Before}); err != nil {
				return err
			}
			return visit(Change{Path: change.Path, After: change.After})
		case change.SameContent() && change.Before.GitMode() == change.After.GitMode():
			return nil
		}
		return visit(change)
	})
}

func (e *Entry) is(kind Kind) bool { return e != nil && e.Kind == kind }

func (e *Entry) unlessFolder() *Entry {
	if e.is(Folder) {
		return nil
	}
	return e
}

// SameContent reports whether both sides exist, and have the same bytes or the same target.
func (c Change) SameContent() bool {
	return c.Before != nil && c.After != nil &&
		c.Before.Target == c.After.Target && slices.Equal(c.Before.Chunks, c.After.Chunks)
}

// GitMode returns the mode that Git records for a file or a link.
func (e Entry) GitMode() string {
	switch {
	case e.Kind == Link:
		return "120000"
	case e.Mode&0o100 != 0:
		return "100755"
	}
	return "100644"
}
