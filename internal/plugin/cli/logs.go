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
		Use:               "logs TASK",
		Short:             "Print a task's conversation, with its tool calls and recoveries",
		Example:           "  kubectl belay logs report/write -f\n  kubectl belay logs report-write-r2",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeName(kubeclient.Tasks),
	}
	format := outputFlag(cmd, "text", formatJSON)
	follow := cmd.Flags().BoolP("follow", "f", false, "Go on printing until the task ends")
	cmd.RunE = a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
		task, err := c.FindTask(ctx, args[0])
		if err != nil {
			return err
		}
		var last viewmodel.Line
		err = c.Transcript(ctx, task, *follow, func(lines []viewmodel.Line) error {
			for _, line := range lines {
				if !format.json() {
					printLine(a.out, last, line)
				} else if err := printJSON(a.out, "", line); err != nil {
					return err
				}
				// What the controller adds has no turn, and does not end one.
				if line.Turn == 0 && line.Kind != viewmodel.LineAttempt {
					line.Turn = last.Turn
				}
				last = line
			}
			return a.out.Flush()
		})
		if err == nil && last.Kind == "" {
			state := viewmodel.Describe(viewmodel.Summarize(task).Status)
			a.err.printf(plain, "task %s has not run; it is %s\n", task.Name, state)
		}
		return err
	})
	return cmd
}

var lineStyles = map[viewmodel.LineKind]style{
	viewmodel.LineSystem:    faint,
	viewmodel.LineUser:      bold,
	viewmodel.LineAssistant: green,
	viewmodel.LineCall:      cyan,
	viewmodel.LineResult:    cyan,
	viewmodel.LineRecovery:  yellow,
	viewmodel.LineStderr:    faint,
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
