package loop

import (
	"encoding/json"
	"time"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/recovery"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

// A note is the Data of any entry but a snapshot. It holds decisions and not their causes, so that
// a later version with other rules reduces a journal to the same state.
type note struct {
	// Of the start.
	Tools []provider.Tool `json:"tools,omitempty"`
	Since time.Time       `json:"since,omitzero"`
	// Strict has a request with an unknown argument refused. A conversation that began without this rule may be
	// waiting for the answer to such a request.
	Strict bool `json:"strict,omitempty"`

	// Of a tool's result, or of what the model is told.
	Finding tools.Finding `json:"finding,omitzero"`

	// Of a reply. Cut marks one that is continued, and NotOutput one whose text is no part of the output.
	Author    string            `json:"author,omitempty"`
	Native    []json.RawMessage `json:"native,omitempty"`
	Malformed []string          `json:"malformed,omitempty"`
	Tokens    int               `json:"tokens,omitempty"`
	Cut       bool              `json:"cut,omitempty"`
	NotOutput bool              `json:"aside,omitempty"`
	// Paused marks one that the provider goes on with.
	Paused bool `json:"paused,omitempty"`

	// Of a step in the recovery of a model call.
	Recovery   *recovery.State `json:"recovery,omitempty"`
	Pause      pause           `json:"pause,omitzero"`
	Strip      bool            `json:"strip,omitempty"`
	Compaction *compaction     `json:"compaction,omitempty"`
	MediaDrop  *mediaDrop      `json:"mediaDrop,omitempty"`

	// Of an interruption. Killed adds its turn to Kills.
	Killed bool `json:"killed,omitempty"`

	// Of what the model is told after a reply without calls. Held keeps that reply, and Leaked counts it.
	// Reminded marks the jobs that are running.
	Held     bool `json:"held,omitempty"`
	Leaked   bool `json:"leaked,omitempty"`
	Reminded bool `json:"reminded,omitempty"`

	// Of the message that tells of files which a move of the workspace has lost.
	ToldMove int `json:"toldMove,omitempty"`

	// Of a message with what a person has said. Heard is its number, and Said the part that outlasts a compaction.
	Heard int64  `json:"heard,omitempty"`
	Said  string `json:"said,omitempty"`

	// In an isolated workspace. WritesIn names the copy in which a call starts. Lost marks the checkpoint that lacks
	// such a call's writes. ToldConflict is of a message that takes a result back for a conflict.
	WritesIn     string `json:"writesIn,omitempty"`
	Lost         bool   `json:"lost,omitempty"`
	ToldConflict string `json:"toldConflict,omitempty"`

	// Of any entry.
	JobStarted *job             `json:"jobStarted,omitempty"`
	JobEnded   string           `json:"jobEnded,omitempty"`
	Waiting    bool             `json:"waiting,omitempty"`
	Rejected   bool             `json:"rejected,omitempty"`
	Finish     *protocol.Finish `json:"finish,omitempty"`
	Fail       *protocol.Fail   `json:"fail,omitempty"`
}
