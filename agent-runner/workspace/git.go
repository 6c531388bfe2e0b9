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
	Dir      string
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
	origin, _ := c.git(ctx, nil, "config", "--file", ".git/config", "remote.origin.url")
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
	env, err := c.credentials(private)
	if err != nil {
		return err
	}
	staging := filepath.Join(c.Dir, cloning)
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	args := []string{"clone", "--quiet", "--", c.URL, cloning}
	if c.Revision != "" {
		args = slices.Insert(args, 1, "--no-checkout")
	}
	_, err = c.git(ctx, env, args...)
	if err == nil && c.Revision != "" {
		err = c.checkOut(ctx, env)
	}
	if err == nil {
		// Or a crash of the node could leave empty files in a clone that counts as made.
		err = volume.Sync(staging)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(staging))
	}
	return os.Rename(staging, filepath.Join(c.Dir, cloned))
}

// checkOut fetches what a clone does not bring, such as a pull request's ref.
func (c Clone) checkOut(ctx context.Context, env []string) error {
	if _, err := c.git(ctx, env, "-C", cloning, "checkout", "--quiet", c.Revision, "--"); err == nil {
		return nil
	}
	if _, err := c.git(ctx, env, "-C", cloning, "fetch", "--quiet", "origin", c.Revision); err != nil {
		return fmt.Errorf("revision %q: %w", c.Revision, err)
	}
	_, err := c.git(ctx, env, "-C", cloning, "checkout", "--quiet", "FETCH_HEAD", "--")
	return err
}

// askPass answers git's prompts, "Username for …" and "Password for …", from the Secret's files.
const askPass = `#!/bin/sh
case $1 in Username*) cat "$BELAY_GIT/username" 2>/dev/null || echo git ;; *) cat "$BELAY_GIT/password" ;; esac
`

// credentials returns the variables that hand the Secret to git without putting it in the clone.
func (c Clone) credentials(private string) ([]string, error) {
	env := []string{"BELAY_GIT=" + c.SecretDir, "BELAY_PRIVATE=" + private}
	key, keyErr := os.ReadFile(filepath.Join(c.SecretDir, "ssh-privatekey"))
	switch {
	case keyErr == nil && !exists(filepath.Join(c.SecretDir, "known_hosts")):
		return nil, lasting("the Git Secret has ssh-privatekey but no known_hosts; " +
			"add the output of ssh-keyscan for the server")
	case keyErr == nil:
		// ssh wants a key that only its user can read, and that ends in a newline.
		ssh := `GIT_SSH_COMMAND=ssh -i "$BELAY_PRIVATE/key" -o IdentitiesOnly=yes -o BatchMode=yes` +
			` -o StrictHostKeyChecking=yes -o UserKnownHostsFile="$BELAY_GIT/known_hosts"`
		return append(env, ssh), os.WriteFile(filepath.Join(private, "key"), append(key, '\n'), 0o600)
	case exists(filepath.Join(c.SecretDir, "password")):
		script := filepath.Join(private, "askpass")
		return append(env, "GIT_ASKPASS="+script), os.WriteFile(script, []byte(askPass), 0o700)
	case exists(c.SecretDir):
		return nil, lasting("the Git Secret has neither the key password nor ssh-privatekey")
	}
	return nil, nil
}

func (c Clone) git(ctx context.Context, env []string, args ...string) (string, error) {
	processes := process.NewGroup(c.Dir, c.Env)
	defer processes.Close()
	kept := &clip.Buffer{Tail: 800}
	out := c.Secrets.Writer(kept)
	code, err := processes.Run(ctx, process.Command{
		Args: append([]string{"git"}, args...), Stdout: out,
		Env: append([]string{"GIT_TERMINAL_PROMPT=0", "GIT_ALLOW_PROTOCOL=https:http:ssh:git",
			"GIT_HTTP_LOW_SPEED_LIMIT=1", "GIT_HTTP_LOW_SPEED_TIME=300", "LC_ALL=C"}, env...),
	})
	_ = out.Flush()
	text := strings.TrimSpace(kept.String())
	if err == nil && code != 0 {
		err = fmt.Errorf("git exited with code %d: %s", code, text)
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
