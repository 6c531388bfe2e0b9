package loop

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/recovery"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

// state is the reduction of a run's entries, and the Data of a snapshot.
type state struct {
	System string          `json:"system,omitempty"`
	Tools  []provider.Tool `json:"tools,omitempty"`
	Strict bool            `json:"strict,omitempty"`
	// The conversation is Task, then the Summary of what was compacted, then Messages.
	Task     string             `json:"task,omitempty"`
	Summary  string             `json:"summary,omitempty"`
	Messages []provider.Message `json:"messages,omitempty"`
	// Author is the model whose ids and reasoning the Messages hold.
	Author string `json:"author,omitempty"`
	// Tokens is the provider's count of the conversation up to Messages[:Counted].
	Tokens  int `json:"tokens,omitempty"`
	Counted int `json:"counted,omitempty"`

	// Turn is the last whole turn, and EntryTurn that of the last entry. maxTurns counts from FirstTurn.
	Turn      int32 `json:"turn,omitempty"`
	EntryTurn int32 `json:"mark,omitempty"`
	FirstTurn int32 `json:"firstTurn,omitempty"`
	// Calls counts the model calls that have been dealt with. Discarded is the one given up for a higher cap.
	Calls     int            `json:"calls,omitempty"`
	Discarded int            `json:"discarded,omitempty"`
	Recovery  recovery.State `json:"recovery,omitzero"`
	Pause     pause          `json:"pause,omitzero"`
	// Output is the text of the last turn, with its continuations. Cut means that more is to come.
	Output string `json:"output,omitempty"`
	Cut    bool   `json:"cut,omitempty"`
	// Paused means that the conversation ends with a reply which the provider is to go on with.
	Paused bool `json:"paused,omitempty"`

	// Kept are the files of long results that the store has, and Stored is the size of all attachments so far.
	Kept   []protocol.Attachment `json:"kept,omitempty"`
	Stored int64                 `json:"stored,omitempty"`

	// Open are the calls without a result. Started is the id of the one that has begun to run.
	Open      []protocol.ToolCall `json:"open,omitempty"`
	Malformed []string            `json:"malformed,omitempty"`
	Started   string              `json:"started,omitempty"`
	// Kills are the recent turns whose calls may have cost the attempt its Pod.
	Kills []int32 `json:"kills,omitempty"`
	// Files is what the model knows of the workspace.
	Files tools.Knowledge `json:"files,omitzero"`
	// Dirty means that files may have changed since the last checkpoint.
	Dirty bool `json:"dirty,omitempty"`
	// Saved is the id of the last checkpoint, or empty if that has failed.
	Saved string `json:"saved,omitempty"`
	// LastStarted is the id of the last call that has begun to run. ToldMove is the last move of the workspace whose
	// lost files the model has been told of.
	LastStarted string `json:"lastStarted,omitempty"`
	ToldMove    int    `json:"toldMove,omitempty"`

	Copy copyState `json:"copy,omitzero"`

	// Jobs are those whose end the model has not been told of. Waiting holds the next turn for one.
	Jobs     []job `json:"jobs,omitempty"`
	JobCount int   `json:"jobCount,omitempty"`
	Waiting  bool  `json:"waiting,omitempty"`

	// Heard is the number of the last thing that a person has said, and Said all that came after the Task.
	Heard int64    `json:"heard,omitempty"`
	Said  []string `json:"said,omitempty"`

	// Skills are the names of those that the model has loaded.
	Skills []string `json:"skills,omitempty"`

	// Held is an answer that came while jobs were running.
	Held string `json:"held,omitempty"`

	// Leaks counts the replies in a row that had a tool call as text.
	Leaks      int              `json:"leaks,omitempty"`
	Rejections int              `json:"rejections,omitempty"`
	Finish     *protocol.Finish `json:"finish,omitempty"`
	Fail       *protocol.Fail   `json:"fail,omitempty"`
}

// A pause is a backoff. Length bounds it on a node whose clock is behind.
type pause struct {
	Until  time.Time     `json:"until"`
	Length time.Duration `json:"length"`
}

