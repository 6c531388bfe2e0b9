// Package protocol is the contract between the gateway and the Pods that call it: the wire types
// and their client. It imports nothing of Kubernetes.
package protocol

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"
	"unicode/utf8"
)

// What the controller gives each of its Pods.
const (
	// EnvGatewayURL and EnvGatewayCA hold the gateway's address and its CA certificate in PEM.
	EnvGatewayURL = "BELAY_GATEWAY_URL"
	EnvGatewayCA  = "BELAY_GATEWAY_CA"
	// EnvSecretVars and EnvSecretDirs list, one a line, the variables and folders that come from
	// Secrets. Their values are kept out of whatever leaves the Pod.
	EnvSecretVars = "BELAY_SECRET_VARS"
	EnvSecretDirs = "BELAY_SECRET_DIRS"

	// Audience is that of the tokens which the gateway accepts.
	Audience  = "belay.dev/gateway"
	TokenPath = "/belay/token/token"
	// WorkspaceDir and CheckpointDir are two folders of the workspace volume.
	WorkspaceDir  = "/workspace"
	CheckpointDir = "/belay/checkpoints"
	// GitSecretDir is where the Pods that clone and push find the keys of the Git Secret.
	GitSecretDir = "/belay/git"
)

// Limits that both sides hold.
const (
	// MaxOutput bounds a task's output, in bytes.
	MaxOutput = 1 << 20
	// MaxBody bounds a request to the gateway, in bytes.
	MaxBody = 64 << 20
	// Heartbeat is the longest that the gateway holds a poll.
	Heartbeat = 5 * time.Second
	// StopGrace is the time that a task's or a job's programs have between SIGTERM and SIGKILL.
	StopGrace = 10 * time.Second
	// PodGrace is the time that a Pod has to stop. It adds to StopGrace the time to sync and report.
	PodGrace = StopGrace + 10*time.Second
)

// ExitForGood is the exit code of a clone or a restore that would fail in the same way again.
const ExitForGood = 65

// ExitInterrupted is the exit code of a runner that was told to stop while it had tasks. It is not 0, because the
// kubelet keeps the reason of an eviction only for a Pod that fails.
const ExitInterrupted = 143

// HTTP headers.
const (
	// HeaderError marks a response that is the gateway's own and not a provider's.
	HeaderError = "Belay-Error"
	// HeaderCall names a model call within its run. A call that was recorded under this name is
	// replayed, and one in progress is joined, whatever the body. Errors and broken streams are not
	// recorded. The gateway ends a stream that the provider broke without a transport error, so a
	// transport error always means that the gateway was lost.
	HeaderCall = "Belay-Call"
	// TrailerIncomplete is a trailer of a model's reply that has status 200 and yet is not whole, because
	// it holds an error or broke off. The gateway alone judges that, and does not replay such a reply.
	TrailerIncomplete = "Belay-Incomplete"
	// HeaderToken carries a reader's token, since the API server's proxy drops Authorization.
	HeaderToken = "Belay-Token"
)

// Sync is a runner's poll and heartbeat.
type Sync struct {
	// Held are the leases from the last reply. The poll is answered as soon as they change.
	Held []string `json:"held"`
}

// Leases is the reply to Sync.
type Leases struct {
	// Held are all of the Pod's leases. Work under any other must stop before new work starts.
	Held []string `json:"held"`
	// New are the assignments of the leases that Sync did not name.
	New []Assignment `json:"new,omitempty"`
}

// Assignment is one attempt at a task, under one lease. A resume has the same RunID and a new Lease.
type Assignment struct {
	Lease string `json:"lease"`
	RunID string `json:"runID"`
	// Scope is the UID of the workflow or lone task.
	Scope string `json:"scope,omitempty"`
	// Namespace is the scope's, and Workflow its name if it is a workflow.
	Namespace string `json:"namespace,omitempty"`
	Workflow  string `json:"workflow,omitempty"`
	// AgentTask is the name of the round's object.
	AgentTask string `json:"agentTask,omitempty"`
	// Task is the name that agents know the task by.
	Task         string            `json:"task"`
	Round        int32             `json:"round"`
	Subject      string            `json:"subject,omitempty"`
	Description  string            `json:"description"`
	Outcomes     []string          `json:"outcomes,omitempty"`
	OutputSchema json.RawMessage   `json:"outputSchema,omitempty"`
	Inputs       map[string]string `json:"inputs,omitempty"`
	// Item is set for an item of a fan-out, and Ending for a finally task.
	Item   json.RawMessage `json:"item,omitempty"`
	Ending *Ending         `json:"ending,omitempty"`
	// CutShort names, for a finally task, the tasks whose programs may not have stopped yet.
	CutShort []string `json:"cutShort,omitempty"`
	// Items belong to the fan-outs in Upstream and Feedback, and go by the Run of each.
	Items map[string]*ItemResults `json:"items,omitempty"`
	// UntrustedInputs names the Inputs that a stranger may have written. UntrustedItem is true if Item is from one.
	UntrustedInputs []string `json:"untrustedInputs,omitempty"`
	UntrustedItem   bool     `json:"untrustedItem,omitempty"`
	// Upstream are the results of the blockers and of the tasks that those created.
	Upstream []Result `json:"upstream,omitempty"`
	// Earlier names completed tasks that come before the blockers. TaskOutput reads their outputs.
	Earlier []string `json:"earlier,omitempty"`
	// OutcomeDescriptions say what some of the Outcomes mean, and Timeout is that of an attempt.
	OutcomeDescriptions map[string]string `json:"outcomeDescriptions,omitempty"`
	Timeout             time.Duration     `json:"timeout,omitempty"`
	// Previous is the task's own result in its last round.
	Previous *Result `json:"previous,omitempty"`
	// Feedback are the results of the tasks whose transitions led here.
	Feedback []Result `json:"feedback,omitempty"`
	// Remarks are what people have said earlier that still holds, oldest first. Each has the question as
	// its Subject, the person's outcome as its Event, and their words as its Output.
	Remarks []Result `json:"remarks,omitempty"`
	// Told is what people have said since the conversation began, oldest first. A conversation that has to begin
	// anew after all has those up to the number RemarksUntil among its Remarks.
	Told         []Told `json:"told,omitempty"`
	RemarksUntil int64  `json:"remarksUntil,omitempty"`

	Agent Agent `json:"agent"`
	// Models are the agent's model and then its fallbacks.
	Models []Model `json:"models"`
	// Checkpoints says to checkpoint the workspace before the first turn and after each that may
	// have changed it.
	Checkpoints bool `json:"checkpoints,omitempty"`
	// Exclude has the patterns of the paths that checkpoints leave out.
	Exclude []string `json:"exclude,omitempty"`
	// Push is set for a push task, which has no Agent and no Models.
	Push *Push `json:"push,omitempty"`
	// Lineage is set for an agent with Write or Edit.
	Lineage *Lineage `json:"lineage,omitempty"`
	// Beside is set if other tasks may write to a shared workspace at the same time.
	Beside *Beside `json:"beside,omitempty"`
	// From is set when the run goes on with the conversation of an earlier one.
	From *Origin `json:"from,omitempty"`
	// LostReason and LostRunner are set on a resume after the loss of a runner. The second is for the model to
	// read, as in "OOMKilled: the Pod ran out of memory".
	LostReason string `json:"lostReason,omitempty"`
	LostRunner string `json:"lostRunner,omitempty"`
	// LostFiles is set if the workspace has lost something that the conversation wrote.
	LostFiles *LostFiles `json:"lostFiles,omitempty"`
	// Copy is set for a task that uses the files of an isolated workspace.
	Copy *Copy `json:"copy,omitempty"`
	// Merge is set if the lease is for merging the task's files, and runs no agent.
	Merge *Merge `json:"merge,omitempty"`
}

