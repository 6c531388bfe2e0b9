package push

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// This file reads a repository where it is, in the store, with no help from git.

// longestText bounds what is read into memory. The packed refs of a large repository take some megabytes.
const longestText = 64 << 20

var (
	objectID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	// objectFile fits loose objects and packs. It leaves out alternates, and the caches that git trusts unchecked.
	objectFile = regexp.MustCompile(`^([0-9a-f]{2}/[0-9a-f]+|pack/[a-z]+-[0-9a-f]+\.(pack|idx))$`)
)

// find returns the entry at a path under a folder, or a zero one.
func (t *task) find(ctx context.Context, folder snapshot.Entry, at string) (snapshot.Entry, error) {
	entry, err := snapshot.Find(ctx, t.blobs, folder, at)
	if errors.Is(err, fs.ErrNotExist) {
		return snapshot.Entry{}, nil
	}
	return entry, err
}

// readText returns the content of a file under a folder, or "" if there is none.
func (t *task) readText(ctx context.Context, folder snapshot.Entry, at string) (string, error) {
	entry, err := t.find(ctx, folder, at)
	if err != nil || entry.Kind != snapshot.File {
		return "", err
	}
	content, err := io.ReadAll(io.LimitReader(t.content(ctx, entry), longestText))
	return string(content), err
}

// content returns what Git stores of a file or a link.
func (t *task) content(ctx context.Context, entry snapshot.Entry) io.Reader {
	if entry.Kind == snapshot.Link {
		return strings.NewReader(entry.Target)
	}
	return snapshot.NewReader(ctx, t.blobs, entry)
}

// writeFile makes a plain file that cannot be run, with the folders above it.
func writeFile(name string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// copyFile writes a stored file under a folder to the same path under dir, if there is such a file.
func (t *task) copyFile(ctx context.Context, folder snapshot.Entry, at, dir string) error {
	entry, err := t.find(ctx, folder, at)
	if err != nil || entry.Kind != snapshot.File {
		return err
	}
	return writeFile(filepath.Join(dir, at), t.content(ctx, entry))
}

// findGitDir returns the folder of the repository at a path of a workspace, or a zero entry. A submodule's .git is
// a file that names its folder.
func (t *task) findGitDir(ctx context.Context, root snapshot.Entry, at string) (snapshot.Entry, error) {
	dotGit := path.Join(at, ".git")
	link, err := t.readText(ctx, root, dotGit)
	if err != nil {
		return snapshot.Entry{}, err
	}
	if target, isLink := strings.CutPrefix(strings.TrimSpace(link), "gitdir: "); isLink {
		dotGit = path.Join(at, target)
		if path.IsAbs(target) {
			dotGit = strings.TrimPrefix(target, protocol.WorkspaceDir)
		}
	}
	entry, err := t.find(ctx, root, dotGit)
	if entry.Kind != snapshot.Folder {
		return snapshot.Entry{}, err
	}
	return entry, err
}

// readHead returns the commit and the branch that a repository is on. Either may be "".
func (t *task) readHead(ctx context.Context, gitDir snapshot.Entry) (commit, branch string, err error) {
	text, err := t.readText(ctx, gitDir, "HEAD")
	if err != nil {
		return "", "", err
	}
	commit = strings.TrimSpace(text)
	if ref, onBranch := strings.CutPrefix(commit, "ref: "); onBranch {
		branch = strings.TrimPrefix(ref, "refs/heads/")
		commit, err = t.readRef(ctx, gitDir, ref)
	}
	if !objectID.MatchString(commit) {
		commit = ""
	}
	return commit, branch, err
}

func (t *task) readRef(ctx context.Context, gitDir snapshot.Entry, ref string) (string, error) {
	loose, err := t.readText(ctx, gitDir, ref)
	if err != nil || loose != "" {
		return strings.TrimSpace(loose), err
	}
	packed, err := t.readText(ctx, gitDir, "packed-refs")
	for line := range strings.Lines(packed) {
		commit, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if name == ref {
			return commit, nil
		}
	}
	return "", err
}

// eachNewFile calls visit for each file under a path of one folder that another folder lacks.
func (t *task) eachNewFile(
	ctx context.Context, known, folder snapshot.Entry, under string, visit func(at string, file snapshot.Entry) error,
) error {
	before, err := t.find(ctx, known, under)
	if err != nil {
		return err
	}
	after, err := t.find(ctx, folder, under)
	if err != nil {
		return err
	}
	return snapshot.Diff(ctx, t.blobs, before, after, func(change snapshot.Change) error {
		if change.After == nil || change.After.Kind != snapshot.File || change.SameContent() {
			return nil
		}
		return visit(change.Path, *change.After)
	})
}

// copyObjects writes the objects of a stored repository to the Git folder dir, but for those of a known one. A shallow
// repository's list of its oldest commits comes with them.
func (t *task) copyObjects(ctx context.Context, known, gitDir snapshot.Entry, dir string) error {
	err := t.eachNewFile(ctx, known, gitDir, "objects", func(at string, file snapshot.Entry) error {
		if !objectFile.MatchString(at) {
			return nil
		}
		return writeFile(filepath.Join(dir, "objects", at), t.content(ctx, file))
	})
	if err != nil {
		return err
	}
	return t.copyFile(ctx, gitDir, "shallow", dir)
}
