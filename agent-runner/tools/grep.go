package tools

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"belay.dev/belay/agent-runner/toolargs"
)

const (
	// maxGrepOffset bounds the rows that each searcher holds.
	maxGrepOffset = 10000
	maxSearchers  = 8
)

// The values of output_mode.
const (
	modeContent = "content"
	modeFiles   = "files_with_matches"
	modeCount   = "count"
)

type grepInput struct {
	Pattern        string `json:"pattern"`
	Path           string `json:"path"`
	Glob           string `json:"glob"`
	Type           string `json:"type"`
	OutputMode     string `json:"output_mode"`
	IgnoreCase     bool   `json:"-i"`
	Numbers        *bool  `json:"-n"`
	Before         int    `json:"-B"`
	After          int    `json:"-A"`
	Around         int    `json:"-C"`
	HeadLimit      int    `json:"head_limit"`
	Offset         int    `json:"offset"`
	IncludeIgnored bool   `json:"include_ignored"`
}

var grepParameters = toolargs.Parameters{
	toolargs.RequiredMayBeBlank("pattern", "A regular expression in RE2 syntax, matched against each line."),
	toolargs.Optional("path", toolargs.Text, "The file or folder to search. Defaults to the workspace."),
	toolargs.Optional("glob", toolargs.Text, "Search only files that match, such as *.go, or with ! only the others."),
	toolargs.Optional("type", toolargs.Text, "Search only files of a type, such as go, py, js or sh."),
	toolargs.Optional("output_mode", toolargs.Text, "content (the default), files_with_matches or count."),
	toolargs.Optional("-i", toolargs.Boolean, "Ignore case."),
	toolargs.Optional("-n", toolargs.Boolean, "Show line numbers. Defaults to true."),
	toolargs.Optional("-B", toolargs.Integer, "Lines to show before each match."),
	toolargs.Optional("-A", toolargs.Integer, "Lines to show after each match."),
	toolargs.Optional("-C", toolargs.Integer, "Lines to show before and after each match."),
	toolargs.Optional("head_limit", toolargs.Integer, "The most rows to return."),
	offsetParameter,
	ignoredParameter,
}

var grep = define(Tool{
	Name:        "Grep",
	Description: "Searches text files, and returns path:number:line for each match. " + ignoredNote,
	ReadOnly:    true,
}, grepParameters, withFiles(files.grep))

// search is one call of Grep.
type search struct {
	*walk
	in         grepInput
	expression expression
	searched   atomic.Int64
}

func (in grepInput) check() error {
	switch {
	case in.OutputMode != modeContent && in.OutputMode != modeFiles && in.OutputMode != modeCount:
		return fmt.Errorf("output_mode %q is not %s, %s or %s", in.OutputMode, modeContent, modeFiles, modeCount)
	case in.Offset > maxGrepOffset:
		return fmt.Errorf("offset is more than %d; narrow the search", maxGrepOffset)
	case max(in.Before, in.After) > defaultLines:
		return fmt.Errorf("-A, -B and -C are at most %d; use Read", defaultLines)
	}
	return nil
}

func (f files) grep(ctx context.Context, in grepInput) (string, error) {
	in.OutputMode = cmp.Or(in.OutputMode, modeContent)
	in.Before, in.After = cmp.Or(in.Before, in.Around), cmp.Or(in.After, in.Around)
	if err := in.check(); err != nil {
		return "", err
	}
	if in.IgnoreCase {
		in.Pattern = "(?i)" + in.Pattern
	}
	expression, err := newExpression(in.Pattern)
	if err != nil {
		return "", err
	}
	filter, err := newFilter(in.Glob, in.Type)
	if err != nil {
		return "", err
	}
	f, start, err := f.reach(in.Path)
	if err != nil {
		return "", err
	}
	defer f.leave()
	s := &search{in: in, expression: expression, walk: &walk{files: f, start: start, pattern: filter.glob,
		enters: filter.enters, selects: filter.selects, includeIgnored: in.IncludeIgnored}}

	rows := &listing{offset: in.Offset, limit: in.HeadLimit, room: f.room}
	info, err := f.Stat(start)
	if err == nil && info.IsDir() {
		err = s.tree(ctx, rows)
	} else {
		err = s.oneFile(ctx, rows)
	}
	switch {
	case err != nil:
		return rows.out.String(), err
	case s.searched.Load() == 0:
		return rows.text(s.walk, "No file was searched. Check path, glob and type."), nil
	}
	return rows.text(s.walk, "No line matches."+expressionHint(in.Pattern)), nil
}

func (s *search) oneFile(ctx context.Context, rows *listing) error {
	file, err := s.open(s.start, os.O_RDONLY)
	if err != nil {
		return s.failed("search", s.start, err)
	}
	defer func() { _ = file.Close() }()
	s.searched.Add(1)
	one := searcher{search: s, add: rows.add}
	if err := one.lines(ctx, s.start, file); err != nil {
		return s.failed("search", s.start, err)
	}
	return nil
}

// A share is a batch that a searcher is to look through, and the way back for its rows.
type share struct {
	batch
	rows chan []string
}

// tree searches several batches at once, and lists their rows in the order of the walk.
func (s *search) tree(ctx context.Context, rows *listing) error {
	searching, stop := context.WithCancel(ctx)
	defer stop()
	count := min(runtime.GOMAXPROCS(0), maxSearchers)
	todo, inOrder := make(chan share, 4*count), make(chan share, 8*count)
	var all sync.WaitGroup
	for range count {
		all.Go(func() {
			one := searcher{search: s}
			for next := range todo {
				next.rows <- one.batch(searching, next.batch)
			}
		})
	}
	var err error
	all.Go(func() {
		defer close(todo)
		defer close(inOrder)
		err = s.run(searching, func(b batch) bool {
			if len(b.entries) > 0 {
				next := share{batch: b, rows: make(chan []string, 1)}
				inOrder <- next
				todo <- next
			}
			return true
		})
	})
	for next := range inOrder {
		for _, row := range <-next.rows {
			if !rows.add(row) {
				stop()
			}
		}
	}
	all.Wait()
	if rows.full {
		return nil
	}
	return cmp.Or(err, context.Cause(ctx))
}