// Origin is a point in an earlier run.
type Origin struct {
	RunID string `json:"runID"`
	// Turn is the first turn that is left out. Zero leaves out none: the run is being retried, so
	// the counters of its recoveries and turns start again.
	Turn int32 `json:"turn,omitempty"`
}

// Result is how a task ended.
type Result struct {
	Task    string `json:"task"`
	Subject string `json:"subject,omitempty"`
	RunID   string `json:"runID,omitempty"`
	// FailedRun is set instead of RunID for a task that failed. The gateway adds what that run
	// printed to Output.
	FailedRun string `json:"failedRun,omitempty"`
	// Event is the outcome, or done, failed or timeout.
	Event string `json:"event"`
	// Output is the cause, for a task that failed.
	Output string `json:"output"`
	// Cut is true when Output is only the start or, with FailedRun, lacks parts of its middle.
	// The TaskOutput tool reads the rest.
	Cut bool `json:"cut,omitempty"`
	// FanOut marks the result of a task with forEach. Item is set in the result of each of its items, as JSON.
	// A model gets only the start of that.
	FanOut bool   `json:"fanOut,omitempty"`
	Item   string `json:"item,omitempty"`
}

// Run returns the run that has given the result, whether or not it failed.
func (r Result) Run() string { return cmp.Or(r.RunID, r.FailedRun) }

// Agent is an agent's definition with its defaults filled in.
type Agent struct {
	Instructions string `json:"instructions,omitempty"`
	// Tools include those that others bring with them.
	Tools           []string    `json:"tools,omitempty"`
	MaxTurns        int32       `json:"maxTurns"`
	MaxJobs         int32       `json:"maxJobs"`
	DelegatesTo     []string    `json:"delegatesTo,omitempty"`
	RequireApproval []string    `json:"requireApproval,omitempty"`
	MCPServers      []MCPServer `json:"mcpServers,omitempty"`
	Command         []string    `json:"command,omitempty"`
	Recovery        Recovery    `json:"recovery"`
	// Delegates has the description of each agent in DelegatesTo.
	Delegates map[string]string `json:"delegates,omitempty"`
	// Mounts are the folders of its Secrets and ConfigMaps.
	Mounts []string `json:"mounts,omitempty"`
}

// Recovery holds the numbers of the recovery rules.
type Recovery struct {
	OutputTokens          int32         `json:"outputTokens"`
	EscalatedOutputTokens int32         `json:"escalatedOutputTokens"`
	Continuations         int32         `json:"continuations"`
	Tries                 int32         `json:"tries"`
	Backoff               time.Duration `json:"backoff"`
}

// MCPServer is started by Command or reached at URL.
type MCPServer struct {
	Name    string            `json:"name"`
	Command []string          `json:"command,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	// HeaderVars names, for each header that comes from a Secret, the variable with its value.
	HeaderVars map[string]string `json:"headerVars,omitempty"`
	Tools      []string          `json:"tools,omitempty"`
}

// Model is what a runner knows of an AgentModel.
type Model struct {
	// Name is the AgentModel's.
	Name string `json:"name"`
	// API is Anthropic, OpenAIResponses or OpenAIChat.
	API string `json:"api"`
	// ID is the provider's name for the model.
	ID              string `json:"id"`
	ContextWindow   int32  `json:"contextWindow,omitempty"`
	MaxOutputTokens int32  `json:"maxOutputTokens,omitempty"`
	TextOnly        bool   `json:"textOnly,omitempty"`
}

// Cut returns at most limit bytes from the start of text, ending on a whole character.
func Cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return strings.Clone(text[:limit])
}
