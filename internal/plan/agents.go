package plan

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// Agent is an agent of the spec, with what follows from its settings.
type Agent struct {
	v1alpha1.Agent
	Name string
	// UsesFiles is true if its Pods mount the workspace, and WritesFiles if it may change what is there.
	UsesFiles, WritesFiles bool
	// Slots is how many of its tasks one Pod runs at once.
	Slots int
	// Pushes is true for the stand-in that does push tasks, which is no agent of the user's.
	Pushes bool

	tools []string
	// hash covers what shapes its results, and those of the agents that it delegates to. Limits, resources and
	// scheduling are left out, so that changing them reruns nothing.
	hash string
}

// The tools that the state machine knows by name.
const (
	toolBash       = "Bash"
	toolAskUser    = "AskUser"
	toolTaskCreate = "TaskCreate"
	toolTaskList   = "TaskList"
	toolTaskGet    = "TaskGet"
	toolTaskUpdate = "TaskUpdate"
	toolTaskOutput = "TaskOutput"
	toolTaskStop   = "TaskStop"
)

// broughtBy has the tools that come with others.
var broughtBy = map[string][]string{
	toolBash:       {toolTaskOutput, toolTaskStop},
	toolTaskCreate: {toolTaskList, toolTaskGet, toolTaskUpdate, toolTaskOutput, toolTaskStop},
}

// The defaults of an agent's settings.
const (
	// sharedSlots is for an agent that runs no programs, whose tasks cannot get in each other's way.
	sharedSlots            = 32
	defaultMaxTurns        = 200
	defaultMaxJobs         = 10
	defaultOutputTokens    = 8000
	defaultEscalatedTokens = 64000
	defaultContinuations   = 3
	defaultTries           = 10
)

// Tools returns the tools that an agent lists, and those that come with them.
func Tools(agent v1alpha1.Agent) []string {
	tools := texts(agent.Tools)
	for _, tool := range agent.Tools {
		tools = append(tools, broughtBy[string(tool)]...)
	}
	return slices.Compact(sorted(tools))
}

func compileAgents(named []v1alpha1.NamedAgent) map[string]*Agent {
	agents := map[string]*Agent{}
	ownHashes := map[string]string{}
	for _, one := range named {
		a := compileAgent(one)
		agents[a.Name] = a
		ownHashes[a.Name] = digest([]string{a.Instructions, a.ModelName(), digest(sorted(texts(a.Tools))),
			digest(a.MCPServers), digest(a.Command), a.Image, digest(a.Env), digest(a.EnvFrom), digest(a.Mounts)})
	}
	for _, a := range agents {
		var hashes []string
		for _, name := range team(a, agents) {
			hashes = append(hashes, ownHashes[name])
		}
		a.hash = digest(hashes)
	}
	return agents
}

func compileAgent(named v1alpha1.NamedAgent) *Agent {
	a := &Agent{Agent: named.Agent, Name: string(named.Name), tools: Tools(named.Agent), Slots: sharedSlots}
	startsServer := func(server v1alpha1.MCPServer) bool { return len(server.Command) > 0 }
	runsPrograms := a.has(toolBash) || len(a.Command) > 0 || slices.ContainsFunc(a.MCPServers, startsServer)
	a.WritesFiles = runsPrograms || a.has("Write") || a.has("Edit")
	a.UsesFiles = a.WritesFiles || a.has("Read") || a.has("Glob") || a.has("Grep")
	if runsPrograms {
		a.Slots = 1
	}
	a.Slots = cmp.Or(int(a.TasksPerPod), a.Slots)
	return a
}

// team returns the names of an agent and of all that it delegates to, however indirectly.
func team(first *Agent, agents map[string]*Agent) []string {
	names := []string{first.Name}
	for i := 0; i < len(names); i++ {
		for _, name := range sorted(texts(agents[names[i]].DelegatesTo)) {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func (a *Agent) has(tool string) bool { return slices.Contains(a.tools, tool) }

// ModelName returns the name of the agent's AgentModel.
func (a *Agent) ModelName() string { return cmp.Or(a.Model, v1alpha1.DefaultModel) }

// NeedsModel is false for a command agent that names no model, which may well call none.
func (a *Agent) NeedsModel() bool { return len(a.Command) == 0 || a.Model != "" }

// wire returns the agent as a runner gets it.
func (a *Agent) wire() protocol.Agent {
	agent := protocol.Agent{
		Instructions: a.Instructions, Tools: a.tools, Command: a.Command,
		MaxTurns: cmp.Or(a.MaxTurns, defaultMaxTurns), MaxJobs: cmp.Or(a.MaxBackgroundJobs, defaultMaxJobs),
		DelegatesTo: texts(a.DelegatesTo), RequireApproval: a.RequireApproval,
		Recovery: protocol.Recovery{
			OutputTokens:          cmp.Or(a.Recovery.OutputTokens, defaultOutputTokens),
			EscalatedOutputTokens: cmp.Or(a.Recovery.EscalatedOutputTokens, defaultEscalatedTokens),
			Continuations:         ptr.Deref(a.Recovery.Continuations, defaultContinuations),
			Tries:                 cmp.Or(a.Recovery.Tries, defaultTries),
			Backoff:               a.Recovery.Backoff.Or(time.Second),
		},
	}
	for _, mount := range a.Mounts {
		agent.Mounts = append(agent.Mounts, mount.Path)
	}
	for _, server := range a.MCPServers {
		agent.MCPServers = append(agent.MCPServers, wireServer(server))
	}
	return agent
}

func wireServer(from v1alpha1.MCPServer) protocol.MCPServer {
	server := protocol.MCPServer{Name: string(from.Name), Command: from.Command, URL: from.URL, Tools: from.Tools,
		Headers: map[string]string{}, HeaderVars: map[string]string{}}
	for _, header := range from.Headers {
		if ref := header.SecretKeyRef; ref != nil {
			server.HeaderVars[header.Name] = protocol.HeaderVar(ref.Name, ref.Key)
		} else {
			server.Headers[header.Name] = header.Value
		}
	}
	return server
}
