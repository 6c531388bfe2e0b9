package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/viewmodel"
)

func (a *app) status() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status WORKFLOW",
		Short: "Show a workflow's tasks with their phases, times, tokens and cost, and what they are doing",
		Args:  arguments(1, 1), ValidArgsFunction: a.completion(listRoots),
	}
	format := outputFlag(cmd, "text", formatJSON)
	watch := cmd.Flags().BoolP("watch", "w", false, "Keep showing changes until the workflow ends")
	cmd.RunE = a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
		root, err := c.FindRoot(ctx, args[0])
		switch {
		case err != nil:
			return err
		case *watch && format.json():
			return c.Watch(ctx, root, kubeclient.Brief, func(overview *viewmodel.Overview) (bool, error) {
				err := printJSON(a.out, "", overview)
				return overview.Over(), cmp.Or(err, a.out.Flush())
			})
		case *watch:
			_, err := follow(ctx, c, root, a.out, func(client.Object) error { return nil })
			return err
		}
		overview, err := c.Overview(ctx, root)
		if err != nil {
			return err
		}
		overview.SetActivities(c.Activities(ctx, overview))
		if format.json() {
			return printJSON(a.out, "  ", overview)
		}
		printOverview(a.out, overview, time.Now(), 0)
		evidenceShower(ctx, c, a.out, func() {})(overview)
		return nil
	})
	return cmd
}
