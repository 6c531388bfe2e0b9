package merge

import (
	"path"
	"slices"

	"belay.dev/belay/internal/snapshot"
)

const dotGit = ".git"

// threeWay merges folders path by path. It reads only the folders that both sides have changed.
type threeWay struct {
	*trees
	policy policy
}

// policy decides what a merge of tasks and the end of a background job do differently.
type policy interface {
	// gitFolder returns what a path named .git becomes if the own side has changed it.
	gitFolder(at string, s sides) (snapshot.Entry, error)
	// comesWhole reports whether the own side's version of a contested path simply replaces the head's.
	comesWhole(at string, s sides) (bool, error)
	// settle returns what a contested path becomes, where that is not a folder on both sides.
	settle(at string, s sides) (snapshot.Entry, error)
}

// folder merges what is in three folders. A side that is no folder counts as an empty one.
func (w threeWay) folder(at string, s sides) (snapshot.Entry, error) {
	var lists [3][]snapshot.Entry
	var names []string
	for i, side := range []snapshot.Entry{s.base, s.head, s.own} {
		list, err := w.list(side)
		if err != nil {
			return side, err
		}
		lists[i] = list
		for _, e := range list {
			names = append(names, e.Name)
		}
	}
	slices.Sort(names)
	var entries []snapshot.Entry
	for _, name := range slices.Compact(names) {
		versions := sides{named(lists[0], name), named(lists[1], name), named(lists[2], name)}
		e, err := w.entry(path.Join(at, name), versions)
		if err != nil {
			return e, err
		}
		if !absent(e) {
			e.Name = name
			entries = append(entries, e)
		}
	}
	folder := s.head
	if !isFolder(folder) {
		folder = s.own
	} else if isFolder(s.own) && s.own.Mode != s.base.Mode {
		folder.Mode = s.own.Mode
	}
	return w.withEntries(folder, entries)
}

func (w threeWay) entry(at string, s sides) (snapshot.Entry, error) {
	// Nothing is known of a path that a checkpoint has left out.
	if s.own.Kind == snapshot.Skipped {
		return s.head, nil
	}
	s.base, s.head = known(s.base), known(s.head)
	switch {
	case same(s.base, s.own):
		return s.head, nil
	case path.Base(at) == dotGit:
		return w.policy.gitFolder(at, s)
	case same(s.base, s.head), same(s.head, s.own):
		return s.own, nil
	}
	return w.contested(at, s)
}

func known(e snapshot.Entry) snapshot.Entry {
	if e.Kind == snapshot.Skipped {
		return snapshot.Entry{}
	}
	return e
}

func (w threeWay) contested(at string, s sides) (snapshot.Entry, error) {
	// A task that has only touched the files of a folder has not written it.
	if isFolder(s.base) && isFolder(s.own) && s.base.Mode == s.own.Mode {
		changed, err := w.differs(s.base, s.own, "")
		if err != nil || !changed {
			return s.head, err
		}
	}
	whole, err := w.policy.comesWhole(at, s)
	switch {
	case err != nil || whole:
		return s.own, err
	case isFolder(s.head) && isFolder(s.own):
		return w.folder(at, s)
	case isFolder(s.base) && (isFolder(s.head) || isFolder(s.own)):
		return w.removedFolder(at, s)
	}
	if isFolder(s.base) {
		s.base = snapshot.Entry{} // Both sides have removed that folder.
	}
	// A file that both sides have removed is no obstacle to what one of them has put in its place.
	switch {
	case absent(s.head) && (absent(s.base) || isFolder(s.own)):
		return s.own, nil
	case absent(s.own) && (absent(s.base) || isFolder(s.head)):
		return s.head, nil
	}
	return w.policy.settle(at, s)
}

// removedFolder merges a folder that one side has changed, and the other has removed or replaced with a file. What is
// new or contested in it stays.
func (w threeWay) removedFolder(at string, s sides) (snapshot.Entry, error) {
	rest, err := w.folder(at, s)
	if err != nil {
		return rest, err
	}
	left := sides{head: rest, own: s.own}
	replacement := s.own
	if isFolder(s.own) {
		left, replacement = sides{head: s.head, own: rest}, s.head
	}
	switch {
	case len(rest.Chunks) == 0:
		return replacement, nil
	case absent(replacement):
		return rest, nil
	}
	return w.policy.settle(at, left)
}