// replay applies an entry that was read from the journal.
func (s *state) replay(entry protocol.Entry) (err error) {
	var n note
	if entry.Kind == protocol.EntrySnapshot {
		*s = state{}
		err = json.Unmarshal(entry.Data, s)
		restoreSpelling(s.Open)
		for _, message := range s.Messages {
			restoreSpelling(message.Calls)
		}
	} else if len(entry.Data) > 0 {
		err = json.Unmarshal(entry.Data, &n)
	}
	if err != nil {
		return fmt.Errorf("entry %d of the journal cannot be read: %w", entry.Seq, err)
	}
	restoreSpelling(entry.Calls)
	s.apply(entry, n)
	return nil
}

// restoreSpelling gives arguments the bytes that they had before the journal.
func restoreSpelling(calls []protocol.ToolCall) {
	for i := range calls {
		calls[i].Input = provider.Plain(calls[i].Input)
	}
}

func (s *state) apply(entry protocol.Entry, n note) {
	s.EntryTurn = entry.Turn
	switch entry.Kind {
	case protocol.EntryStart:
		s.System, s.Tools, s.Dirty = entry.Text, n.Tools, true
		s.Files.Since, s.Strict = n.Since, n.Strict
	case protocol.EntryUser:
		// What is said after a whole answer starts new work, to which a held reply does not belong.
		if s.answered() && !s.Cut && !n.Held && !n.Leaked {
			s.Held = ""
		}
		s.Paused = false
		if s.Task == "" {
			s.Task = entry.Text
		} else {
			s.Messages = append(s.Messages, provider.Message{Role: provider.User, Text: entry.Text})
		}
	case protocol.EntryAssistant:
		s.applyReply(entry, n)
		s.Files.Replied()
	case protocol.EntryToolStart:
		s.Started, s.LastStarted, s.Dirty = entry.CallID, entry.CallID, true
		s.Files.Started(s.toolOf(entry.CallID))
	case protocol.EntryToolResult:
		s.Messages = append(s.Messages, provider.Message{
			Role: provider.Result, CallID: entry.CallID, Text: entry.Text, IsError: entry.IsError,
			Media: s.addAttachments(entry.Attachments),
		})
		s.noteSkill(entry)
		s.Open = slices.DeleteFunc(s.Open, func(call protocol.ToolCall) bool { return call.ID == entry.CallID })
		s.Started = ""
	case protocol.EntryRecovery:
		s.applyRecovery(entry, n)
	case protocol.EntryCheckpoint:
		s.Dirty, s.Saved = false, entry.Text
	}
	s.Files.Add(n.Finding)
	s.applyHeard(n)
	s.applyToCopy(entry, n)
	if n.JobStarted != nil {
		s.Jobs = append(s.Jobs, *n.JobStarted)
		s.JobCount++
	}
	if n.JobEnded != "" {
		s.Jobs = slices.DeleteFunc(s.Jobs, func(j job) bool { return j.ID == n.JobEnded })
		s.Waiting, s.Dirty = false, true
	}
	if n.Reminded {
		s.Waiting = false
		for i := range s.Jobs {
			s.Jobs[i].Reminded = true
		}
	}
	if n.Held {
		s.hold()
	}
	if n.Leaked {
		s.Leaks++
	}
	if n.ToldMove != 0 {
		s.ToldMove, s.Finish = n.ToldMove, nil
	}
	if n.Rejected {
		s.Rejections++
	}
	if n.Finish != nil || n.Fail != nil {
		s.Finish, s.Fail = n.Finish, n.Fail
	}
	s.Waiting = s.Waiting || n.Waiting
}

func (s *state) applyReply(entry protocol.Entry, n note) {
	if n.Author != "" {
		s.endPause()
		s.Messages, s.Author = provider.Portable(s.Messages), n.Author
	}
	message := provider.Message{
		Role: provider.Assistant, Text: entry.Text, Calls: entry.Calls, Native: n.Native, Searched: entry.Searched,
	}
	if n.Native == nil {
		message = message.InWords()
	}
	if len(entry.Calls) > 0 || !blank(entry.Text) || entry.Searched != "" {
		s.Messages = append(s.Messages, message)
	}
	switch {
	case s.Paused:
		s.Output = provider.NewParagraph(s.Output)
	case !s.Cut:
		s.Output = ""
	}
	s.Paused = n.Paused
	s.Output += entry.Text
	if n.NotOutput || len(entry.Calls) > 0 {
		s.Output = ""
	}
	if len(entry.Calls) > 0 {
		s.Leaks = 0
	}
	// A reply that is cut has a recovery step after it, which ends its call.
	s.Cut = n.Cut
	if !n.Cut {
		s.Turn = entry.Turn
		s.Calls++
		s.Recovery, s.Pause = s.Recovery.Replied(), pause{}
	}
	s.Open, s.Malformed = slices.Clone(entry.Calls), n.Malformed
	s.Tokens, s.Counted = n.Tokens, len(s.Messages)
}

