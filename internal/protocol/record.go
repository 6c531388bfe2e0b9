package protocol

import (
	"encoding/json"
	"time"
)

// The kinds of Record, besides those of Entry.
const (
	// RecordState is a change of the state machine.
	RecordState = "state"
	// RecordOutput is the whole output of a run, as a JSON string.
	RecordOutput = "output"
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
