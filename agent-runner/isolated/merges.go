package isolated

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/merge"
	"belay.dev/belay/internal/protocol"
)

// Merge does the work of a lease that merges, and reports its result. It returns an error only if it has not.
func Merge(ctx context.Context, merger *merge.Merger, session protocol.Session, a protocol.Assignment) error {
	request := merge.Request{Base: a.Merge.Base, Head: a.Merge.Head, Own: a.Merge.Files,
		Task: a.Task, Subject: a.Subject, Exclude: a.Exclude}
	var result merge.Result
	err := forLease(session).untilStoreWorks(ctx, func() (err error) {
		result, err = merger.Merge(ctx, session.Store(), request)
		return err
	})
	if err != nil {
		return err
	}
	merged := &protocol.Merged{Files: result.Files, Conflict: describe(result.Conflicts)}
	_, err = session.Ask(ctx, protocol.Request{Key: protocol.MergedKey(a.Lease), Merged: merged})
	return err
}

// describe has no content of a file in its report, since the journal's readers may not see those.
func describe(conflicts []merge.Conflict) *protocol.Conflict {
	if len(conflicts) == 0 {
		return nil
	}
	described := &protocol.Conflict{}
	for _, c := range conflicts {
		line := fmt.Sprintf("- %q: %s\n", c.Path, c.Why)
		full := len(described.Paths) == protocol.MaxConflictPaths ||
			len(described.Report)+len(line) > protocol.MaxConflictReport
		if full && len(described.Paths) > 0 {
			break
		}
		described.Paths, described.Report = append(described.Paths, clip.Text(c.Path)), described.Report+line
	}
	described.More = len(conflicts) - len(described.Paths)
	return described
}

// Excerpts returns the marked lines of the files in conflict, in at most so many bytes.
func (c *Copy) Excerpts(room int) string {
	const longestFile = 1 << 20
	root, err := os.OpenRoot(c.folder.Dir)
	if err != nil {
		return ""
	}
	defer func() { _ = root.Close() }()
	var excerpts strings.Builder
	for _, path := range c.assignment.Copy.Conflict.Paths {
		file, err := root.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		text, _ := io.ReadAll(io.LimitReader(file, longestFile))
		_ = file.Close()
		// A conflict is shown whole or not at all, so that no Secret is cut in two before it is redacted.
		for line, marked := range merge.Marked(text) {
			excerpt := fmt.Sprintf("%s, from line %d:\n%s\n", path, line, marked)
			if excerpts.Len()+len(excerpt) <= room {
				excerpts.WriteString(excerpt)
			}
		}
	}
	return strings.TrimSpace(excerpts.String())
}
