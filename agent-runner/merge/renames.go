package merge

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"belay.dev/belay/internal/snapshot"
)

// followRenames takes a change to a file that the other side has deleted, and merges it into the file that git finds
// to be the deleted one under a new name.
func (p *pass) followRenames(d *draft) error {
	for _, byHead := range []bool{true, false} {
		if err := p.followRenamesOf(d, byHead); err != nil {
			return err
		}
	}
	return d.err
}

func (p *pass) followRenamesOf(d *draft, byHead bool) error {
	mover := func(s *sides) *snapshot.Entry {
		if byHead {
			return &s.head
		}
		return &s.own
	}
	deleted := map[string]sides{}
	for _, c := range p.conflicts {
		changed := isFile(c.sides.head) || isFile(c.sides.own)
		if changed && isFile(c.sides.base) && absent(*mover(&c.sides)) && c.sides.base.Size() <= maxText {
			deleted[c.Path] = c.sides
		}
	}
	if len(deleted) == 0 {
		return nil
	}
	moverRoot := *mover(&p.roots)
	added, err := p.addedFiles(d, moverRoot)
	if err != nil || len(added) == 0 {
		return err
	}
	renames, err := p.findRenames(deleted, added)
	if err != nil {
		return err
	}
	for from, to := range renames {
		p.conflicts = slices.DeleteFunc(p.conflicts, func(c Conflict) bool { return c.Path == from })
		s := deleted[from]
		*mover(&s) = added[to]
		merged, err := p.mergeFile(to, s)
		if err != nil {
			return err
		}
		d.put(to, merged)
		d.put(from, snapshot.Entry{})
		if err := p.dropEmptyFolders(d, path.Dir(from), moverRoot); err != nil {
			return err
		}
	}
	return nil
}

// addedFiles returns the files that one side has added, and that are in the result as that side left them.
func (p *pass) addedFiles(d *draft, root snapshot.Entry) (map[string]snapshot.Entry, error) {
	added := map[string]snapshot.Entry{}
	err := snapshot.Diff(p.ctx, p.trees, p.roots.base, root, func(change snapshot.Change) error {
		if path.Base(change.Path) == dotGit {
			return fs.SkipDir
		}
		if change.After == nil || change.Before != nil && isFile(*change.Before) {
			return nil
		}
		ignored, err := p.comesWhole(change.Path, sides{own: *change.After})
		if err != nil {
			return err
		}
		if ignored {
			return fs.SkipDir
		}
		now := d.at(change.Path)
		inConflict := slices.ContainsFunc(p.conflicts, func(c Conflict) bool { return c.Path == change.Path })
		if now != nil && isFile(now.entry) && same(now.entry, *change.After) && !inConflict {
			added[change.Path] = now.entry
		}
		return nil
	})
	return added, err
}

// findRenames returns the new path of each deleted file that has one.
func (p *pass) findRenames(deleted map[string]sides, added map[string]snapshot.Entry) (map[string]string, error) {
	dir, err := os.MkdirTemp(p.scratch, "renames")
	if err != nil {
		return nil, err
	}
	var largest int64
	for at, s := range deleted {
		largest = max(largest, s.base.Size())
		if err := p.fetch(s.base, filepath.Join(dir, "before", at)); err != nil {
			return nil, err
		}
	}
	if err := os.Mkdir(filepath.Join(dir, "after"), 0o700); err != nil {
		return nil, err
	}
	for at, file := range added {
		// Git takes a file for a rename if half of it is as before, so a much larger one cannot be.
		if file.Size() > 2*largest {
			continue
		}
		if err := p.fetch(file, filepath.Join(dir, "after", at)); err != nil {
			return nil, err
		}
	}
	out, err := p.git(call{accepts: foundOrNot, args: []string{"-C", dir, "diff", "--no-index", "--find-renames",
		"--no-rename-empty", "--diff-filter=R", "--name-status", "-z", "before", "after"}})
	renames := map[string]string{}
	for record := range slices.Chunk(out.fields(), 3) {
		if len(record) == 3 {
			renames[strings.TrimPrefix(record[1], "before/")] = strings.TrimPrefix(record[2], "after/")
		}
	}
	return renames, err
}

// dropEmptyFolders removes a folder, and those around it, that stayed only for a file which has now moved.
func (p *pass) dropEmptyFolders(d *draft, at string, moverRoot snapshot.Entry) error {
	for ; at != "."; at = path.Dir(at) {
		kept, err := p.find(moverRoot, at)
		folder := d.at(at)
		if err != nil || !absent(kept) || folder == nil || len(d.open(folder)) > 0 {
			return err
		}
		d.put(at, snapshot.Entry{})
	}
	return nil
}
