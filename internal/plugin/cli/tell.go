package cli

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
)

func (a *app) tell() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tell TASK TEXT",
		Short: "Say something to a task's agent, or ask one that has ended for more",
		Long: `Say something to a task's agent, which hears it at its next turn.

A task that has ended goes on in a new round, with the same conversation and files, and what follows it runs again.
A command has no turns, so it can be told only before it starts or after it has ended. It then runs from its start,
with the text in the remarks of its input.`,
		Example: `  kubectl belay tell fix/code "Leave the public API as it is"
  kubectl belay tell report/write "One more change: add a table of the figures"`,
		Args:              arguments(2, math.MaxInt),
		ValidArgsFunction: a.completeName(kubeclient.WorkflowsOrTasks),
	}
	timeout := cmd.Flags().Duration("timeout", 30*time.Second, "How long to wait for the manager to take it")
	cmd.RunE = a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
		root, id, err := c.FindListener(ctx, args[0])
		if err != nil {
			return err
		}
		name := root.GetName() + "/" + id
		err = c.Tell(ctx, root, v1alpha1.Tell{Task: id, Text: strings.Join(args[1:], " ")}, *timeout)
		switch {
		case errors.Is(err, kubeclient.ErrTellWaits):
			// A failure would have people and scripts send it again.
			a.err.printf(plain, "warning: %v. It is stored, so do not send it again; "+
				"\"kubectl belay status %s\" will show what became of it\n", err, root.GetName())
			return nil
		case err != nil:
			return err
		case runsCommand(root, id):
			a.out.printf(plain, "%s told; it is a command, so it runs from its start with the text in its remarks\n", name)
		default:
			a.out.printf(plain, "%s told\n", name)
		}
		return nil
	})
	return cmd
}

// runsCommand reports whether the agent of a declared task is a program.
func runsCommand(root client.Object, id string) bool {
	workflow, isWorkflow := root.(*v1alpha1.AgentWorkflow)
	if !isWorkflow {
		task, _ := root.(*v1alpha1.AgentTask)
		return task.Spec.Agent != nil && len(task.Spec.Agent.Command) > 0
	}
	i := slices.IndexFunc(workflow.Spec.Tasks, func(task v1alpha1.WorkflowTask) bool { return string(task.Name) == id })
	return i >= 0 && slices.ContainsFunc(workflow.Spec.Agents, func(agent v1alpha1.NamedAgent) bool {
		named := workflow.Spec.Tasks[i].Agent
		return len(agent.Command) > 0 && (named == "" || named == agent.Name)
	})
}
