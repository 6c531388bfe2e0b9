package cli

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/plugin/kubeclient"
)

// answers returns approve, reject and answer.
func (a *app) answers() []*cobra.Command {
	return []*cobra.Command{
		a.verdict("approve TASK", "Approve a human task or a tool call", plan.Approved),
		a.verdict("reject TASK", "Reject a human task or a tool call", plan.Rejected),
		a.answer(),
	}
}

// answerCommand returns what the three commands share. Its flag --question goes into answer.
func (a *app) answerCommand(use, short string, answer *v1alpha1.Answer) *cobra.Command {
	cmd := &cobra.Command{
		Use:               use,
		Short:             short,
		Long:              short + ".\n\nA workflow's name stands for its task that waits, if only one does.",
		ValidArgsFunction: a.completeName(kubeclient.WorkflowsOrTasks),
	}
	cmd.Flags().Int32Var(&answer.Question, "question", 0, "Refuse unless the open question has this number")
	return cmd
}

func yesFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().BoolP("yes", "y", false, "At a terminal, do not ask again after showing the evidence")
}

// verdict returns a command that answers with one fixed outcome.
func (a *app) verdict(use, short, outcome string) *cobra.Command {
	answer := v1alpha1.Answer{Outcome: outcome}
	cmd := a.answerCommand(use, short, &answer)
	cmd.Args = arguments(1, 1)
	cmd.Flags().StringVarP(&answer.Text, "message", "m", "", "A comment, which the agent or the next task is handed")
	yes := yesFlag(cmd)
	cmd.RunE = a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
		task, err := c.FindAsking(ctx, args[0])
		if err != nil {
			return err
		}
		// A rejection lets nothing happen, so it needs no second look.
		if err := a.confirm(ctx, c, task, answer, *yes || outcome == plan.Rejected); err != nil {
			return err
		}
		return a.report(task, outcome, c.Answer(ctx, task, answer))
	})
	return cmd
}

func (a *app) answer() *cobra.Command {
	var answer v1alpha1.Answer
	cmd := a.answerCommand("answer TASK [TEXT]", "Answer a task's question with text, an outcome or both", &answer)
	cmd.Args = arguments(1, math.MaxInt)
	cmd.Example = `  kubectl belay answer report "Use the 2024 figures"
  kubectl belay answer release/gate --outcome hold "Wait for the audit"`
	cmd.Flags().StringVar(&answer.Outcome, "outcome", "", "One of the question's outcomes. TEXT alone may also be one")
	yes := yesFlag(cmd)
	cmd.RunE = a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
		task, err := c.FindAsking(ctx, args[0])
		if err != nil {
			return err
		}
		answer.Text = strings.Join(args[1:], " ")
		question := task.Status.Question
		if question != nil && answer.Outcome == "" && slices.Contains(question.Outcomes, answer.Text) {
			answer.Outcome = answer.Text
			answer.Text = ""
		}
		if err := a.confirm(ctx, c, task, answer, *yes); err != nil {
			return err
		}
		return a.report(task, "answered", c.Answer(ctx, task, answer))
	})
	return cmd
}