func (s *state) applyRecovery(entry protocol.Entry, n note) {
	if entry.Reason == protocol.ReasonCheckpointFailed {
		s.Dirty, s.Saved = false, ""
	}
	if n.Recovery != nil {
		s.Calls++
		s.Recovery, s.Pause = *n.Recovery, n.Pause
	}
	if entry.Reason == protocol.ReasonOutputEscalated {
		s.Discarded = s.Calls
	}
	if n.Killed {
		s.addKill()
	}
	if n.MediaDrop != nil {
		s.applyDrop(*n.MediaDrop)
	}
	if n.Strip {
		s.endPause()
		s.Messages = provider.Unbound(s.Messages)
	}
	if n.Compaction != nil {
		s.Summary, s.Messages = n.Compaction.Summary, n.Compaction.kept(s.Messages)
		s.Tokens, s.Counted = 0, 0
		s.endPause()
	}
}

// inherit makes another run's state that of a new run. A retry starts its counters again.
func (s *state) inherit(retry bool, now time.Time) {
	if retry {
		s.FirstTurn = s.Turn
		s.Recovery, s.Rejections, s.Leaks, s.Kills = recovery.State{}, 0, 0, nil
	} else {
		// A rewind has just put the files back, which makes them look changed.
		s.Files.Since = now
	}
	s.EntryTurn = s.Turn
	s.Pause, s.Fail = pause{}, nil
	// A new run starts with a checkpoint, and names its model calls from 1.
	s.Dirty = true
	s.Calls, s.Discarded = 0, 0
	if s.Cut && s.endsWithReply() {
		s.Messages = append(s.Messages, provider.Message{Role: provider.User, Text: continuePrompt})
	}
}

func (s *state) endsWithReply() bool {
	return len(s.Messages) > 0 && s.Messages[len(s.Messages)-1].Role == provider.Assistant
}

// answered reports whether the model has ended its turn with text alone.
func (s *state) answered() bool { return s.endsWithReply() && len(s.Open) == 0 && !s.Paused }

// callFailed reports whether a call of this turn has had an error for its result.
func (s *state) callFailed() bool {
	for _, message := range slices.Backward(s.Messages) {
		if message.IsError || message.Role != provider.Result {
			return message.IsError
		}
	}
	return false
}

// askedUser reports whether this turn has a call of AskUser.
func (s *state) askedUser() bool {
	for _, message := range slices.Backward(s.Messages) {
		if message.Role == provider.Assistant {
			return slices.ContainsFunc(message.Calls, func(call protocol.ToolCall) bool {
				return call.Name == "AskUser"
			})
		}
	}
	return false
}

// toolOf returns the name of the tool that an open call is for.
func (s *state) toolOf(callID string) string {
	for _, call := range s.Open {
		if call.ID == callID {
			return call.Name
		}
	}
	return ""
}

// nextCall returns the open call to run now. Those that end the task come last: Fail, and then Finish, so that
// it knows of every job.
func (s *state) nextCall() protocol.ToolCall {
	for _, call := range s.Open {
		if call.Name != finishTool && call.Name != failTool {
			return call
		}
	}
	for _, call := range s.Open {
		if call.Name == failTool {
			return call
		}
	}
	return s.Open[0]
}

// conversation returns the messages as the given model may be sent them.
func (s *state) conversation(author string) []provider.Message {
	messages := s.Messages
	if author != s.Author {
		messages = provider.Portable(messages)
		if s.Paused {
			messages = append(messages, provider.Message{Role: provider.User, Text: continuePrompt})
		}
	}
	opening := []provider.Message{{Role: provider.User, Text: s.Task}}
	if s.Summary != "" {
		opening[0].Text += "\n\n" + s.Summary
	}
	return append(opening, messages...)
}
