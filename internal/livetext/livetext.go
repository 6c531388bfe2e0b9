// Package livetext has what the runner, the manager and the plugin share of live output: its wire types, and the
// bounded Board in which each of them keeps it.
//
// A draft is a text that is still being written, such as a model's reply. It travels in pieces and is never stored.
// The journal later gets the real text, which settles the draft. Each piece says where in its draft it belongs, so
// any piece may be lost or sent again.
package livetext

import (
	"time"
	"unicode/utf8"

	"belay.dev/belay/internal/protocol"
)

// Kind says what a draft holds.
type Kind string

// The kinds of draft.
const (
	// Reply is the text of the built-in agent's model, and Result the output of its Bash call.
	Reply  Kind = "reply"
	Result Kind = "result"
	// Stdout and Stderr are what a command agent has written since the journal last took that stream.
	Stdout Kind = "stdout"
	Stderr Kind = "stderr"
	// Call is the reply to a command agent's model call, whose name it has.
	Call Kind = "call"
	// Job is the output of a BackgroundJob, whose name it has.
	Job Kind = "job"
)

// Slot is a place that holds one draft of a task at a time.
type Slot struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name,omitempty"`
}

// Draft describes a text that is being written.
type Draft struct {
	Slot
	// ID differs for each draft, also for two tries of one model call.
	ID    string `json:"id"`
	RunID string `json:"runID,omitempty"`
	// After is the Seq of the run's last entry before the draft, and Turn the turn that the draft belongs to.
	After int64 `json:"after,omitempty"`
	Turn  int32 `json:"turn,omitempty"`
}

// Piece is a part of a draft's text. The text is valid UTF-8, and may be empty.
type Piece struct {
	Draft
	// Offset is the number of bytes before Text.
	Offset int64  `json:"offset,omitempty"`
	Text   string `json:"text,omitempty"`
	// Oldest means that the sender no longer has anything before Offset.
	Oldest bool `json:"oldest,omitempty"`
	// Over means that the job has ended.
	Over bool `json:"over,omitempty"`
}

// End returns the offset after the piece's text.
func (p Piece) End() int64 { return p.Offset + int64(len(p.Text)) }

// Halves divides a piece between two characters.
func (p Piece) Halves() (first, second Piece) {
	middle := len(p.Text) / 2
	for middle > 0 && !utf8.RuneStart(p.Text[middle]) {
		middle--
	}
	first, second = p, p
	first.Text, first.Over = p.Text[:middle], false
	second.Text, second.Offset, second.Oldest = p.Text[middle:], first.End(), false
	return first, second
}

// Watched says which tasks of a scope have a watcher. It maps the name of each AgentTask to a value that changes
// whenever the runner is to send its drafts again from their start.
type Watched map[string]string

// Frame is one line of the stream that a watcher reads.
type Frame struct {
	// Records are those of the task that follow the record After. A watcher that has not come as far as After reads
	// the history first.
	After   int64             `json:"after,omitempty"`
	Records []protocol.Record `json:"records,omitempty"`
	Pieces  []Piece           `json:"pieces,omitempty"`
}

// Activity is what a running task is doing.
type Activity struct {
	// Task is the AgentTask's name.
	Task  string    `json:"task"`
	Text  string    `json:"text"`
	Since time.Time `json:"since,omitzero"`
}

// The gateway's paths. A user adds the scope's UID to WatchPath and ActivityPath, and sends the same token as for
// protocol.HistoryPath. WatchPath also takes the parameter task.
const (
	WatchPath    = "/v1/live/"
	ActivityPath = "/v1/activity/"
	// WatchedPath is a runner's poll. It sends the last Watched that it got, and is answered once that has changed.
	WatchedPath = "/v1/watched"
)

// PiecesPath is where a runner posts the pieces of one lease.
func PiecesPath(lease string) string { return "/v1/leases/" + lease + "/live" }

// KeepAlive is the longest time between two frames.
const KeepAlive = 5 * time.Second
