package tools

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"belay.dev/belay/agent-runner/toolargs"
)

// maxChoices bounds the {a,b} and ** of a pattern, as matching is exponential in their number.
const maxChoices = 8

type globInput struct {
	Pattern        string `json:"pattern"`
	Path           string `json:"path"`
	IncludeIgnored bool   `json:"include_ignored"`
	Offset         int    `json:"offset"`
}

var (
	ignoredParameter = toolargs.Optional("include_ignored", toolargs.Boolean, "Take in ignored files too.")
	offsetParameter  = toolargs.Optional("offset", toolargs.Integer, "How many rows of the result to skip.")
)

var globParameters = toolargs.Parameters{
	toolargs.Required("pattern", "A pattern such as **/*.go or src/*.{js,ts}."),
	toolargs.Optional("path", toolargs.Text, "The folder that the pattern starts from. Defaults to the workspace."),
	ignoredParameter,
	offsetParameter,
}

const ignoredNote = "It passes over what .gitignore and .ignore files exclude, and enters .git and node_modules " +
	"only if they are named."

var glob = define(Tool{
	Name:        "Glob",
	Description: "Lists the files whose paths match a pattern, by name. " + ignoredNote,
	ReadOnly:    true,
}, globParameters, withFiles(files.glob))

func (f files) glob(ctx context.Context, in globInput) (string, error) {
	if err := checkPattern(in.Pattern); err != nil {
		return "", err
	}
	base, pattern := doublestar.SplitPattern(in.Pattern)
	if !filepath.IsAbs(base) {
		base = filepath.Join(in.Path, base)
	}
	f, start, err := f.reach(base)
	if err != nil {
		return "", err
	}
	defer f.leave()
	deep, depth := strings.Contains(pattern, "**"), strings.Count(pattern, "/")
	w := &walk{files: f, start: start, pattern: pattern, includeIgnored: in.IncludeIgnored,
		enters:  func(below string) bool { return deep || strings.Count(below, "/") < depth },
		selects: func(below string) bool { return doublestar.MatchUnvalidated(pattern, below) },
	}
	rows := listing{offset: in.Offset, room: f.room}
	err = w.run(ctx, func(b batch) bool {
		for _, entry := range b.entries {
			name, taken := w.takes(b, entry)
			if taken && !rows.add(f.show(name)) {
				return false
			}
		}
		return true
	})
	if err != nil {
		return rows.out.String(), err
	}
	return rows.text(w, "No file matches."+globHint(in.Pattern)), nil
}

// globHint keeps a model from concluding that files do not exist, when its pattern means something else than it thinks.
func globHint(pattern string) string {
	switch {
	case strings.Contains(pattern, "[") && !strings.Contains(pattern, `\[`):
		return ` Brackets match one of their characters; for those in a name, write \[ and \].`
	case strings.HasSuffix(pattern, "/"):
		return " Folders are not listed; end the pattern with * for their files."
	case !strings.Contains(pattern, "/") && pattern != "**":
		return " No subfolder was searched; start the pattern with **/ for that."
	}
	return ""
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
