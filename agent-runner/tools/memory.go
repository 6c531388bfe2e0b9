package tools

import (
	"context"
	"maps"
	"strings"
	"time"

	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/internal/protocol"
)

// View is the version of a file that a model has seen.
type View struct {
	// Version identifies the content. It is empty for a file that did not exist.
	Version string `json:"version,omitempty"`
	// Unread is the first line that the model has yet to read, or 0 if none of the file is news to it.
	Unread int `json:"unread,omitempty"`
	// Programs is what Knowledge.Programs was when the model last knew the whole file.
	Programs int `json:"programs,omitempty"`
}

// Knowledge is what one conversation knows of the workspace's files. Write goes by it, so as not to
// undo a change that the model has not seen. It is part of the loop's state, and so outlives a runner.
type Knowledge struct {
	// Since is when the conversation began. A file that has not changed since may be replaced unread,
	// unless a sibling left it.
	Since time.Time `json:"since,omitzero"`
	// Files has a View for each file that was read or written, by its name within the workspace.
	Files map[string]View `json:"files,omitempty"`
	// Pending has the reads of the present turn, whose results the model gets only with the next.
	Pending map[string]View `json:"pending,omitempty"`
	// Programs counts the calls that may have changed any file, such as those of Bash.
	Programs int `json:"programs,omitempty"`
	// Redacted is true once the model has been shown a mark in place of a Secret.
	Redacted bool `json:"redacted,omitempty"`
}

// Finding is what one call adds to Knowledge. The journal stores it with the call's result.
type Finding struct {
	// File is empty if the call gave no View.
	File string `json:"file,omitempty"`
	View View   `json:"view,omitzero"`
	// Written is true if the model wrote this version itself.
	Written  bool `json:"written,omitempty"`
	Redacted bool `json:"redacted,omitempty"`
}

// Add applies a call's finding.
func (k *Knowledge) Add(f Finding) {
	k.Redacted = k.Redacted || f.Redacted
	switch {
	case f.File == "":
	case f.Written:
		delete(k.Pending, f.File)
		k.Files = withViews(k.Files, map[string]View{f.File: f.View})
	default:
		k.Pending = withViews(k.Pending, map[string]View{f.File: f.View})
	}
}

// Started notes that a call of a tool that is not ReadOnly is about to run.
func (k *Knowledge) Started(tool string) {
	if tool != writeName && tool != editName {
		k.Programs++
	}
}

// Replied notes that the model has replied, and so has seen all earlier results.
func (k *Knowledge) Replied() {
	k.Files = withViews(k.Files, k.Pending)
	k.Pending = nil
}

func withViews(views, more map[string]View) map[string]View {
	if len(views) == 0 {
		return more
	}
	maps.Copy(views, more)
	return views
}

// Memory passes Knowledge from the loop to a call, and the call's Finding back.
type Memory struct {
	Knowledge
	Finding Finding
	// Alone reports whether no other task has run since this one started. It may be nil.
	Alone func(context.Context) bool
	// Scope and Lineage are the assignment's. Without a Lineage, the task has no siblings.
	Scope   string
	Lineage *protocol.Lineage
	// Secrets are the Pod's. They may be nil.
	Secrets *redact.Secrets
}

// HidesSecret reports whether a result may have a mark that stands for a Secret. As long as the Pod has
// redacted nothing, a mark is just text, as in the source code of a program that redacts.
func (m *Memory) HidesSecret(result string) bool {
	return m.Secrets.Used() && strings.Contains(result, redact.Mark)
}

// knows reports whether the present state of a file is no news to the model.
func (m *Memory) knows(name string, file *original) bool {
	if view, seen := m.Files[name]; seen {
		return view.Unread == 0 && view.Version == file.version()
	}
	return !file.changed().After(m.Since) && !m.leftBySibling(file)
}

// mayReplace reports whether replacing a file undoes nothing of anybody else's that the model has not
// seen. A file that has changed is taken for the task's own work only if one of its programs has run
// since the model knew the file, and no other task has.
func (m *Memory) mayReplace(ctx context.Context, name string, file *original) bool {
	if m.knows(name, file) {
		return true
	}
	view, seen := m.Files[name]
	// A sibling that finished before this task began does not keep it from being alone. Its work may also
	// be in a file that the task's programs have added to since.
	if (!seen || view.Unread != 0) && (m.leftBySibling(file) || m.isSibling(file.author())) {
		return false
	}
	return m.Programs > view.Programs && m.Alone != nil && m.Alone(ctx)
}

// noteRead records a Read of the lines from first up to next, which is 0 at the end of the file.
func (m *Memory) noteRead(name string, file *original, first, next int) {
	before, pending := m.Pending[name]
	if !pending {
		before = m.Files[name]
	}
	view := View{Version: file.version(), Unread: 1, Programs: before.Programs}
	if before.Version == view.Version {
		view.Unread = before.Unread
	}
	switch {
	case m.knows(name, file), next == 0 && first <= view.Unread:
		view.Unread = 0
	case view.Unread != 0 && first <= view.Unread:
		view.Unread = max(view.Unread, next)
	}
	if view.Unread == 0 {
		view.Programs = m.Programs
	}
	m.Finding.File, m.Finding.View = name, view
}

// noteWritten records that the model knows all of a file that it has just written.
func (m *Memory) noteWritten(name, content string) {
	m.Finding.File, m.Finding.Written = name, true
	m.Finding.View = View{Version: versionOf(content), Programs: m.Programs}
}

// hasRead reports whether the model has read or written a file in an earlier turn.
func (m *Memory) hasRead(name string) bool { return m.Files[name].Version != "" }
