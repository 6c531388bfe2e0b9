package workspace

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
)

// Content says how much of a repository is cloned. The zero value is all of it.
type Content struct {
	// Depth is the number of commits, or 0 for all.
	Depth        int
	NoSubmodules bool
	NoLFS        bool
}

// ParseContent reads the options of the command "clone".
func ParseContent(options []string) (Content, error) {
	var content Content
	flags := flag.NewFlagSet("clone", flag.ContinueOnError)
	flags.IntVar(&content.Depth, "depth", 0, "fetch only so many commits")
	flags.BoolVar(&content.NoSubmodules, "no-submodules", false, "leave submodules empty")
	flags.BoolVar(&content.NoLFS, "no-lfs", false, "leave LFS files as pointers")
	err := flags.Parse(options)
	return content, err
}

// download fills the staging folder of a Clone.
type download struct {
	Clone
	access access
}

func (d download) run(ctx context.Context) error {
	if err := d.repository(ctx); err != nil {
		return err
	}
	if !d.NoSubmodules {
		if err := d.submodules(ctx); err != nil {
			return fmt.Errorf("a submodule, which workspace.git.submodules: false would leave out: %w", err)
		}
	}
	if !d.NoLFS {
		if err := d.largeFiles(ctx); err != nil {
			return fmt.Errorf("LFS files, which workspace.git.lfs: false would leave as pointers: %w", err)
		}
	}
	return nil
}

// gitIn runs git in a folder that is relative to the workspace.
func (d download) gitIn(ctx context.Context, folder string, args ...string) error {
	_, err := d.git(ctx, d.access, append([]string{"-C", folder}, args...)...)
	return err
}

// limited adds the depth to a command that fetches.
func (d download) limited(command ...string) []string {
	if d.Depth == 0 {
		return command
	}
	return append(command, "--depth", strconv.Itoa(d.Depth))
}

func (d download) clone(ctx context.Context, options ...string) error {
	args := append(d.limited("clone", "--quiet"), options...)
	return d.gitIn(ctx, ".", append(args, "--", d.URL, cloning)...)
}

func (d download) repository(ctx context.Context) error {
	if d.Revision == "" {
		return d.clone(ctx)
	}
	// A shallow clone has only one branch or tag, so it must be told which.
	if d.Depth > 0 {
		err := d.clone(ctx, "--branch", d.Revision)
		if err == nil || !strings.Contains(err.Error(), "not found in upstream") {
			return err
		}
	}
	if err := d.clone(ctx, "--no-checkout"); err != nil {
		return err
	}
	if d.Depth == 0 && d.gitIn(ctx, cloning, "checkout", "--quiet", d.Revision, "--") == nil {
		return nil
	}
	// This fetches what a clone does not bring, such as a pull request's ref.
	if err := d.gitIn(ctx, cloning, append(d.limited("fetch", "--quiet"), "origin", d.Revision)...); err != nil {
		return fmt.Errorf("revision %q: %w", d.Revision, err)
	}
	return d.gitIn(ctx, cloning, "checkout", "--quiet", "FETCH_HEAD", "--")
}

func (d download) submodules(ctx context.Context) error {
	if !exists(filepath.Join(d.Dir, cloning, ".gitmodules")) {
		return nil
	}
	// With submodule.active, git passes over a nested repository that was committed with no entry in .gitmodules,
	// as "git clone --recurse-submodules" does.
	update := d.limited("-c", "submodule.active=.",
		"submodule", "--quiet", "update", "--init", "--recursive", "--jobs=4")
	return d.gitIn(ctx, cloning, update...)
}

// largeFiles sets LFS up in the repository and in each submodule that uses it, and fetches their files.
func (d download) largeFiles(ctx context.Context) error {
	folders, err := repositories(filepath.Join(d.Dir, cloning))
	if err != nil {
		return err
	}
	for _, folder := range folders {
		err := d.gitIn(ctx, folder, "grep", "--quiet", "^[^#]*filter=lfs", "--", ":(glob)**/.gitattributes")
		if failure, ok := errors.AsType[gitError](err); ok && failure.code == 1 {
			continue // Nothing matched.
		}
		if err != nil {
			return err
		}
		// Without this filter, the agent's git would commit the large files themselves in place of their pointers.
		if err := d.gitIn(ctx, folder, "lfs", "install", "--local"); err != nil {
			return err
		}
		if err := d.gitIn(ctx, folder, "lfs", "pull"); err != nil {
			return err
		}
	}
	return nil
}

// repositories returns the folders under root that have a .git. Git checks no file out under that name, so each is
// the clone or one of its submodules.
func repositories(root string) (folders []string, err error) {
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != ".git" {
			return err
		}
		folders = append(folders, filepath.Dir(path))
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return folders, err
}
