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
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/viewmodel"
)

func (a *app) report(object client.Object, what string) {
	a.out.printf(plain, "%s %s\n", viewmodel.Summarize(object).Ref(), what)
}

// answers returns approve, reject and answer.
func (a *app) answers() []*cobra.Command {
	var answer v1alpha1.Answer
	command := func(use, short, outcome, done string, most int) *cobra.Command {
		cmd := &cobra.Command{
			Use: use, Short: short, Args: arguments(1, most), ValidArgsFunction: a.completeName(kubeclient.WorkflowsOrTasks),
			Long: short + ".\n\nA workflow's name stands for its task that waits, if only one does.",
			RunE: a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
				task, err := c.FindAsking(ctx, args[0])
				if err != nil {
					return err
				}
				if outcome != "" {
					answer.Outcome = outcome
				} else {
					answer.Text = strings.Join(args[1:], " ")
				}
				if q := task.Status.Question; q != nil && answer.Outcome == "" && slices.Contains(q.Outcomes, answer.Text) {
					answer.Outcome, answer.Text = answer.Text, ""
				}
				if err = c.Answer(ctx, task, answer); err == nil {
					a.report(task, done)
				}
				return err
			}),
		}
		cmd.Flags().Int32Var(&answer.Question, "question", 0, "Refuse unless the open question has this number")
		if outcome != "" {
			cmd.Flags().StringVarP(&answer.Text, "message", "m", "", "A comment, which the agent or the next task is handed")
		}
		return cmd
	}
	reply := command("answer TASK [TEXT]", "Answer a task's question with text, an outcome or both", "", "answered", math.MaxInt)
	reply.Flags().StringVar(&answer.Outcome, "outcome", "", "One of the question's outcomes. TEXT alone may also be one")
	reply.Example = `  kubectl belay answer report "Use the 2024 figures"
  kubectl belay answer release/gate --outcome hold "Wait for the audit"`
	return []*cobra.Command{
		command("approve TASK", "Approve a human task or a tool call", plan.Approved, plan.Approved, 1),
		command("reject TASK", "Reject a human task or a tool call", plan.Rejected, plan.Rejected, 1),
		reply,
	}
}

// controls returns suspend, resume and cancel.
func (a *app) controls() []*cobra.Command {
	command := func(use, short, done string, kinds kubeclient.Kinds, act func(*kubeclient.Client, context.Context, client.Object) error) *cobra.Command {
		return &cobra.Command{
			Use: use, Short: short, Args: arguments(1, 1), ValidArgsFunction: a.completeName(kinds),
			RunE: a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
				object, err := c.Find(ctx, args[0], kinds)
				if err != nil {
					return err
				}
				if err = act(c, ctx, object); err == nil {
					a.report(object, done)
				}
				return err
			}),
		}
	}
	return []*cobra.Command{
		command("suspend WORKFLOW|TASK", "Stop work until it is resumed", "suspended", kubeclient.WorkflowsOrTasks, (*kubeclient.Client).Suspend),
		command("resume WORKFLOW|TASK", "Go on with suspended work", "resumed", kubeclient.WorkflowsOrTasks, (*kubeclient.Client).Resume),
		command("cancel WORKFLOW|TASK|JOB", "End work that has not finished", "cancelled", kubeclient.AllKinds, (*kubeclient.Client).Cancel),
	}
}

// requests returns retry and rewind.
func (a *app) requests() []*cobra.Command {
	var request v1alpha1.Request
	var timeout time.Duration
	command := func(use, short, done string, action v1alpha1.Action) *cobra.Command {
		cmd := &cobra.Command{
			Use: use, Short: short, Args: arguments(1, 1), ValidArgsFunction: a.completeRoot(),
			RunE: a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
				root, err := c.FindRoot(ctx, args[0])
				if err != nil {
					return err
				}
				if _, lone := root.(*v1alpha1.AgentTask); action == v1alpha1.ActionRewind && request.Task == "" && !lone {
					return errors.New("say which task to go back to, with --to TASK")
				}
				request.Action, request.Task = action, strings.TrimPrefix(request.Task, root.GetName()+"/")
				if err = c.Request(ctx, root, request, timeout); err == nil {
					a.report(root, done)
				}
				return err
			}),
		}
		cmd.Flags().DurationVar(&timeout, "timeout", 30*time.Second, "How long to wait for the manager to take the request")
		return cmd
	}
	rewind := command("rewind WORKFLOW --to TASK [--turn N]", "Go back to before a task or one of its turns, and on from there", "rewound", v1alpha1.ActionRewind)
	rewind.Flags().StringVar(&request.Task, "to", "", "A task of the workflow, or the AgentTask of one round. A lone task needs none")
	rewind.Flags().Int32Var(&request.Turn, "turn", 0, `The first turn to make again, as "kubectl belay logs" numbers them`)
	rewind.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("turn") && request.Turn < 1 {
			return errors.New("turns count from 1; leave --turn out to go back to before the task")
		}
		return nil
	}
	rewind.Example = "  kubectl belay rewind report --to write\n  kubectl belay rewind report --to report-write-r2 --turn 3"
	cobra.CheckErr(rewind.RegisterFlagCompletionFunc("to", a.completion(func(ctx context.Context, c *kubeclient.Client, args []string, _ string) ([]string, error) {
		if len(args) == 0 {
			return nil, nil
		}
		return taskIDs(ctx, c, args[0], "")
	})))
	return []*cobra.Command{
		command("retry WORKFLOW", "Go on with failed or cancelled work from the turn where it stopped", "retried", v1alpha1.ActionRetry),
		rewind,
	}
}
