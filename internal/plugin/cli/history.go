package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/viewmodel"
)

func (a *app) history() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "history WORKFLOW|TASK",
		Short:             "List every transition in order, with inputs and outputs",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeName(kubeclient.WorkflowsOrTasks),
	}
	format := outputFlag(cmd, "text", formatJSON)
	full := cmd.Flags().Bool("full", false, "Print inputs, outputs and edits whole, as JSON always does")
	cmd.RunE = a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
		object, err := c.Find(ctx, args[0], kubeclient.WorkflowsOrTasks)
		if err != nil {
			return err
		}
		history, err := c.History(ctx, object)
		if err != nil {
			return err
		}
		steps := history.Steps()
		if id, ok := object.GetLabels()[v1alpha1.LabelTask]; ok {
			steps = slices.DeleteFunc(steps, func(s viewmodel.Step) bool { return s.ID != id })
		}
		if format.json() {
			return printJSON(a.out, "  ", steps)
		}
		printHistory(a.out, object.GetName(), steps, *full)
		return nil
	})
	return cmd
}

func printHistory(s *screen, root string, steps []viewmodel.Step, full bool) {
	rows := [][]cell{heading("TIME", "OBJECT", "PHASE", "DETAIL")}
	for _, step := range steps {
		name := cell{root, bold}
		phase := cell{string(step.Phase), phaseStyles[step.Phase].style}
		if step.ID != "" {
			name = cell{text: cmp.Or(step.Task, step.ID)}
		}
		if step.Abandoned {
			name = cell{name.text + " (abandoned)", faint}
			phase.style = faint
		}
		when := cell{step.Time.Local().Format(time.DateTime), faint}
		rows = append(rows, []cell{when, name, phase, {text: detail(step)}})
	}
	wholeField := func(label, text string) { s.block(fmt.Sprintf("    %11s │ ", label), text) }
	field := func(label, text string) {
		if !full {
			text = brief(text)
		}
		wholeField(label, text)
	}
	var inputs map[string]v1alpha1.Text
	s.table(rows, func(row int) {
		if row == 0 {
			return
		}
		step := steps[row-1]
		for _, change := range describeChanges(step.Changes, full) {
			wholeField("change", change)
		}
		in := step.Input
		if in != nil {
			field("description", in.Description)
			if !maps.Equal(inputs, in.Inputs) { // Every task gets the same inputs, so they are printed once.
				inputs = in.Inputs
				for _, name := range slices.Sorted(maps.Keys(inputs)) {
					field("input", name+": "+string(inputs[name]))
				}
			}
			field("item", in.Item)
			if in.Ending.Phase != "" {
				field("ending", viewmodel.Describe(in.Ending))
			}
			field("upstream", strings.Join(in.Upstream, ", "))
			field("feedback", strings.Join(in.Feedback, ", "))
		}
		if step.Answer != nil && step.Event == "" {
			field("answer", strings.TrimSpace(step.Answer.Outcome+" "+step.Answer.Text))
		}
		field("told", step.Told)
		field("output", step.Output)
	})
}

func detail(step viewmodel.Step) string {
	var parts []string
	in := step.Input
	if in != nil {
		parts = append(parts, fmt.Sprintf("round %d, attempt %d", step.Number, step.Attempt))
		if in.From != nil {
			parts = append(parts, "goes on from "+viewmodel.Whence(*in.From))
		}
	}
	row := step.Transition
	if row != nil {
		parts = append(parts, step.Event+" → "+cmp.Or(string(row.To), "end "+row.End))
	} else if step.Phase == v1alpha1.Completed && step.Event != v1alpha1.EventDone {
		parts = append(parts, step.Event)
	}
	parts = append(parts, viewmodel.Explain(step.Status), cmp.Or(step.Detail, string(step.Action)))
	switch {
	case step.By != nil && step.Answer != nil:
		parts = append(parts, "answered by "+step.By.String())
	case step.By != nil:
		parts = append(parts, "by "+step.By.String())
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}
