package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/volume"
)

// gitDefaults lets git work in a workspace that root owns, and commit without being told a name.
const gitDefaults = `[safe]
	directory = *
[user]
	name = Belay agent
	email = agent@belay.invalid
`

// ConfigureGit writes git's defaults to a home folder that has no .gitconfig.
func ConfigureGit(home string) error {
	file, err := os.OpenFile(filepath.Join(home, ".gitconfig"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = file.WriteString(gitDefaults)
	return errors.Join(err, file.Close())
}

// The folders, within the workspace, of a clone that is under way and of one that is complete but
// not yet moved into place.
const (
	cloning = ".belay-cloning"
	cloned  = ".belay-cloned"
)

// Clone is a repository to put in the workspace.
type Clone struct {
	URL string
	// Revision is a branch, a tag, a commit or another ref. Empty is the default branch.
	Revision string
	Content
	Dir string
	// SecretDir has the keys of the Git Secret as files, if there is one.
	SecretDir string
	Env       []string
	Secrets   *redact.Secrets
}

// Run clones, unless that has been done. It can be interrupted at any point and run again. Git runs
// with the credential only in a folder that it has just made, so never with an agent's hooks.
func (c Clone) Run(ctx context.Context) error {
	if strings.HasPrefix(c.Revision, "-") {
		return lasting("revision %q is not a branch, tag or commit", c.Revision)
	}
	ready := filepath.Join(c.Dir, cloned)
	if !exists(ready) {
		if exists(filepath.Join(c.Dir, ".git")) {
			return c.checkOrigin(ctx)
		}
		if err := c.fetch(ctx); err != nil {
			return fmt.Errorf("cannot clone %s: %w", c.URL, err)
		}
	}
	entries, err := os.ReadDir(ready)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if exists(filepath.Join(c.Dir, entry.Name())) {
			return lasting("cannot clone %s: the workspace already has %q; remove it, or use an empty claim",
				c.URL, entry.Name())
		}
	}
	for _, entry := range entries {
		if err := os.Rename(filepath.Join(ready, entry.Name()), filepath.Join(c.Dir, entry.Name())); err != nil {
			return err
		}
	}
	return errors.Join(os.Remove(ready), volume.Sync(c.Dir))
}

func (c Clone) checkOrigin(ctx context.Context) error {
	origin, _ := c.git(ctx, access{}, "config", "--file", ".git/config", "remote.origin.url")
	if origin != c.Secrets.Values().String(c.URL) {
		return lasting("cannot clone %s: the workspace already holds a clone of %.200q; use an empty claim",
			c.URL, origin)
	}
	return nil
}

func (c Clone) fetch(ctx context.Context) error {
	private, err := os.MkdirTemp("", "git")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(private) }()
	access, err := c.newAccess(private)
	if err != nil {
		return err
	}
	staging := filepath.Join(c.Dir, cloning)
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	err = download{Clone: c, access: access}.run(ctx)
	if err == nil {
		// Or a crash of the node could leave empty files in a clone that counts as made.
		err = volume.Sync(staging)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(staging))
	}
	return os.Rename(staging, filepath.Join(c.Dir, cloned))
}

// gitError is a git command's failure, with the end of what it printed.
type gitError struct {
	code int
	text string
}

func (e gitError) Error() string { return fmt.Sprintf("git exited with code %d: %s", e.code, e.text) }

// gitEnv has LFS files fetched in a step of their own, whatever the image's settings say.
var gitEnv = []string{"GIT_TERMINAL_PROMPT=0", "GIT_ALLOW_PROTOCOL=https:http:ssh:git", "GIT_LFS_SKIP_SMUDGE=1",
	"GIT_HTTP_LOW_SPEED_LIMIT=1", "GIT_HTTP_LOW_SPEED_TIME=300", "LC_ALL=C"}

func (c Clone) git(ctx context.Context, access access, args ...string) (string, error) {
	return c.runGit(ctx, access, process.Command{Args: args})
}

// runGit returns the end of what git has printed, but for what the command's Stdout takes.
func (c Clone) runGit(ctx context.Context, access access, call process.Command) (string, error) {
	// Some file servers, such as EFS, give even the files that git has just made to another user.
	command := []string{"git", "-c", "safe.directory=*"}
	for _, setting := range access.settings {
		command = append(command, "-c", setting)
	}
	processes := process.NewGroup(c.Dir, c.Env)
	defer processes.Close()
	kept := &clip.Buffer{Tail: 800}
	out := c.Secrets.Writer(kept)
	call.Args, call.Env = append(command, call.Args...), slices.Concat(gitEnv, access.env, call.Env)
	if call.Stdout == nil {
		call.Stdout = out
	} else {
		call.Stderr = out
	}
	code, err := processes.Run(ctx, call)
	_ = out.Flush()
	text := strings.TrimSpace(kept.String())
	if err == nil && code != 0 {
		err = gitError{code: code, text: text}
		if lastingGitFault.MatchString(text) {
			err = LastingError{err}
		}
	}
	return text, err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
