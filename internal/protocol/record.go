package protocol

import (
	"encoding/json"
	"time"
)

// The kinds of Record, besides those of Entry.
const (
	// RecordState is a change of the state machine.
	RecordState = "state"
	// RecordOutput is the Output of a run.
	RecordOutput = "output"
	// RecordCreated lists the Results, without their outputs, of the tasks that a run created.
	RecordCreated = "created"
	// RecordCall is a model call that reached the provider.
	RecordCall = "call"
)

// Record is one line of the history of a workflow, a lone task or a lone job.
type Record struct {
	// ID orders the records.
	ID   int64     `json:"id"`
	Time time.Time `json:"time"`
	// Task is the name of the AgentTask or BackgroundJob, if the record is about one.
	Task  string `json:"task,omitempty"`
	RunID string `json:"runID,omitempty"`
	// Kind is one of the above or an EntryKind, and says what Data holds.
	Kind string          `json:"kind"`
	Data json.RawMessage `json:"data"`
}

// Output is the whole output of a task.
type Output struct {
	Text string `json:"text"`
}

// CallSummary is the Data of a RecordCall.
type CallSummary struct {
	Name string `json:"name"`
	// Model is the AgentModel's name.
	Model  string `json:"model"`
	Status int    `json:"status"`
	// Stop is the provider's stop reason, and Error says why there is no complete reply.
	Stop  string `json:"stop,omitempty"`
	Error string `json:"error,omitempty"`
	// Text and Tools are the start of the reply.
	Text  string        `json:"text,omitempty"`
	Tools []ToolSummary `json:"tools,omitempty"`

	InputTokens      int64   `json:"inputTokens,omitempty"`
	OutputTokens     int64   `json:"outputTokens,omitempty"`
	CacheReadTokens  int64   `json:"cacheReadTokens,omitempty"`
	CacheWriteTokens int64   `json:"cacheWriteTokens,omitempty"`
	Cost             float64 `json:"cost,omitempty"`
	// Estimated is set where the provider did not report all the tokens.
	Estimated bool    `json:"estimated,omitempty"`
	Seconds   float64 `json:"seconds"`
}

// ToolSummary is a tool call in a CallSummary.
type ToolSummary struct {
	Name  string `json:"name"`
	Input string `json:"input"`
}

// How a user reads a history: GET HistoryPath + the scope's UID, with the parameters after, task and
// kind, gives the next page of Records, and an empty one at the end. HeaderToken holds a token of
// ReaderAudience for the ServiceAccount named Reader in the scope's namespace.
const (
	HistoryPath    = "/v1/history/"
	Reader         = "belay-reader"
	ReaderAudience = "belay.dev/reader"
)
