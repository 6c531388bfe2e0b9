package merge

import (
	"bytes"
	"fmt"
	"iter"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// These label the two sides, in conflict markers and at the end of the name of a version that is put aside.
const (
	headLabel = "other-tasks"
	ownLabel  = "this-task"

	openingMarker = "<<<<<<< " + headLabel
	closingMarker = ">>>>>>> " + ownLabel
)

// Conflict is a contested path that a merge could not settle.
type Conflict struct {
	Path string
	// Why says what each side did, and where the result has their versions. It is addressed to the task.
	Why string

	sides sides
	// aside is a version that needs a name of its own, which ends in asideLabel.
	aside      snapshot.Entry
	asideLabel string
}

// gitFolder leaves a repository that goes on to commitResult. The workspace's own cannot be removed.
func (p *pass) gitFolder(at string, s sides) (snapshot.Entry, error) {
	switch {
	case absent(s.base) && absent(s.head):
		return s.own, nil
	case isFile(s.own) && same(s.base, s.head):
		return s.own, nil // A submodule has moved, and its .git names the same folder by another path.
	case absent(s.head):
		return p.keepChanged(at, s), nil
	case !absent(s.own) || at == dotGit:
		return s.head, nil
	case same(s.base, s.head):
		return s.own, nil
	}
	return p.keepChanged(at, s), nil
}

// comesWhole is true for what a repository ignores. Half of one build and half of another would be neither.
func (p *pass) comesWhole(at string, s sides) (bool, error) {
	r := p.repositoryOf(at)
	if r == nil {
		return false, nil
	}
	return r.ignores(at, isFolder(s.own) || absent(s.own) && isFolder(s.head))
}

func (p *pass) settle(at string, s sides) (snapshot.Entry, error) {
	switch {
	case absent(s.head) || absent(s.own):
		return p.keepChanged(at, s), nil
	case isFile(s.head) && isFile(s.own):
		return p.mergeFile(at, s)
	case isFolder(s.head):
		const why = "other tasks have a folder here, and your version is no folder"
		p.conflicts = append(p.conflicts, Conflict{Path: at, Why: why, aside: s.own, asideLabel: ownLabel})
		return s.head, nil
	}
	return p.keepBoth(at, s, "you and other tasks have put different things here"), nil
}

// keepChanged settles a path that one side has changed and the other has deleted.
func (p *pass) keepChanged(at string, s sides) snapshot.Entry {
	why, kept := "you changed it and other tasks deleted it; your version is in place", s.own
	if absent(s.own) {
		why, kept = "you deleted it and other tasks changed it; their version is in place", s.head
	}
	p.conflicts = append(p.conflicts, Conflict{Path: at, Why: why, sides: s})
	return kept
}

func (p *pass) keepBoth(at string, s sides, why string) snapshot.Entry {
	p.conflicts = append(p.conflicts, Conflict{Path: at, Why: why, sides: s, aside: s.head, asideLabel: headLabel})
	return s.own
}

// mergeFile merges a file's mode and its content, each by itself.
func (p *pass) mergeFile(at string, s sides) (snapshot.Entry, error) {
	if !isFile(s.base) {
		s.base = snapshot.Entry{}
	}
	merged, clean := s.own, true
	switch keyOf(s.head) {
	case keyOf(s.own):
	case keyOf(s.base):
	default:
		merged = s.head
		if keyOf(s.own) == keyOf(s.base) {
			break
		}
		text, conflicts, err := p.mergeText(s)
		if err != nil {
			return merged, err
		}
		if conflicts == notText {
			return p.keepBoth(at, s, "you and other tasks changed this file, which is binary or very large"), nil
		}
		merged, err = p.newFile(text)
		if err != nil {
			return merged, err
		}
		clean = conflicts == 0
	}
	// Each bit that the task has changed is the task's. Of a file that both have added, each that either has set.
	changedBits := s.base.Mode ^ s.own.Mode
	merged.Mode = s.head.Mode&^changedBits | s.own.Mode&changedBits
	if !clean {
		const why = "you and other tasks changed the same lines; the file has conflict markers"
		p.conflicts = append(p.conflicts, Conflict{Path: at, Why: why, sides: s})
	}
	return merged, nil
}

// notText is the exit code with which git merge-file refuses a binary file.
const notText = 255

// mergeText returns the merged content and the number of conflicts that are marked in it, or else notText.
func (p *pass) mergeText(s sides) (text []byte, conflicts int, err error) {
	args := []string{"merge-file", "--stdout", "--diff3", "-L", headLabel, "-L", "before", "-L", ownLabel}
	for i, version := range []snapshot.Entry{s.head, s.base, s.own} {
		if version.Size() > maxText {
			return nil, notText, nil
		}
		local := filepath.Join(p.scratch, "version"+strconv.Itoa(i))
		if err := p.fetch(version, local); err != nil {
			return nil, 0, err
		}
		args = append(args, local)
	}
	out, err := p.git(call{args: args, accepts: func(code int) bool { return code < 128 || code == notText }})
	return []byte(out.text), out.code, err
}

// putAsides gives each version that has lost its place a name beside it.
func (p *pass) putAsides(d *draft) error {
	const longestName = 200
	for i, c := range p.conflicts {
		if absent(c.aside) {
			continue
		}
		folder, name := path.Split(c.Path)
		name = folder + protocol.Cut(name, longestName)
		to := name + "~" + c.asideLabel
		for n := 2; d.at(to) != nil; n++ {
			to = fmt.Sprintf("%s~%d~%s", name, n, c.asideLabel)
		}
		d.put(to, c.aside)
		whose := "yours is in place, and theirs"
		if c.asideLabel == ownLabel {
			whose = "theirs is in place, and yours"
		}
		p.conflicts[i].Why += fmt.Sprintf("; %s is at %q, which must not stay", whose, to)
	}
	return d.err
}

// isAside reports whether a name is that of a version which a merge has put aside.
func isAside(name string) bool {
	return strings.HasSuffix(name, "~"+headLabel) || strings.HasSuffix(name, "~"+ownLabel)
}

// Marked yields each conflict that a merge has marked in a text, with the number of its first line.
func Marked(text []byte) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var marked []byte
		number, first := 0, 0
		for line := range bytes.Lines(text) {
			number++
			if isMarker(line, openingMarker) {
				marked, first = nil, number
			}
			if first == 0 {
				continue
			}
			marked = append(marked, line...)
			if isMarker(line, closingMarker) {
				if !yield(first, string(marked)) {
					return
				}
				first = 0
			}
		}
	}
}

func isMarker(line []byte, marker string) bool {
	return string(bytes.TrimRight(line, "\r\n")) == marker
}

// hasMarkers reports whether a merge's own conflict markers are in a text.
func hasMarkers(text []byte) bool {
	for line := range bytes.Lines(text) {
		if isMarker(line, openingMarker) || isMarker(line, closingMarker) {
			return true
		}
	}
	return false
}
