package tools

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// maxBatch is how many files of a folder are handed on at once.
const maxBatch = 128

// A walk goes through the files below a folder in the order of their names. It follows no links.
type walk struct {
	files
	start string
	// pattern is the call's glob. A folder such as node_modules is entered only if it is named there.
	pattern string
	// enters and selects are given paths from start, of a folder and of a file.
	enters, selects func(below string) bool
	includeIgnored  bool

	// These count what was passed over.
	ignored, unreadable, binary, links atomic.Int64
}

// A batch is some entries of one folder, none of them a folder itself.
type batch struct {
	dir     string
	rules   ignoreRules
	entries []fs.DirEntry
	// mounted is true in the volume of a ConfigMap or Secret, where each file is a link.
	mounted bool
}

// run calls visit with each batch, until it returns false.
func (w *walk) run(ctx context.Context, visit func(batch) bool) error {
	info, err := w.Stat(w.start)
	if err != nil {
		return w.failed("search", w.start, err)
	}
	if !info.IsDir() {
		return fmt.Errorf("%s is not a folder", w.show(w.start))
	}
	start, err := w.OpenFile(w.start, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return w.failed("search", w.start, err)
	}
	defer func() { _ = start.Close() }()
	w.folder(start, ".", w.start, w.rulesAbove(w.start), func(b batch) bool { return ctx.Err() == nil && visit(b) })
	return context.Cause(ctx)
}

// list opens a folder by its entry in its parent. That is as confined as an os.Root, and saves a system
// call for each file.
func (w *walk) list(parent *os.File, entry string) (*os.File, []fs.DirEntry, error) {
	fd, err := unix.Openat(int(parent.Fd()), entry, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	dir := os.NewFile(uintptr(fd), path.Join(parent.Name(), entry))
	var entries []fs.DirEntry
	err = w.checkNotProc(dir)
	if err == nil {
		entries, err = dir.ReadDir(-1)
	}
	if err != nil {
		_ = dir.Close()
		return nil, nil, err
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return dir, entries, nil
}

// folder walks one folder, and returns false once visit has.
func (w *walk) folder(parent *os.File, entry, name string, outer ignoreRules, visit func(batch) bool) bool {
	dir, entries, err := w.list(parent, entry)
	if err != nil {
		w.unreadable.Add(1)
		return true
	}
	defer func() { _ = dir.Close() }()
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == name })
	}
	b := batch{dir: name, mounted: w.outside && has("..data")}
	if !w.includeIgnored {
		b.rules = w.rulesIn(name, outer, has)
	}
	for _, entry := range entries {
		if b.mounted && strings.HasPrefix(entry.Name(), "..") {
			continue
		}
		if entry.IsDir() || len(b.entries) == maxBatch {
			if !visit(b) {
				return false
			}
			b.entries = nil
		}
		if !entry.IsDir() {
			b.entries = append(b.entries, entry)
			continue
		}
		inner := path.Join(name, entry.Name())
		if w.mayEnter(inner, b.rules) && !w.folder(dir, entry.Name(), inner, b.rules, visit) {
			return false
		}
	}
	return visit(b)
}

func (w *walk) mayEnter(name string, rules ignoreRules) bool {
	base := path.Base(name)
	switch {
	case !w.enters(below(w.start, name)):
		return false
	case base == ".git" || base == "node_modules":
		if slices.Contains(strings.FieldsFunc(w.pattern, isPatternSeparator), base) {
			return true
		}
		if base == ".git" {
			return false
		}
		if w.includeIgnored {
			return true
		}
	case !rules.ignore(name, true):
		return true
	}
	w.ignored.Add(1)
	return false
}

func isPatternSeparator(r rune) bool { return strings.ContainsRune("/{,}", r) }

// takes returns the name of an entry, and whether the call is about it.
func (w *walk) takes(b batch, entry fs.DirEntry) (string, bool) {
	name := entry.Name()
	if b.dir != "." {
		name = b.dir + "/" + name
	}
	if !w.selects(below(w.start, name)) {
		return name, false
	}
	if b.rules.ignore(name, false) {
		w.ignored.Add(1)
		return name, false
	}
	return name, true
}

// passedOver says what the walk has left out. Ignored paths and links are worth that only where nothing was found.
func (w *walk) passedOver(found bool) string {
	var parts []string
	add := func(count *atomic.Int64, what string) {
		if count.Load() > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count.Load(), what))
		}
	}
	add(&w.binary, "binary file(s)")
	add(&w.unreadable, "path(s) that cannot be read")
	if !found {
		add(&w.links, "link(s) or special file(s)")
		add(&w.ignored, "ignored path(s), which include_ignored takes in")
	}
	if len(parts) == 0 {
		return ""
	}
	return "[Passed over: " + strings.Join(parts, "; ") + ".]\n"
}

// A listing is the rows of a search that fit in one result.
type listing struct {
	// offset is how many rows to skip, and limit the most to show, or 0.
	offset, limit, room int

	out  strings.Builder
	seen int
	full bool
}

// add returns false once there is a row that does not fit.
func (l *listing) add(row string) bool {
	if l.seen >= l.offset {
		shown := l.seen - l.offset
		l.full = l.full || shown > 0 && l.out.Len()+len(row) >= l.room || l.limit > 0 && shown >= l.limit
		if l.full {
			return false
		}
		l.out.WriteString(row + "\n")
	}
	l.seen++
	return true
}

// text returns the result. nothing is what to say if there are no rows.
func (l *listing) text(w *walk, nothing string) string {
	switch {
	case l.full:
		return l.out.String() + fmt.Sprintf("[There is more. Narrow the search, or go on with offset %d.]\n", l.seen)
	case l.seen == 0:
		return strings.TrimSpace(nothing + "\n" + w.passedOver(false))
	case l.seen <= l.offset:
		return fmt.Sprintf("There are only %d rows.", l.seen)
	}
	return l.out.String() + w.passedOver(true)
}
