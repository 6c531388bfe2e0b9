package plan

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

// Agent is an agent of the spec, with what follows from its settings.
type Agent struct {
	v1alpha1.Agent
	Name string
	// UsesFiles: its Pods mount the workspace. WritesFiles: it may change what is there.
	UsesFiles, WritesFiles bool
	// Slots is how many of its tasks one Pod runs at once.
	Slots int

	tools []string
	// hash covers what shapes its results, and those of the agents that it delegates to. Limits,
	// resources and scheduling are left out, so that changing them reruns nothing.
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

var broughtBy = map[string][]string{
	toolBash:       {toolTaskOutput, toolTaskStop},
	toolTaskCreate: {toolTaskList, toolTaskGet, toolTaskUpdate, toolTaskOutput, toolTaskStop},
}

func allTools(agent v1alpha1.Agent) []string {
	tools := texts(agent.Tools)
	for _, tool := range agent.Tools {
		tools = append(tools, broughtBy[string(tool)]...)
	}
	return slices.Compact(sorted(tools))
}

func buildAgents(named []v1alpha1.NamedAgent) map[string]*Agent {
	agents, own := map[string]*Agent{}, map[string]string{}
	for _, n := range named {
		a := &Agent{Agent: n.Agent, Name: string(n.Name), tools: allTools(n.Agent), Slots: 32}
		runsPrograms := a.has(toolBash) || len(a.Command) > 0 ||
			slices.ContainsFunc(a.MCPServers, func(s v1alpha1.MCPServer) bool { return len(s.Command) > 0 })
		a.WritesFiles = runsPrograms || a.has("Write") || a.has("Edit")
		a.UsesFiles = a.WritesFiles || a.has("Read") || a.has("Glob") || a.has("Grep")
		if runsPrograms {
			a.Slots = 1
		}
		a.Slots = cmp.Or(int(a.TasksPerPod), a.Slots)
		agents[a.Name] = a
		own[a.Name] = digest([]string{a.Instructions, a.ModelName(), digest(sorted(texts(a.Tools))), digest(a.MCPServers),
			digest(a.Command), a.Image, digest(a.Env), digest(a.EnvFrom), digest(a.Mounts)})
	}
	for _, a := range agents {
		team := []string{a.Name}
		var hashes []string
		for i := 0; i < len(team); i++ {
			hashes = append(hashes, own[team[i]])
			for _, name := range sorted(texts(agents[team[i]].DelegatesTo)) {
				if !slices.Contains(team, name) {
					team = append(team, name)
				}
			}
		}
		a.hash = digest(hashes)
	}
	return agents
}

func (a *Agent) has(tool string) bool { return slices.Contains(a.tools, tool) }

// ModelName returns the name of the agent's AgentModel.
func (a *Agent) ModelName() string { return cmp.Or(a.Model, v1alpha1.DefaultModel) }

// NeedsModel is false for a command agent that names no model, which may well call none.
func (a *Agent) NeedsModel() bool { return len(a.Command) == 0 || a.Model != "" }

// wire returns the agent as a runner gets it.
func (a *Agent) wire() protocol.Agent {
	var servers []protocol.MCPServer
	for _, s := range a.MCPServers {
		server := protocol.MCPServer{Name: string(s.Name), Command: s.Command, URL: s.URL, Tools: s.Tools,
			Headers: map[string]string{}, HeaderVars: map[string]string{}}
		for _, header := range s.Headers {
			if header.SecretKeyRef != nil {
				server.HeaderVars[header.Name] = pods.HeaderVar(*header.SecretKeyRef)
			} else {
				server.Headers[header.Name] = header.Value
			}
		}
		servers = append(servers, server)
	}
	r := a.Recovery
	return protocol.Agent{
		MCPServers: servers, Instructions: a.Instructions, Tools: a.tools, Command: a.Command,
		MaxTurns: cmp.Or(a.MaxTurns, 200), MaxJobs: cmp.Or(a.MaxBackgroundJobs, 10),
		DelegatesTo: texts(a.DelegatesTo), RequireApproval: a.RequireApproval,
		Recovery: protocol.Recovery{
			OutputTokens: cmp.Or(r.OutputTokens, 8000), EscalatedOutputTokens: cmp.Or(r.EscalatedOutputTokens, 64000),
			Continuations: ptr.Deref(r.Continuations, 3), Tries: cmp.Or(r.Tries, 10), Backoff: r.Backoff.Or(time.Second),
		},
	}
}
