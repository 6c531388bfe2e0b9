package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/storedfiles"
	"belay.dev/belay/internal/snapshot"
)

func (a *app) diff() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff WORKFLOW[/TASK] [PATH...]",
		Short: "Show how a workflow or a task has changed the files",
		Long: `Show how a workflow or a task has changed the files, as a unified diff. Git's own folders are left out.

Control characters are spelled out. For a patch that "git apply" takes byte for byte, pass --raw.`,
		Example:           "  kubectl belay diff fix\n  kubectl belay diff fix/code src --raw | git apply",
		Args:              arguments(1, 1000),
		ValidArgsFunction: a.completeName(kubeclient.WorkflowsOrTasks),
	}
	raw := cmd.Flags().Bool("raw", false, "Print the files' bytes as they are")
	namesOnly := cmd.Flags().Bool("name-status", false, "Print only each path, after A, D or M")
	cmd.RunE = a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
		var paths []string
		for _, typed := range args[1:] {
			at, err := withinWorkspace(typed)
			if err != nil {
				return err
			}
			paths = append(paths, at)
		}
		work, err := findStored(ctx, c, args[0])
		if err != nil {
			return err
		}
		return a.eachChange(ctx, work, paths, func(change storedfiles.FileChange) error {
			if *namesOnly {
				a.out.printf(plain, "%s\n", change.NameStatus())
				return nil
			}
			patch, err := change.Patch(ctx, work.blobs)
			printPatch(a.out, patch, *raw)
			return err
		})
	})
	return cmd
}

func (a *app) eachChange(
	ctx context.Context, work *storedWork, paths []string, visit func(storedfiles.FileChange) error,
) error {
	if err := work.eachChange(ctx, paths, visit); err != nil {
		return err
	}
	a.warnIfBehind(work)
	if work.Mixed {
		a.err.printf(plain, "warning: other tasks worked on the files meanwhile, and their changes show too\n")
	}
	return nil
}

func (w *storedWork) eachChange(ctx context.Context, paths []string, visit func(storedfiles.FileChange) error) error {
	after, err := w.open(ctx, w.After)
	if err != nil {
		return err
	}
	before := snapshot.Entry{Kind: snapshot.Folder}
	switch {
	case w.Before != "":
		before, err = w.open(ctx, w.Before)
	case !w.BeganEmpty:
		err = fmt.Errorf("the store lacks the files that %s began with, so there is nothing to compare", w.ref())
	}
	if err != nil {
		return err
	}
	return storedfiles.Changes(ctx, w.blobs, before, after, paths, visit)
}

func printPatch(s *screen, patch string, raw bool) {
	if raw {
		_, _ = s.WriteString(patch)
		return
	}
	inHeader := true
	for line := range strings.Lines(patch) {
		inHeader = inHeader && line[0] != '@'
		lineStyle := hunkStyles[line[0]]
		if inHeader {
			lineStyle = bold
		}
		s.print(lineStyle, line)
	}
}

// hunkStyles has the style for a line of a hunk, by its first byte.
var hunkStyles = map[byte]style{'@': cyan, '-': red, '+': green}
