package storedfiles

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"belay.dev/belay/internal/snapshot"
)

// maxCompared is the size of the largest file whose lines are compared.
const maxCompared = 8 << 20

// FileChange is a file or link that was added, removed or changed. A side that has no such thing is nil.
type FileChange snapshot.Change

// Changes calls visit for each file or link that differs between two folders. Given paths, it keeps to what is at or
// under them. It leaves out Git's own folders, and what either snapshot has left out.
func Changes(
	ctx context.Context, from snapshot.Blobs, before, after snapshot.Entry, paths []string, visit func(FileChange) error,
) error {
	return snapshot.DiffFiles(ctx, from, before, after, func(change snapshot.Change) error {
		if !selected(change.Path, paths) {
			return nil
		}
		return visit(FileChange(change))
	})
}

func selected(at string, paths []string) bool {
	return len(paths) == 0 || slices.ContainsFunc(paths, func(wanted string) bool {
		wanted = path.Clean(wanted)
		return wanted == "." || at == wanted || strings.HasPrefix(at, wanted+"/")
	})
}

// NameStatus returns a letter for the kind of change, and the path, as Git prints them.
func (c FileChange) NameStatus() string {
	switch {
	case c.Before == nil:
		return "A\t" + quote(c.Path)
	case c.After == nil:
		return "D\t" + quote(c.Path)
	}
	return "M\t" + quote(c.Path)
}

// Patch returns the change as a unified diff with Git's headers, which `git apply` takes.
func (c FileChange) Patch(ctx context.Context, from snapshot.Blobs) (string, error) {
	oldName, newName := quote("a/"+c.Path), quote("b/"+c.Path)
	header := fmt.Sprintf("diff --git %s %s\n", oldName, newName)
	switch {
	case c.Before == nil:
		oldName = "/dev/null"
		header += fmt.Sprintf("new file mode %s\n", c.After.GitMode())
	case c.After == nil:
		newName = "/dev/null"
		header += fmt.Sprintf("deleted file mode %s\n", c.Before.GitMode())
	case c.Before.GitMode() != c.After.GitMode():
		header += fmt.Sprintf("old mode %s\nnew mode %s\n", c.Before.GitMode(), c.After.GitMode())
	}
	if snapshot.Change(c).SameContent() {
		return header, nil
	}

	oldText, oldIsText, err := readText(ctx, from, c.Before)
	if err != nil {
		return "", fmt.Errorf("%q: %w", c.Path, err)
	}
	newText, newIsText, err := readText(ctx, from, c.After)
	if err != nil {
		return "", fmt.Errorf("%q: %w", c.Path, err)
	}
	if !oldIsText || !newIsText {
		return header + fmt.Sprintf("Binary files %s and %s differ\n", oldName, newName), nil
	}
	return header + udiff.Unified(oldName, newName, oldText, newText), nil
}

// readText returns a file's content or a link's target. Like Git, it takes a large file, or one with a zero byte,
// to be no text.
func readText(ctx context.Context, from snapshot.Blobs, entry *snapshot.Entry) (text string, isText bool, err error) {
	switch {
	case entry == nil:
		return "", true, nil
	case entry.Kind == snapshot.Link:
		return entry.Target, true, nil
	case entry.Size() > maxCompared:
		return "", false, nil
	}
	content, err := io.ReadAll(snapshot.NewReader(ctx, from, *entry))
	return string(content), !slices.Contains(content, 0), err
}

// quote writes a name so that Git reads it back, and so that no part of it can pass for a line of the patch.
func quote(name string) string {
	special := func(r rune) bool { return r < ' ' || r == '"' || r == '\\' || r == 0x7f }
	if !strings.ContainsFunc(name, special) && !strings.Contains(name, " ") {
		return name
	}
	var quoted strings.Builder
	for _, b := range []byte(name) {
		if special(rune(b)) {
			fmt.Fprintf(&quoted, `\%03o`, b)
		} else {
			quoted.WriteByte(b)
		}
	}
	return `"` + quoted.String() + `"`
}
