package cli

import (
	"context"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/snapshot"
)

// listed is one line of "ls".
type listed struct {
	Path string `json:"path"`
	// Type is file, folder, link or excluded.
	Type     string    `json:"type"`
	Mode     string    `json:"mode"`
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified,omitzero"`
	Target   string    `json:"target,omitempty"`
}

var typeNames = map[snapshot.Kind]string{
	snapshot.File: "file", snapshot.Folder: "folder", snapshot.Link: "link", snapshot.Skipped: "excluded",
}

func (a *app) ls() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "ls WORKFLOW[/TASK][:PATH]",
		Short:             "List a workflow's files, or the files as a task left them",
		Example:           "  kubectl belay ls report\n  kubectl belay ls -R report/write:src",
		Args:              arguments(1, 2),
		ValidArgsFunction: a.completeName(kubeclient.WorkflowsOrTasks),
	}
	recursive := cmd.Flags().BoolP("recursive", "R", false, "List what is in the folders too")
	format := outputFlag(cmd, "text", formatJSON)
	cmd.RunE = a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
		// The path may also be an argument of its own, as for diff.
		ref, typed, _ := strings.Cut(strings.Join(args, ":"), ":")
		at, err := withinWorkspace(typed)
		if err != nil {
			return err
		}
		work, err := findStored(ctx, c, ref)
		if err != nil {
			return err
		}
		lines, err := list(ctx, work, at, *recursive)
		if err != nil {
			return err
		}
		a.warnIfBehind(work)
		if format.json() {
			return printJSON(a.out, "  ", lines)
		}
		printListed(a.out, lines)
		return nil
	})
	return cmd
}

func list(ctx context.Context, work *storedWork, at string, recursive bool) ([]listed, error) {
	top, err := work.find(ctx, at, snapshot.Find)
	if err != nil {
		return nil, err
	}
	if top.Kind != snapshot.Folder {
		return []listed{describeEntry(at, top)}, nil
	}
	lines := []listed{}
	err = snapshot.Walk(ctx, work.blobs, top, func(below string, entry snapshot.Entry) error {
		lines = append(lines, describeEntry(path.Join(at, below), entry))
		if recursive {
			return nil
		}
		return fs.SkipDir
	})
	return lines, err
}

func describeEntry(at string, entry snapshot.Entry) listed {
	line := listed{
		Path: at, Type: typeNames[entry.Kind], Mode: entry.FileMode().String(), Modified: entry.ModTime(),
		Target: entry.Target,
	}
	if entry.Kind == snapshot.File {
		line.Size = entry.Size()
	}
	return line
}

func printListed(s *screen, lines []listed) {
	rows := [][]cell{heading("MODE", "BYTES", "MODIFIED", "PATH")}
	for _, line := range lines {
		size, modified, name := "-", "-", line.Path
		switch line.Type {
		case typeNames[snapshot.File]:
			size = strconv.FormatInt(line.Size, 10)
		case typeNames[snapshot.Folder]:
			name += "/"
		case typeNames[snapshot.Link]:
			name += " -> " + line.Target
		default:
			name += " (not in the store)"
		}
		if !line.Modified.IsZero() {
			modified = line.Modified.Format(time.DateTime)
		}
		rows = append(rows, []cell{{text: line.Mode}, {text: size}, {text: modified}, {text: name}})
	}
	s.table(rows, nil)
}
