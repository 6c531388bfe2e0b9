package viewmodel

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/protocol"
)

// Follower weaves a task's drafts into its Transcript. The journal has the last word: a draft is shown only after the
// records before it, and only until the record that settles it.
//
// Say that a runner is killed after the model has written "The sum". The next runner gets the same reply, as a new
// draft. The Follower passes over "The sum" and shows the rest. If the new draft starts with other words, or the
// journal says that the call failed, a LineDropped comes first.
type Follower struct {
	Transcript

	incoming livetext.Board
	// run is the one that is going on, and seq the last of its entries.
	run string
	seq int64
	// settledAt has, for each slot, the Seq of the run's last entry that settled it.
	settledAt map[livetext.Slot]int64
	// open are the drafts of which something is shown, and closed the ids of those that are to show no more.
	open   []*openDraft
	closed map[string]bool
	// stdout is all that is shown of the run's standard output, and stdoutWasLive is true if any of it was a draft.
	stdout        *shownText
	stdoutWasLive bool

	out []Line
}

// openDraft is what is shown in one slot.
type openDraft struct {
	livetext.Draft
	// offset is how far the draft has been read.
	offset int64
	shown  shownText
}

var draftLines = map[livetext.Kind]LineKind{
	livetext.Reply:  LineAssistant,
	livetext.Call:   LineAssistant,
	livetext.Result: LineResult,
	livetext.Stdout: LineStdout,
	livetext.Stderr: LineStderr,
	livetext.Job:    LineJob,
}

func isReply(slot livetext.Slot) bool { return draftLines[slot.Kind] == LineAssistant }

// keyOf names a slot in a Line. The key of a command's stream is the kind of its lines.
func keyOf(slot livetext.Slot) string {
	return strings.TrimSuffix(string(slot.Kind)+"/"+slot.Name, "/")
}

// Add returns the lines of the next records, followed by what can now be shown of the pieces so far.
func (f *Follower) Add(records []protocol.Record, pieces []livetext.Piece, now time.Time) ([]Line, error) {
	f.out = nil
	if f.closed == nil {
		f.closed = map[string]bool{}
		f.beginRun("")
	}
	for _, record := range records {
		lines, err := f.Transcript.Add([]protocol.Record{record})
		if err != nil {
			return nil, err
		}
		f.settle(record, lines)
		f.out = append(f.out, lines...)
	}
	for _, piece := range pieces {
		f.incoming.Add(piece)
	}
	for _, draft := range f.incoming.Drafts() {
		if f.isDue(draft) {
			f.show(draft, now)
		}
	}
	return f.out, nil
}

func (f *Follower) beginRun(run string) {
	f.run, f.seq = run, 0
	f.settledAt = map[livetext.Slot]int64{}
	f.stdout, f.stdoutWasLive = &shownText{}, false
}

func (f *Follower) isDue(draft livetext.Draft) bool {
	switch {
	case f.closed[draft.ID] || f.Ended():
		return false
	case draft.Kind == livetext.Job:
		return !f.job.hasPrinted
	}
	return draft.RunID == f.run && f.seq >= draft.After && f.settledAt[draft.Slot] <= draft.After
}

// show adds what is new of a draft.
func (f *Follower) show(draft livetext.Draft, now time.Time) {
	open := f.opened(draft.Slot)
	if open != nil && open.ID != draft.ID && !isReply(draft.Slot) {
		f.drop(draft.Slot, now)
		open = nil
	}
	isNew := open == nil
	if isNew {
		open = &openDraft{}
	}
	if open.ID != draft.ID {
		open.Draft, open.offset = draft, 0
	}
	piece := f.incoming.Read(draft.ID, open.offset)
	text := piece.Text
	switch {
	case isReply(draft.Slot) && (piece.Offset > open.offset || open.shown.isPartial):
		// A reply is shown without gaps, so the rest of this one comes from the journal.
		return
	case isReply(draft.Slot):
		shown := open.shown.start.String()
		repeated := CommonLength(text, shown[open.offset:])
		if repeated == min(len(text), len(shown[open.offset:])) {
			text = text[repeated:]
			break
		}
		text = shown[:open.offset] + text
		f.drop(draft.Slot, now)
		delete(f.closed, draft.ID)
		open, isNew = &openDraft{Draft: draft}, true
	case piece.Offset > open.offset:
		text = fmt.Sprintf("[%d bytes left out]\n", piece.Offset-open.offset) + text
		if !isNew && !strings.HasSuffix(open.shown.end, "\n") {
			text = "\n" + text
		}
		open.shown.isPartial = true
	}
	open.offset = max(open.offset, piece.End())
	if text != "" {
		if isNew {
			f.open = append(f.open, open)
		}
		f.addText(open, text, now)
	}
	// In its own transcript, a job's draft waits for the record of its output.
	if piece.Over && !f.Job {
		f.drop(draft.Slot, now)
		f.closed[draft.ID] = true
	}
}

func (f *Follower) addText(open *openDraft, text string, now time.Time) {
	open.shown.add(text)
	line := Line{Time: now, Kind: draftLines[open.Kind], RunID: open.RunID, Turn: open.Turn, Text: text}
	line.Draft = keyOf(open.Slot)
	switch open.Kind {
	case livetext.Result:
		line.Title = "Bash"
	case livetext.Job:
		line.Title = open.Name
	case livetext.Stdout:
		f.stdout.add(text)
		f.stdoutWasLive = true
	}
	f.out = append(f.out, line)
}

func (f *Follower) opened(slot livetext.Slot) *openDraft {
	for _, open := range f.open {
		if open.Slot == slot {
			return open
		}
	}
	return nil
}

func (f *Follower) close(open *openDraft) {
	f.open = slices.DeleteFunc(f.open, func(other *openDraft) bool { return other == open })
}

// drop ends a draft for which the journal has no text. What a command has printed is true all the same, but a reply
// must not be taken for the model's answer.
func (f *Follower) drop(slot livetext.Slot, now time.Time) {
	open := f.opened(slot)
	if open == nil {
		return
	}
	f.close(open)
	f.closed[open.ID] = true
	line := Line{Time: now, Kind: LineDropped, RunID: open.RunID, Settles: keyOf(slot)}
	if isReply(slot) {
		line.Text = "the reply that began with " + quoteStart(open.shown.start.String()) + " was not kept"
	}
	f.out = append(f.out, line)
}

func quoteStart(text string) string {
	const length = 40
	start := protocol.Cut(text, length)
	if start != text {
		start += "…"
	}
	return fmt.Sprintf("%q", start)
}

func (f *Follower) dropAll(now time.Time, which func(livetext.Slot) bool) {
	for _, open := range slices.Clone(f.open) {
		if which(open.Slot) {
			f.drop(open.Slot, now)
		}
	}
}
