package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/viewmodel"
)

func (a *app) output() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "output TASK|WORKFLOW|JOB",
		Short: "Print a task's or a job's whole output, or a workflow's result",
		Long: `Print a task's or a job's whole output. A workflow's result is the output of its last tasks.

For a workflow that failed or was cancelled, it prints how far the work came and why each failed task failed.
It exits with 1 for a workflow or a task that did not succeed.`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeName(kubeclient.AllKinds),
	}
	format := outputFlag(cmd, "text", formatJSON)
	raw := cmd.Flags().Bool("raw", false, "Print the exact bytes, control characters included, as for a file")
	cmd.MarkFlagsMutuallyExclusive("raw", "output")
	cmd.RunE = a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
		object, err := c.Find(ctx, args[0], kubeclient.AllKinds)
		if err != nil {
			return err
		}
		summary := viewmodel.Summarize(object)
		if summary.Stale && summary.Phase.Ended() {
			return fmt.Errorf("%s has a spec that the manager has not seen yet, so its result may be out of date",
				summary.Ref())
		}
		results, err := c.Results(ctx, object)
		if err != nil {
			return err
		}
		if format.json() {
			err = printJSON(a.out, "  ", results)
		} else {
			printResults(a.out, results, *raw)
		}
		if err != nil || summary.Succeeded() {
			return err
		}
		state := viewmodel.Describe(summary.Status)
		// A job's output is its log, which is whole however the job ended.
		if _, isJob := object.(*v1alpha1.BackgroundJob); isJob {
			a.err.printf(plain, "warning: this is no result, since %s is %s\n", summary.Ref(), state)
			return nil
		}
		return fmt.Errorf("%s did not succeed: it is %s", summary.Ref(), state)
	})
	return cmd
}

// titleOf says of an item which it is, and whether it has failed.
func titleOf(result kubeclient.Result) string {
	switch {
	case result.Subject == "":
		return result.Task
	case result.Failed:
		return fmt.Sprintf("%s, failed: %s", result.Task, result.Subject)
	}
	return result.Task + ": " + result.Subject
}

// printResults prints one output bare, and several under their names.
func printResults(s *screen, results []kubeclient.Result, raw bool) {
	for _, result := range results {
		if len(results) > 1 {
			s.printf(bold, "==> %s <==\n", titleOf(result))
		}
		if raw {
			_, _ = s.WriteString(result.Output)
		} else {
			s.print(plain, result.Output)
		}
		if result.Output != "" && !strings.HasSuffix(result.Output, "\n") && (!raw || len(results) > 1) {
			s.print(plain, "\n")
		}
	}
}
