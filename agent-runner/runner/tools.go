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

// toolNames returns the agent's tools, and a way to read long results if it may get some and has none.
func toolNames(agent protocol.Agent) []string {
	has := func(tool string) bool { return slices.Contains(agent.Tools, tool) }
	getsLongResults := len(agent.MCPServers) > 0 || has("WebFetch")
	if getsLongResults && !has("Read") && !has("Bash") {
		return append(slices.Clone(agent.Tools), tools.ReadOutputName)
	}
	return agent.Tools
}

// readsAnywhere reports whether Read would show the agent nothing that it could not get from Bash unasked.
func readsAnywhere(agent protocol.Agent) bool {
	return slices.Contains(agent.Tools, "Bash") && !slices.Contains(agent.RequireApproval, "Bash")
}
