package runner

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

// newOutputs returns the same folder for each lease of a run, so that a task that comes back to its Pod
// finds its long outputs again.
func newOutputs(a protocol.Assignment) *tools.Outputs {
	sum := sha256.Sum256([]byte(a.RunID))
	return &tools.Outputs{Dir: filepath.Join(os.TempDir(), "belay-output", fmt.Sprintf("%x", sum[:6]))}
}

// ownTools returns the built-in tools that act in the Pod: those that the agent lists, a way to read long
// results if it may get some and has none, and a way to load its skills.
func ownTools(workspace tools.Workspace, agent protocol.Agent, skills []tools.Skill) []tools.Tool {
	names := agent.Tools
	getsLongResults := len(agent.MCPServers) > 0 || hasAny(agent, "WebFetch")
	if getsLongResults && !hasAny(agent, "Read", "Bash") {
		names = append(slices.Clone(names), tools.ReadOutputName)
	}
	return append(workspace.Tools(names), workspace.SkillTools(skills)...)
}

// survey returns nil for an agent with no tool that acts on files.
func survey(workspace tools.Workspace, agent protocol.Agent) func(int) tools.Place {
	switch {
	case readsFiles(agent):
		return workspace.Survey
	case hasAny(agent, "Bash", "Read", "Write", "Edit", "Glob", "Grep"):
		return func(int) tools.Place { return workspace.Survey(0) }
	}
	return nil
}

// readsFiles reports whether the agent can see what is in the workspace's files without a person's approval.
func readsFiles(agent protocol.Agent) bool {
	return mayUse(agent, "Read") || mayUse(agent, "Grep") || mayUse(agent, "Bash")
}

func hasAny(agent protocol.Agent, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(agent.Tools, name) })
}

func mayUse(agent protocol.Agent, tool string) bool {
	return hasAny(agent, tool) && !slices.Contains(agent.RequireApproval, tool)
}
