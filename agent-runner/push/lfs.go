package push

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"belay.dev/belay/internal/snapshot"
)

const (
	pointerStart = "version https://git-lfs.github.com/spec/v1\n"
	// A pointer has fewer bytes than this, by the specification of LFS.
	pointerLimit = 1024
)

// writePointer keeps a file's bytes for upload, and writes its pointer to the file name. An empty file, and one that
// is a pointer already, stand for themselves.
func (r *repository) writePointer(ctx context.Context, file snapshot.Entry, name string) error {
	r.usesLFS = true
	if file.Size() < pointerLimit {
		content, err := io.ReadAll(r.content(ctx, file))
		if err != nil {
			return err
		}
		if text := string(content); text == "" || strings.HasPrefix(text, pointerStart) {
			return writeFile(name, strings.NewReader(text))
		}
	}
	id, err := r.keepLarge(ctx, file)
	if err != nil {
		return err
	}
	return writeFile(name, strings.NewReader(fmt.Sprintf("%soid sha256:%s\nsize %d\n", pointerStart, id, file.Size())))
}

// keepLarge puts a file where git-lfs looks for it, under the hash of its bytes, and returns that.
func (r *repository) keepLarge(ctx context.Context, file snapshot.Entry) (string, error) {
	r.usesLFS = true
	hash := sha256.New()
	draft := filepath.Join(r.gitDir(), "large")
	if err := writeFile(draft, io.TeeReader(r.content(ctx, file), hash)); err != nil {
		return "", err
	}
	id := hex.EncodeToString(hash.Sum(nil))
	folder := filepath.Join(r.gitDir(), "lfs", "objects", id[:2], id[2:4])
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	return id, os.Rename(draft, filepath.Join(folder, id))
}

// keepCommittedLarge keeps the LFS files that the agents have added, since their commits may point to them.
func (r *repository) keepCommittedLarge(ctx context.Context) error {
	return r.eachNewFile(ctx, r.clonedGitDir, r.agentsGitDir, "lfs/objects", func(_ string, file snapshot.Entry) error {
		_, err := r.keepLarge(ctx, file)
		return err
	})
}

// uploadLarge sends the LFS files that the commits since the base point to. It is the .lfsconfig that was cloned that
// may name another server for them, and never the agents'.
func (r *repository) uploadLarge(ctx context.Context, commit string) error {
	if !r.usesLFS {
		return nil
	}
	settings, err := r.readText(ctx, r.before, ".lfsconfig")
	if err != nil {
		return err
	}
	// The file is written even if it is empty, since git-lfs would otherwise read the agents' from the index.
	if err := writeFile(filepath.Join(r.dir, ".lfsconfig"), strings.NewReader(settings)); err != nil {
		return err
	}
	// This is what git would tell the hook pre-push, where zeros stand for no commit.
	since := cmp.Or(r.base, strings.Repeat("0", len(commit)))
	update := fmt.Sprintf("%s %s %s %s\n", r.ref(), commit, r.ref(), since)
	upload := r.command("-c", "lfs.locksverify=false", "lfs", "pre-push", remoteName, r.wanted.URL)
	if said, err := r.output(ctx, r.git.Remote, update, upload); err != nil {
		return fmt.Errorf("LFS files: %w %.400s", err, said)
	}
	return nil
}
