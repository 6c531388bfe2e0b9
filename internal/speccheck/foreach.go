package speccheck

import (
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
)

// checkForEach makes sure that a fan-out can get a list.
func (c *checker) checkForEach(task v1alpha1.WorkflowTask) {
	from := task.ForEach
	switch {
	case from == nil:
	case (from.Task == "") == (from.Input == ""):
		c.require(false, "task %q must set either forEach.task or forEach.input", task.Name)
	case from.Task != "":
		c.require(slices.Contains(task.BlockedBy, from.Task),
			"task %q takes its list from %q, which is not in its blockedBy", task.Name, from.Task)
		c.require(c.tasks[string(from.Task)].ForEach == nil,
			"task %q takes its list from %q, which has forEach and so no list as its output; "+
				"put a task between them that makes one", task.Name, from.Task)
	default:
		c.checkListInput(task)
	}
}

func (c *checker) checkListInput(task v1alpha1.WorkflowTask) {
	name := task.ForEach.Input
	text, exists := c.Inputs[name]
	c.require(exists, "task %q takes its list from the input %q, which this workflow does not have", task.Name, name)
	// An empty input may stand in for one that a run will be given. If it stays empty, the task fails.
	if text != "" {
		_, err := plan.ParseList(string(text), task.ForEach.Path)
		c.require(err == nil, "task %q takes its list from the input %q, which %v", task.Name, name, err)
	}
}
