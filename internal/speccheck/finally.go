package speccheck

import (
	"slices"

	"belay.dev/belay/api/v1alpha1"
)

// checkFinally makes sure that nothing waits for a finally task but another, and that no transition involves one.
func (c *checker) checkFinally() {
	isWork := func(task v1alpha1.WorkflowTask) bool { return !task.Finally }
	c.require(len(c.Tasks) == 0 || slices.ContainsFunc(c.Tasks, isWork),
		"every task is a finally task, so there is nothing for them to follow")
	for _, task := range c.Tasks {
		c.require(!task.Finally || !task.OnDemand, "task %q is a finally task, and so cannot be onDemand", task.Name)
		for _, blocker := range task.BlockedBy {
			c.require(task.Finally || !c.tasks[string(blocker)].Finally,
				"task %q is blocked by %q, which is a finally task and so runs after it", task.Name, blocker)
		}
	}
	for _, row := range c.Transitions {
		for _, name := range []string{row.From, string(row.To)} {
			c.require(!c.tasks[name].Finally,
				"the transition from %q on %q names %q, and a finally task takes part in none", row.From, row.Event, name)
		}
	}
}
