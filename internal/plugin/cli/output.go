package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/viewmodel"
)

func (a *app) output() *cobra.Command {
	cmd := &cobra.Command{
		Use: "output TASK|WORKFLOW|JOB", Short: "Print a task's or a job's whole output, or a workflow's result",
		Long: "Print a task's or a job's whole output. A workflow's result is the output of its last tasks.",
		Args: arguments(1, 1), ValidArgsFunction: a.completeName(kubeclient.AllKinds),
	}
	format := outputFlag(cmd, "text", formatJSON)
	raw := cmd.Flags().Bool("raw", false, "Print the exact bytes, control characters included, as for a file")
	cmd.MarkFlagsMutuallyExclusive("raw", "output")
	cmd.RunE = a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
		object, err := c.Find(ctx, args[0], kubeclient.AllKinds)
		if err != nil {
			return err
		}
		if s := viewmodel.Summarize(object); s.Stale && s.Phase.Ended() {
			return fmt.Errorf("%s has a spec that the manager has not seen yet, so its result may be out of date", s.Ref())
		}
		results, err := resultsOf(ctx, c, object)
		switch {
		case err != nil:
			return err
		case format.json():
			return printJSON(a.out, "  ", results)
		}
		printResults(a.out, results, *raw)
		return nil
	})
	return cmd
}

func resultsOf(ctx context.Context, c *kubeclient.Client, object client.Object) ([]kubeclient.Result, error) {
	switch object := object.(type) {
	case *v1alpha1.AgentWorkflow:
		return c.Results(ctx, object)
	case *v1alpha1.AgentTask:
		output, err := c.Output(ctx, object)
		return []kubeclient.Result{{Task: object.Name, Outcome: object.Status.Outcome, Output: output}}, err
	}
	output, err := c.JobOutput(ctx, object.(*v1alpha1.BackgroundJob))
	return []kubeclient.Result{{Task: object.GetName(), Output: output}}, err
}

// printResults prints one output bare, and several under their names.
func printResults(s *screen, results []kubeclient.Result, raw bool) {
	for _, result := range results {
		if len(results) > 1 {
			s.printf(bold, "==> %s <==\n", result.Task)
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
