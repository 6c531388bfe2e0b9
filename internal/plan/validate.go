package plan

import (
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/outputschema"
	"belay.dev/belay/internal/pods"
)

// checker finds what the CRD's schema cannot: faults that take more than one list entry to see.
type checker struct {
	Source
	agents map[v1alpha1.Name]bool
	tasks  map[string]v1alpha1.WorkflowTask
	faults []string
}

func validate(source Source) []string {
	c := &checker{Source: source, agents: map[v1alpha1.Name]bool{}, tasks: map[string]v1alpha1.WorkflowTask{}}
	for _, agent := range c.Agents {
		c.require(!c.agents[agent.Name], "two agents are named %q", agent.Name)
		c.agents[agent.Name] = true
	}
	for _, task := range c.Tasks {
		c.require(c.tasks[string(task.Name)].Name == "", "two tasks are named %q", task.Name)
		c.tasks[string(task.Name)] = task
	}
	for _, agent := range c.Agents {
		c.checkAgent(agent)
	}
	for _, task := range c.Tasks {
		c.checkTask(task)
	}
	c.checkTable()
	_, err := c.Budget.Cost.Amount()
	c.require(err == nil, "budget.cost: %v", err)
	_, err = pods.Claim(c.Workspace)
	c.require(err == nil, "%v", err)
	return c.faults
}

func (c *checker) require(holds bool, format string, args ...any) {
	if !holds {
		c.faults = append(c.faults, fmt.Sprintf(format, args...))
	}
}

// subject names a task or an agent in a message. Those of a lone task have no names.
func (c *checker) subject(kind string, name v1alpha1.Name) string {
	if c.Lone {
		return "the " + kind
	}
	return fmt.Sprintf("%s %q", kind, name)
}

func (c *checker) checkAgent(agent v1alpha1.NamedAgent) {
	who, tools := c.subject("agent", agent.Name), allTools(agent.Agent)
	_, err := pods.Config{}.Runner(pods.Options{Settings: agent.PodSettings, MCPServers: agent.MCPServers})
	c.require(err == nil, "%s: %v", who, err)
	for _, other := range agent.DelegatesTo {
		c.require(c.agents[other], "%s delegates to %q, which is not an agent of this workflow", who, other)
	}
	c.require(len(agent.DelegatesTo) == 0 || slices.Contains(tools, toolTaskCreate),
		"%s has delegatesTo but not the TaskCreate tool", who)
	for _, tool := range agent.RequireApproval {
		c.require(slices.Contains(tools, tool) || slices.ContainsFunc(agent.MCPServers, func(s v1alpha1.MCPServer) bool {
			return strings.HasPrefix(tool+"__", "mcp__"+string(s.Name)+"__")
		}), "%s requires approval for %q, which is not one of its tools", who, tool)
	}
}

func (c *checker) checkTask(task v1alpha1.WorkflowTask) {
	who := c.subject("task", task.Name)
	c.require(strings.TrimSpace(task.Description) != "" || c.runsCommand(task),
		"%s has a blank description, which only a command can do without", who)
	switch {
	case task.Human:
	case task.Agent != "":
		c.require(c.agents[task.Agent], "%s names agent %q, which is not an agent of this workflow", who, task.Agent)
	default:
		c.require(len(c.Agents) == 1, "%s names no agent, and the workflow has %d; set its agent, or human: true", who, len(c.Agents))
	}
	for _, blocker := range task.BlockedBy {
		c.require(c.tasks[string(blocker)].Name != "", "%s is blocked by %q, which is not a task of this workflow", who, blocker)
	}
	for _, outcome := range task.Outcomes {
		c.require(outcome != v1alpha1.EventFailed && outcome != v1alpha1.EventTimeout,
			"%s has the outcome %q, which is an event of Belay's own; call it something else", who, outcome)
	}
	if task.OutputSchema != nil {
		_, err := outputschema.ForOutput(task.OutputSchema.Raw)
		c.require(err == nil, "%s has an outputSchema that cannot be checked: %v", who, err)
	}
}

// runsCommand reports whether a task's agent is a program, which needs no prompt.
func (c *checker) runsCommand(task v1alpha1.WorkflowTask) bool {
	return !task.Human && slices.ContainsFunc(c.Agents, func(agent v1alpha1.NamedAgent) bool {
		return len(agent.Command) > 0 && (task.Agent == agent.Name || task.Agent == "")
	})
}

// events returns all that a task can end with.
func events(task v1alpha1.WorkflowTask) []string {
	success := outcomes(task.Work)
	if success == nil {
		success = []string{v1alpha1.EventDone}
	}
	return slices.Concat(success, []string{v1alpha1.EventFailed, v1alpha1.EventTimeout})
}

func (c *checker) checkTable() {
	seen := map[rowKey]bool{}
	for _, row := range c.Transitions {
		key := rowKey{row.From, row.Event}
		c.require(!seen[key], "two transitions are from %q on %q", row.From, row.Event)
		seen[key] = true
		c.require(row.To == "" || c.tasks[string(row.To)].Name != "",
			"the transition from %q on %q leads to %q, which is not a task of this workflow", row.From, row.Event, row.To)
		from, known := c.tasks[row.From]
		switch {
		case row.From == anyTask:
			c.require(slices.ContainsFunc(c.Tasks, func(t v1alpha1.WorkflowTask) bool { return slices.Contains(events(t), row.Event) }),
				`a transition from "*" is on %q, which no task ends with`, row.Event)
		case known:
			c.require(slices.Contains(events(from), row.Event), "a transition from %q is on %q, but that task ends only with %s",
				row.From, row.Event, strings.Join(events(from), ", "))
		default:
			c.require(false, "a transition is from %q, which is not a task of this workflow", row.From)
		}
	}

	reachable := map[string]bool{}
	for _, task := range c.Tasks {
		if !task.OnDemand {
			reachable[string(task.Name)], reachable[anyTask] = true, true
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
