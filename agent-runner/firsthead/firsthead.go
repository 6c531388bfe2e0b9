// Package firsthead stores the files that an isolated workspace begins with.
package firsthead

import (
	"context"
	"errors"
	"strings"

	"belay.dev/belay/agent-runner/checkpoint"
	"belay.dev/belay/agent-runner/workspace"
)

// Config is the Pod that does it.
type Config struct {
	Store checkpoint.Store
	// Clone has the workspace's folder. Its URL, revision and content come from the arguments.
	Clone       workspace.Clone
	Checkpoints string
}

// Run returns the id of the files. Its arguments are the id of the user's files or "", the patterns to exclude, one a
// line, and then the command "clone" with its own arguments if there is a repository.
func Run(ctx context.Context, c Config, args []string) (id string, err error) {
	if len(args) != 2 && len(args) < 5 {
		return "", errors.New("first-head takes FILES EXCLUDE [clone URL REVISION]")
	}
	userFiles, exclude := args[0], strings.FieldsFunc(args[1], func(r rune) bool { return r == '\n' })
	if len(args) > 2 {
		c.Clone.URL, c.Clone.Revision = args[3], args[4]
		c.Clone.Content, err = workspace.ParseContent(args[5:])
		if err != nil {
			return "", err
		}
		if err := c.Clone.Run(ctx); err != nil {
			return "", err
		}
	}
	files := checkpoint.NewWorkspace(c.Clone.Dir, c.Checkpoints)
	if userFiles != "" {
		if err := files.Prepare(ctx, c.Store, "add", userFiles); err != nil {
			return "", err
		}
	}
	return files.Save(ctx, c.Store, exclude)
}
