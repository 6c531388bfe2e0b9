package tools

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"belay.dev/belay/agent-runner/toolargs"
)

const (
	moreNote = "[There is more. Narrow the pattern or the path.]\n"
	// maxChoices bounds the {a,b} and ** of a pattern, as matching is exponential in their number.
	maxChoices = 8
)

type globInput struct {
	Pattern string `json:"pattern"`
	Path    string `json:"path"`
}

var globParameters = toolargs.Parameters{
	toolargs.Required("pattern", "A pattern such as **/*.go or src/*.{js,ts}."),
	toolargs.Optional("path", toolargs.Text, "The folder that the pattern starts from. Defaults to the workspace."),
}

var glob = define(Tool{
	Name: "Glob",
	Description: "Lists the files of the workspace whose paths match a pattern, by name. It enters .git and " +
		"node_modules only if they are named.",
	ReadOnly: true,
}, globParameters, withFiles(files.glob))

func (f files) glob(ctx context.Context, in globInput) (string, error) {
	if err := checkPattern(in.Pattern); err != nil {
		return "", err
	}
	base, pattern := doublestar.SplitPattern(in.Pattern)
	if !filepath.IsAbs(base) {
		base = filepath.Join(in.Path, base)
	}
	start, err := f.locate(base)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = f.walk(ctx, start, pattern, func(name string) bool {
		if out.Len() >= maxText {
			out.WriteString(moreNote)
			return false
		}
		out.WriteString(f.show(name) + "\n")
		return true
	})
	if err != nil {
		return out.String(), err
	}
	return cmp.Or(out.String(), "No file matches."), nil
}

func checkPattern(pattern string) error {
	if strings.Count(pattern, "{")+strings.Count(pattern, "**") > maxChoices {
		return fmt.Errorf("the pattern has more than %d of {} and **; use a simpler one", maxChoices)
	}
	if !doublestar.ValidatePattern(pattern) {
		return fmt.Errorf("%q is not a valid glob pattern", pattern)
	}
	return nil
}

// walk calls visit with each file below start whose path from there matches, until it returns
// false. It follows no links, and passes over folders that it may not read.
func (f files) walk(ctx context.Context, start, pattern string, visit func(name string) bool) error {
	deep, depth := strings.Contains(pattern, "**"), strings.Count(pattern, "/")
	return fs.WalkDir(f.FS(), start, func(name string, entry fs.DirEntry, err error) error {
		below, _ := filepath.Rel(start, name)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case name == start && err != nil:
			return f.failed("search", name, err)
		case name == start && !entry.IsDir():
			return fmt.Errorf("%s is not a folder", f.show(name))
		case name == start:
		case entry.IsDir():
			bulky := entry.Name() == ".git" || entry.Name() == "node_modules"
			if bulky && !strings.Contains(pattern, entry.Name()) || !deep && strings.Count(below, "/") >= depth {
				return fs.SkipDir
			}
		case doublestar.MatchUnvalidated(pattern, below) && !visit(name):
			return fs.SkipAll
		}
		return nil
	})
}
