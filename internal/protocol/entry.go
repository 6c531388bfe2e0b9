package protocol

import "encoding/json"

// EntryKind says what an Entry records.
type EntryKind string

// The kinds of Entry.
const (
	// EntryStart has the system prompt as Text.
	EntryStart EntryKind = "start"
	// EntryUser is a message to the model: the task, "Continue.", a notification.
	EntryUser EntryKind = "user"
	// EntryAssistant is a reply that is kept, with its Calls.
	EntryAssistant EntryKind = "assistant"
	// EntryToolStart is written before a call that must not run twice.
	EntryToolStart  EntryKind = "toolStart"
	EntryToolResult EntryKind = "toolResult"
	// EntryRecovery becomes an Event with its Reason, and its Text as the message.
	EntryRecovery EntryKind = "recovery"
	// EntryCheckpoint has, as Text, the id of the workspace's files after its Turn.
	EntryCheckpoint EntryKind = "checkpoint"
	// EntryCheckpointStart is written before the files are saved, where no other entry is. A rewind must know
	// which of two checkpoints was begun later.
	EntryCheckpointStart EntryKind = "checkpointStart"
	// EntrySnapshot stands for all entries before it, which a resume then does not read.
	EntrySnapshot EntryKind = "snapshot"
	// EntryLog is a piece of a command agent's standard error or, with Stdout set, standard output.
	EntryLog EntryKind = "log"
)

// ReasonInterrupted is the Reason of an EntryToolResult that only says that its call was interrupted.
const ReasonInterrupted = "Interrupted"

// Entry is what a runner writes to the journal. All but Data is for people to read.
type Entry struct {
	// Seq counts a run's entries from 1. Writing an entry again changes nothing.
	Seq  int64     `json:"seq"`
	Kind EntryKind `json:"kind"`
	// Turn counts the model's turns from 1; what comes before the first has 0. It never goes down.
	// The entries with a lower Turn than n are a conversation from which turn n can be made.
	Turn    int32      `json:"turn"`
	Text    string     `json:"text,omitempty"`
	Calls   []ToolCall `json:"calls,omitempty"`
	CallID  string     `json:"callID,omitempty"`
	IsError bool       `json:"isError,omitempty"`
	Reason  string     `json:"reason,omitempty"`
	Stdout  bool       `json:"stdout,omitempty"`
	// Attachments belong to a tool's result.
	Attachments []Attachment `json:"attachments,omitempty"`
	// Searched lists the web searches that the provider made for a reply, with their sources and citations.
	Searched string `json:"searched,omitempty"`
	// Data is the runner's own.
	Data json.RawMessage `json:"data,omitempty"`
}

// ToolCall is a model's call of a tool.
type ToolCall struct {
	ID    string          `json:"id"`
	Name  string          `json:"name"`
	Input json.RawMessage `json:"input"`
}

// History is what a run has written, from its last snapshot on.
type History struct {
	Entries []Entry `json:"entries"`
	// Inherited is true when the run has written nothing yet and Entries are those of
	// Assignment.From. Its first entry, with Seq 1, must then be a snapshot.
	Inherited bool `json:"inherited,omitempty"`
	// Approvals has the key of the last Approval request of the run, and of each run that it goes on from.
	Approvals []string `json:"approvals,omitempty"`
}
