package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/plugin/kubeclient"
)

// lister returns what the shell may offer, given the arguments so far and the start of the next.
type lister func(ctx context.Context, c *kubeclient.Client, args []string, typed string) ([]string, error)

// completion offers the listed names that start with what was typed. It drops errors, for which a shell has no place.
func (a *app) completion(list lister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		c, err := a.connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		names, _ := list(cmd.Context(), c, args, typed)
		names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) })
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeName offers the objects of some kinds as the first argument, and tasks after "WORKFLOW/".
func (a *app) completeName(kinds kubeclient.Kinds) cobra.CompletionFunc {
	return a.completion(func(ctx context.Context, c *kubeclient.Client, args []string, typed string) ([]string, error) {
		if len(args) > 0 {
			return nil, nil
		}
		if workflow, _, ok := strings.Cut(typed, "/"); ok {
			return taskIDs(ctx, c, workflow, workflow+"/")
		}
		return c.Names(ctx, kinds)
	})
}

func (a *app) completeContext(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, _ := a.kube.ToRawKubeConfigLoader().RawConfig()
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

func listNamespaces(ctx context.Context, c *kubeclient.Client, _ []string, _ string) ([]string, error) {
	return c.Namespaces(ctx)
}

// listRoots offers workflows and lone tasks as the first argument.
func listRoots(ctx context.Context, c *kubeclient.Client, args []string, _ string) (names []string, err error) {
	if len(args) > 0 {
		return nil, nil
	}
	roots, err := c.Roots(ctx)
	for _, root := range roots {
		names = append(names, root.Name)
	}
	return names, err
}

// listTasks offers the tasks of the workflow that the first argument names.
func listTasks(ctx context.Context, c *kubeclient.Client, args []string, _ string) ([]string, error) {
	if len(args) == 0 {
		return nil, nil
	}
	return taskIDs(ctx, c, args[0], "")
}

func taskIDs(ctx context.Context, c *kubeclient.Client, workflow, prefix string) (ids []string, err error) {
	root, err := c.FindRoot(ctx, workflow)
	if err != nil {
		return nil, err
	}
	overview, err := c.Overview(ctx, root)
	for _, task := range overview.Tasks {
		ids = append(ids, prefix+task.ID)
	}
	return ids, err
}
