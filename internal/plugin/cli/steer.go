package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/viewmodel"
)

// report says what was done to an object, unless doing it has failed.
func (a *app) report(object client.Object, done string, failure error) error {
	if failure == nil {
		a.out.printf(plain, "%s %s\n", viewmodel.Summarize(object).Ref(), done)
	}
	return failure
}

// control describes a command that sets or removes one field of a spec.
type control struct {
	use, short, done string
	kinds            kubeclient.Kinds
	act              func(*kubeclient.Client, context.Context, client.Object) error
}

var controls = []control{
	{"suspend WORKFLOW|TASK", "Stop work until it is resumed", "suspended",
		kubeclient.WorkflowsOrTasks, (*kubeclient.Client).Suspend},
	{"resume WORKFLOW|TASK", "Go on with suspended work", "resumed",
		kubeclient.WorkflowsOrTasks, (*kubeclient.Client).Resume},
	{"cancel WORKFLOW|TASK|JOB", "End work that has not finished", "cancelled",
		kubeclient.AllKinds, (*kubeclient.Client).Cancel},
}

// controls returns suspend, resume and cancel.
func (a *app) controls() (commands []*cobra.Command) {
	for _, control := range controls {
		commands = append(commands, &cobra.Command{
			Use:               control.use,
			Short:             control.short,
			Args:              arguments(1, 1),
			ValidArgsFunction: a.completeName(control.kinds),
			RunE: a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
				object, err := c.Find(ctx, args[0], control.kinds)
				if err != nil {
					return err
				}
				return a.report(object, control.done, control.act(c, ctx, object))
			}),
		})
	}
	return commands
}

// requests returns retry and rewind.
func (a *app) requests() []*cobra.Command {
	retry := a.requestCommand(&v1alpha1.Request{Action: v1alpha1.ActionRetry}, "retried")
	retry.Use = "retry WORKFLOW"
	retry.Short = "Go on with failed or cancelled work from the turn where it stopped"
	return []*cobra.Command{retry, a.rewind()}
}

// requestCommand returns a command that sends the request, as its flags have left it.
func (a *app) requestCommand(request *v1alpha1.Request, done string) *cobra.Command {
	cmd := &cobra.Command{Args: arguments(1, 1), ValidArgsFunction: a.completion(listRoots)}
	timeout := cmd.Flags().Duration("timeout", 30*time.Second, "How long to wait for the manager to take the request")
	cmd.RunE = a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
		root, err := c.FindRoot(ctx, args[0])
		if err != nil {
			return err
		}
		_, lone := root.(*v1alpha1.AgentTask)
		if request.Action == v1alpha1.ActionRewind && request.Task == "" && !lone {
			return errors.New("say which task to go back to, with --to TASK")
		}
		request.Task = strings.TrimPrefix(request.Task, root.GetName()+"/")
		return a.report(root, done, c.Request(ctx, root, *request, *timeout))
	})
	return cmd
}

func (a *app) rewind() *cobra.Command {
	request := &v1alpha1.Request{Action: v1alpha1.ActionRewind}
	cmd := a.requestCommand(request, "rewound")
	cmd.Use = "rewind WORKFLOW --to TASK [--round N] [--turn N]"
	cmd.Short = "Go back to before a task or one of its turns, and on from there"
	cmd.Example = `  kubectl belay rewind report --to write
  kubectl belay rewind report --to write --round 2 --turn 3`
	cmd.Flags().StringVar(&request.Task, "to", "",
		"A task of the workflow, or the AgentTask of one round. A lone task needs none")
	cmd.Flags().Int32Var(&request.Round, "round", 0, "Which round of the task, if not the last that ran")
	cmd.Flags().Int32Var(&request.Turn, "turn", 0, `The first turn to make again, as "kubectl belay logs" numbers them`)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("to", a.completion(listTasks)))
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("round") && request.Round < 1 {
			return errors.New("rounds count from 1; leave --round out to go back to the last that ran")
		}
		if cmd.Flags().Changed("turn") && request.Turn < 1 {
			return errors.New("turns count from 1; leave --turn out to go back to before the task")
		}
		return nil
	}
	return cmd
}
