// Package speccheck finds the faults of a spec that the CRD's schema cannot: those that take more than one
// list entry to see. The manager and "kubectl belay validate" both use it.
package speccheck

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/outputschema"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
	"belay.dev/belay/internal/statelog"
)

// Workflow checks a workflow's spec, and makes it ready for use.
func Workflow(spec v1alpha1.AgentWorkflowSpec) (*plan.Spec, error) {
	return Compile(plan.WorkflowSource(spec))
}

// Task checks a lone task's spec, and makes it ready for use.
func Task(spec v1alpha1.AgentTaskSpec) (*plan.Spec, error) { return Compile(plan.TaskSource(spec)) }

// Compile checks a spec of either kind. The error names the first few of the faults that it finds.
func Compile(source statelog.Spec) (*plan.Spec, error) {
	const most = 10
	faults := findFaults(source)
	if len(faults) == 0 {
		return compileChecked(source)
	}
	if len(faults) > most {
		faults = append(faults[:most], fmt.Sprintf("and %d more", len(faults)-most))
	}
	return nil, errors.New(strings.Join(faults, "; "))
}

// compileChecked finds the faults that only a compiled spec shows.
func compileChecked(source statelog.Spec) (*plan.Spec, error) {
	spec, err := plan.Compile(source)
	if err != nil {
		return nil, err
	}
	if source.Workspace.Files != "" && !spec.UsesFiles() {
		return nil, errors.New("no agent uses files, so none would see those of --file; give one a tool such as Read")
	}
	if err := checkPushedFiles(spec); err != nil {
		return nil, err
	}
	if !source.Workspace.Isolated {
		return spec, nil
	}
	for _, agent := range source.Agents {
		if agent.TasksPerPod > 1 && spec.Agents[string(agent.Name)].UsesFiles {
			return nil, fmt.Errorf("agent %q has tasksPerPod: %d, but each task that uses the files of an isolated "+
				"workspace needs a Pod to itself; leave it out", agent.Name, agent.TasksPerPod)
		}
	}
	return spec, nil
}

type checker struct {
	statelog.Spec
	agents map[v1alpha1.Name]bool
	tasks  map[string]v1alpha1.WorkflowTask
	faults []string
}

func findFaults(source statelog.Spec) []string {
	c := &checker{Spec: source, agents: map[v1alpha1.Name]bool{}, tasks: map[string]v1alpha1.WorkflowTask{}}
	for _, agent := range c.Agents {
		c.require(!c.agents[agent.Name], "two agents are named %q", agent.Name)
		c.agents[agent.Name] = true
	}
	for _, task := range c.Tasks {
		c.require(!c.hasTask(task.Name), "two tasks are named %q", task.Name)
		c.tasks[string(task.Name)] = task
	}
	for _, agent := range c.Agents {
		c.checkAgent(agent)
	}
	for _, task := range c.Tasks {
		c.checkTask(task)
		c.checkForEach(task)
		c.checkPush(task)
	}
	c.checkRows()
	c.checkOnDemand()
	c.checkFinally()
	c.checkApprovers()
	_, err := c.Budget.Cost.Amount()
	c.require(err == nil, "budget.cost: %v", err)
	_, err = pods.Claim(c.Workspace)
	c.require(err == nil, "%v", err)
	err = RevisionInput(c.Workspace.Git, c.Inputs)
	c.require(err == nil, "%v", err)
	err = snapshot.Patterns(c.Workspace.Exclude).Check()
	c.require(err == nil, "workspace.exclude: %v", err)
	return c.faults
}

func (c *checker) require(holds bool, format string, args ...any) {
	if !holds {
		c.faults = append(c.faults, fmt.Sprintf(format, args...))
	}
}

func (c *checker) hasTask(name v1alpha1.Name) bool {
	_, has := c.tasks[string(name)]
	return has
}

// subject names a task or an agent in a message. Those of a lone task have no names.
func (c *checker) subject(kind string, name v1alpha1.Name) string {
	if c.Lone {
		return "the " + kind
	}
	return fmt.Sprintf("%s %q", kind, name)
}

func (c *checker) checkAgent(agent v1alpha1.NamedAgent) {
	who, tools := c.subject("agent", agent.Name), plan.Tools(agent.Agent)
	_, err := pods.Config{}.Runner(pods.Options{Settings: agent.PodSettings, MCPServers: agent.MCPServers})
	c.require(err == nil, "%s: %v", who, err)
	for _, other := range agent.DelegatesTo {
		c.require(c.agents[other], "%s delegates to %q, which is not an agent of this workflow", who, other)
	}
	c.require(len(agent.DelegatesTo) == 0 || slices.Contains(tools, "TaskCreate"),
		"%s has delegatesTo but not the TaskCreate tool", who)
	for _, tool := range agent.RequireApproval {
		offers := func(server v1alpha1.MCPServer) bool {
			return strings.HasPrefix(tool+"__", "mcp__"+string(server.Name)+"__")
		}
		c.require(slices.Contains(tools, tool) || slices.ContainsFunc(agent.MCPServers, offers),
			"%s requires approval for %q, which is not one of its tools", who, tool)
		c.require(tool != protocol.ToolWebSearch,
			"%s requires approval for %s, but the provider searches without asking; leave it out of one list", who, tool)
	}
}

func (c *checker) checkTask(task v1alpha1.WorkflowTask) {
	who := c.subject("task", task.Name)
	c.require(strings.TrimSpace(task.Description) != "" || task.Push != nil || c.runsCommand(task),
		"%s has a blank description, which only a command can do without", who)
	switch {
	case task.Human, task.Push != nil:
	case task.Agent != "":
		c.require(c.agents[task.Agent], "%s names agent %q, which is not an agent of this workflow", who, task.Agent)
	default:
		c.require(len(c.Agents) == 1,
			"%s names no agent, and the workflow has %d; set its agent, or human: true", who, len(c.Agents))
	}
	for _, blocker := range task.BlockedBy {
		c.require(c.hasTask(blocker), "%s is blocked by %q, which is not a task of this workflow", who, blocker)
	}
	for _, outcome := range task.Outcomes {
		c.require(outcome != v1alpha1.EventFailed && outcome != v1alpha1.EventTimeout,
			"%s has the outcome %q, which is an event of Belay's own; call it something else", who, outcome)
	}
	for _, outcome := range slices.Sorted(maps.Keys(task.OutcomeDescriptions)) {
		c.require(slices.Contains(task.Outcomes, outcome),
			"%s describes the outcome %q, which is not one of its outcomes", who, outcome)
	}
	c.require(len(task.OutcomeDescriptions) == 0 || !task.Human && !c.runsCommand(task),
		"%s has outcomeDescriptions, which only a model reads; say in its description what they mean", who)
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
