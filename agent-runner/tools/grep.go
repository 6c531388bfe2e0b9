package tools

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"belay.dev/belay/agent-runner/toolargs"
)

// maxContext bounds the lines shown before and after a match.
const maxContext = 100

// The values of output_mode.
const (
	modeContent = "content"
	modeFiles   = "files_with_matches"
	modeCount   = "count"
)

type grepInput struct {
	Pattern    string `json:"pattern"`
	Path       string `json:"path"`
	Glob       string `json:"glob"`
	OutputMode string `json:"output_mode"`
	IgnoreCase bool   `json:"-i"`
	Before     int    `json:"-B"`
	After      int    `json:"-A"`
	Around     int    `json:"-C"`
	HeadLimit  int    `json:"head_limit"`
}

var grepParameters = toolargs.Parameters{
	toolargs.RequiredMayBeBlank("pattern", "A regular expression in RE2 syntax, matched against each line."),
	toolargs.Optional("path", toolargs.Text, "The file or folder to search. Defaults to the workspace."),
	toolargs.Optional("glob", toolargs.Text, "Search only files that match, such as *.go."),
	toolargs.Optional("output_mode", toolargs.Text, "content (the default), files_with_matches or count."),
	toolargs.Optional("-i", toolargs.Boolean, "Ignore case."),
	toolargs.Optional("-B", toolargs.Integer, "Lines to show before each match."),
	toolargs.Optional("-A", toolargs.Integer, "Lines to show after each match."),
	toolargs.Optional("-C", toolargs.Integer, "Lines to show before and after each match."),
	toolargs.Optional("head_limit", toolargs.Integer, "The most lines to return."),
}

var grep = define(Tool{
	Name: "Grep",
	Description: "Searches the text files of the workspace, and returns path:number:line for each match. It " +
		"enters .git and node_modules only if they are named.",
	ReadOnly: true,
}, grepParameters, withFiles(files.grep))

// search is one call of Grep.
type search struct {
	files
	in   grepInput
	re   *regexp.Regexp
	out  strings.Builder
	rows int
	full bool
}

func (f files) grep(ctx context.Context, in grepInput) (string, error) {
	in.OutputMode = cmp.Or(in.OutputMode, modeContent)
	if in.OutputMode != modeContent && in.OutputMode != modeFiles && in.OutputMode != modeCount {
		return "", fmt.Errorf("output_mode %q is not %s, %s or %s", in.OutputMode, modeContent, modeFiles, modeCount)
	}
	if in.IgnoreCase {
		in.Pattern = "(?i)" + in.Pattern
	}
	re, err := regexp.Compile(in.Pattern)
	if err != nil {
		return "", err
	}
	in.Glob = cmp.Or(in.Glob, "*")
	if !strings.Contains(in.Glob, "/") {
		in.Glob = "**/" + in.Glob
	}
	if err := checkPattern(in.Glob); err != nil {
		return "", err
	}
	start, err := f.locate(in.Path)
	if err != nil {
		return "", err
	}
	in.Before = min(max(in.Before, in.Around, 0), maxContext)
	in.After = min(max(in.After, in.Around, 0), maxContext)
	s := &search{files: f, in: in, re: re}
	info, statErr := f.Stat(start)
	if statErr == nil && info.IsDir() {
		err = f.walk(ctx, start, in.Glob, func(name string) bool {
			// Binary files, FIFOs and links that lead outside are passed over.
			_ = s.file(ctx, name)
			return !s.full
		})
		err = cmp.Or(err, context.Cause(ctx))
	} else {
		err = s.file(ctx, start)
		if err != nil {
			err = f.failed("search", start, err)
		}
	}
	if err != nil {
		return s.out.String(), err
	}
	return cmp.Or(s.out.String(), "No line matches."), nil
}

func (s *search) file(ctx context.Context, name string) error {
	path := s.show(name)
	var before []string
	matches, showUntil := 0, 0
	err := s.lines(ctx, name, func(number int, line []byte) bool {
		row := func(mark rune) string {
			return fmt.Sprintf("%s%c%d%c%s", path, mark, number, mark, s.shown(string(line)))
		}
		match := s.re.Match(line)
		switch {
		case match && s.in.OutputMode == modeFiles:
			s.add(path)
			return false
		case match && s.in.OutputMode == modeCount:
			matches++
		case match:
			s.add(append(before, row(':'))...)
			before, showUntil = nil, number+s.in.After
		case number <= showUntil:
			s.add(row('-'))
		case s.in.Before > 0:
			before = append(before[max(0, len(before)+1-s.in.Before):], row('-'))
		}
		return !s.full
	})
	if matches > 0 {
		s.add(fmt.Sprintf("%s:%d", path, matches))
	}
	return err
}

func (s *search) add(rows ...string) {
	for _, row := range rows {
		s.full = s.out.Len() >= maxText || s.in.HeadLimit > 0 && s.rows >= s.in.HeadLimit
		if s.full {
			s.out.WriteString(moreNote)
			return
		}
		s.out.WriteString(row + "\n")
		s.rows++
	}
}
