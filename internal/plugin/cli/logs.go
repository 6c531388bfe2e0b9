package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/viewmodel"
)

func (a *app) logs() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "logs TASK|JOB",
		Short:             "Print a task's conversation, with its tool calls and recoveries, or a job's output",
		Example:           "  kubectl belay logs report/write -f\n  kubectl belay logs report-write-r2",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeName(kubeclient.TasksOrJobs),
	}
	format := outputFlag(cmd, "text", formatJSON)
	follow := cmd.Flags().BoolP("follow", "f", false, "Go on printing until the end, with text as it is written")
	cmd.RunE = a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
		object, err := c.FindTaskOrJob(ctx, args[0])
		if err != nil {
			return err
		}
		printer := newTranscriptPrinter(a.out)
		defer printer.finish()
		hasLines := false
		err = c.Transcript(ctx, object, *follow, func(lines []viewmodel.Line) error {
			hasLines = true
			for _, line := range lines {
				if !format.json() {
					printer.add(line)
				} else if err := printFinalLine(a.out, line); err != nil {
					return err
				}
			}
			return a.out.Flush()
		})
		summary := viewmodel.Summarize(object)
		switch {
		case err != nil:
		case !hasLines:
			a.err.printf(plain, "task %s has not run; it is %s\n", summary.Name, viewmodel.Describe(summary.Status))
		case summary.Kind == v1alpha1.KindJob && !summary.Phase.Ended() && !*follow:
			a.err.printf(plain, "job %s is %s; -f shows its output as it comes\n", summary.Name, summary.Phase)
		}
		return err
	})
	return cmd
}

// printFinalLine prints a line as JSON if it is from the journal, so that no script takes a draft for a result.
func printFinalLine(s *screen, line viewmodel.Line) error {
	if line.Draft != "" || line.Kind == viewmodel.LineDropped {
		return nil
	}
	line.Settles = ""
	return printJSON(s, "", line)
}

var lineStyles = map[viewmodel.LineKind]style{
	viewmodel.LineSystem:    faint,
	viewmodel.LineUser:      bold,
	viewmodel.LineAssistant: green,
	viewmodel.LineCall:      cyan,
	viewmodel.LineResult:    cyan,
	viewmodel.LineRecovery:  yellow,
	viewmodel.LineStderr:    faint,
	viewmodel.LineJob:       magenta,
	viewmodel.LineDropped:   yellow,
	viewmodel.LineQuestion:  yellow,
	viewmodel.LineAnswer:    yellow,
	viewmodel.LineOutput:    green,
}

func printLine(s *screen, last, line viewmodel.Line) {
	rule := func(st style, title, text string) {
		if last.Kind != "" {
			s.print(plain, "\n")
		}
		s.print(st, "── "+strings.TrimSuffix(title+": "+flatten.Replace(text), ": "))
		s.printf(faint, "  %s", line.Time.Local().Format(time.DateTime))
		s.print(plain, "\n")
		last.Kind = line.Kind
	}
	st := lineStyles[line.Kind]
	if line.IsError {
		st = red
	}
	switch {
	case line.Kind == viewmodel.LineAttempt:
		rule(bold, line.Title, line.Text)
		return
	case line.Kind == viewmodel.LineEnd:
		rule(phaseStyles[v1alpha1.Phase(line.Title)].style, line.Title, line.Text)
		return
	case line.Kind == last.Kind && (line.Kind == viewmodel.LineStdout || line.Kind == viewmodel.LineStderr):
		s.block("  ", line.Text)
		return
	case line.Inherited && !last.Inherited:
		rule(bold, "Inherited from an earlier round", "")
	}
	if line.Turn > 0 && line.Turn != last.Turn {
		rule(faint, fmt.Sprintf("Turn %d", line.Turn), "")
	}
	title := strings.TrimSpace(string(line.Kind) + " " + flatten.Replace(line.Title))
	if line.IsError && line.Kind == viewmodel.LineResult {
		title += " (error)"
	}
	s.print(st, title)
	s.print(plain, "\n")
	s.block("  ", line.Text)
}
