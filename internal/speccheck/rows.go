package speccheck

import (
	"slices"
	"strings"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
)

// events returns all that a task can end with.
func events(task v1alpha1.WorkflowTask) []string {
	success := plan.Outcomes(task.Work)
	if success == nil {
		success = []string{v1alpha1.EventDone}
	}
	if task.ForEach != nil {
		// Its items may time out, and then count as failed.
		return slices.Concat(success, []string{v1alpha1.EventFailed})
	}
	return slices.Concat(success, []string{v1alpha1.EventFailed, v1alpha1.EventTimeout})
}

// checkRows makes sure that each of the workflow's transitions can fire, and that no two compete.
func (c *checker) checkRows() {
	type trigger struct{ from, event string }
	seen := map[trigger]bool{}
	for _, row := range c.Transitions {
		key := trigger{row.From, row.Event}
		c.require(!seen[key], "two transitions are from %q on %q", row.From, row.Event)
		seen[key] = true
		c.require(row.To == "" || c.hasTask(row.To),
			"the transition from %q on %q leads to %q, which is not a task of this workflow", row.From, row.Event, row.To)

		endsSo := func(task v1alpha1.WorkflowTask) bool {
			return slices.Contains(events(task), row.Event) && (!task.Finally || row.From != plan.AnyTask)
		}
		from, known := c.tasks[row.From]
		switch {
		case row.From == plan.AnyTask:
			c.require(slices.ContainsFunc(c.Tasks, endsSo),
				`a transition from "*" is on %q, which no task ends with`, row.Event)
		case known:
			c.require(endsSo(from), "a transition from %q is on %q, but that task ends only with %s",
				row.From, row.Event, strings.Join(events(from), ", "))
		default:
			c.require(false, "a transition is from %q, which is not a task of this workflow", row.From)
		}
	}
}

// checkOnDemand makes sure that a chain of transitions leads to each on-demand task.
func (c *checker) checkOnDemand() {
	reachable := map[string]bool{}
	for _, task := range c.Tasks {
		if !task.OnDemand {
			reachable[string(task.Name)] = true
			reachable[plan.AnyTask] = true
		}
	}
	for size := 0; size != len(reachable); {
		size = len(reachable)
		for _, row := range c.Transitions {
			if reachable[row.From] {
				reachable[string(row.To)] = true
			}
		}
	}
	for _, task := range c.Tasks {
		c.require(reachable[string(task.Name)], "task %q is onDemand, but no transition can lead to it", task.Name)
	}
}
