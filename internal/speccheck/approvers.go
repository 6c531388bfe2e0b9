package speccheck

import (
	"slices"

	"belay.dev/belay/api/v1alpha1"
)

// maxGates bounds the human tasks with approvers, since each edit is checked against each of them.
const maxGates = 32

// checkApprovers refuses approvers who would never be asked, since they would only seem to guard something.
func (c *checker) checkApprovers() {
	const advice = `has approvers, but nothing for them to answer; use requireApproval, AskUser or a human task`
	for _, agent := range c.Agents {
		c.require(agent.Approvers == nil || asksPeople(agent), "%s %s", c.subject("agent", agent.Name), advice)
	}
	gates := 0
	for _, task := range c.Tasks {
		switch {
		case task.Approvers == nil:
		case task.Human:
			gates++
		default:
			c.require(task.Push == nil && c.teamAsksPeople(task), "%s %s", c.subject("task", task.Name), advice)
		}
	}
	c.require(gates <= maxGates, "%d human tasks have approvers, and %d may", gates, maxGates)
}

func asksPeople(agent v1alpha1.NamedAgent) bool {
	return len(agent.RequireApproval) > 0 || slices.Contains(agent.Tools, "AskUser")
}

// teamAsksPeople reports whether a task's agent does, or one that it delegates to however indirectly.
func (c *checker) teamAsksPeople(task v1alpha1.WorkflowTask) bool {
	team := map[v1alpha1.Name]bool{task.Agent: true}
	for range c.Agents {
		for _, agent := range c.Agents {
			if !team[agent.Name] && task.Agent != "" {
				continue
			}
			if asksPeople(agent) {
				return true
			}
			for _, name := range agent.DelegatesTo {
				team[name] = true
			}
		}
	}
	return false
}
