package protocol

import (
	"slices"
	"time"
)

// Lineage tells which of the files that a task finds are there for it to work on, and which are a
// sibling's. A sibling is any task of the scope that is not in Tasks.
type Lineage struct {
	// Self is the task's ID in its scope.
	Self string `json:"self"`
	// Tasks are the IDs of the others whose files it may replace unread.
	Tasks []string `json:"tasks,omitempty"`
	// Worked is when those tasks and its own earlier rounds and attempts ran, and SiblingsWorked when siblings did.
	Worked         Spans `json:"worked,omitempty"`
	SiblingsWorked Spans `json:"siblingsWorked,omitempty"`
}

// Beside names some of the tasks that may write to a workspace while another works there. More counts the rest.
type Beside struct {
	Tasks []string `json:"tasks"`
	More  int      `json:"more,omitempty"`
}

// Span is a stretch of time by the manager's clock. To is zero while it lasts.
type Span struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to,omitzero"`
}

func (s Span) contains(moment time.Time) bool {
	return !moment.Before(s.From) && (s.To.IsZero() || !moment.After(s.To))
}

// Spans may overlap.
type Spans []Span

// Contain reports whether a moment is within any of the spans.
func (spans Spans) Contain(moment time.Time) bool {
	return slices.ContainsFunc(spans, func(s Span) bool { return s.contains(moment) })
}

// Merged joins the spans that touch, so that those of a thousand tasks in one queue become one.
func (spans Spans) Merged() (merged Spans) {
	byStart := func(a, b Span) int { return a.From.Compare(b.From) }
	for _, next := range slices.SortedFunc(slices.Values(spans), byStart) {
		last := len(merged) - 1
		switch {
		case last < 0 || !merged[last].contains(next.From):
			merged = append(merged, next)
		case next.To.IsZero() || !merged[last].contains(next.To):
			merged[last].To = next.To
		}
	}
	return merged
}
