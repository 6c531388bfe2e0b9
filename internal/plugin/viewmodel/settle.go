package viewmodel

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// settle ends the drafts that a record has the last word on. It may change the record's lines.
func (f *Follower) settle(record protocol.Record, lines []Line) {
	if record.Kind == protocol.RecordState {
		f.settleByState(lines)
		return
	}
	if f.Job && record.Kind == protocol.RecordOutput {
		f.settleSlot(livetext.Slot{Kind: livetext.Job, Name: record.Task}, lines, record.Time)
		return
	}
	if record.RunID != f.run {
		return
	}
	data := gjson.ParseBytes(record.Data)
	seq := data.Get("seq").Int()
	f.seq = max(f.seq, seq)
	var slot livetext.Slot
	switch protocol.EntryKind(record.Kind) {
	case protocol.EntryAssistant:
		slot.Kind = livetext.Reply
	case protocol.EntryRecovery:
		// A checkpoint fails beside the model call, and any other recovery is about that call.
		if data.Get("reason").Str == protocol.ReasonCheckpointFailed {
			return
		}
		slot.Kind = livetext.Reply
	case protocol.EntryToolResult:
		slot.Kind = livetext.Result
	case protocol.EntryLog:
		slot.Kind = livetext.Stderr
		if data.Get("stdout").Bool() {
			slot.Kind = livetext.Stdout
		}
	case protocol.RecordCall:
		if !f.Command {
			return
		}
		slot = livetext.Slot{Kind: livetext.Call, Name: data.Get("name").Str}
		if data.Get("error").Str != "" {
			f.drop(slot, record.Time)
			return
		}
		seq = math.MaxInt64
	case protocol.RecordOutput:
		f.settleOutput(lines)
		return
	default:
		return
	}
	f.settledAt[slot] = seq
	f.settleSlot(slot, lines, record.Time)
}

// settleSlot marks the line that has the final text of a slot's draft.
func (f *Follower) settleSlot(slot livetext.Slot, lines []Line, now time.Time) {
	i := slices.IndexFunc(lines, func(line Line) bool { return line.Kind == draftLines[slot.Kind] })
	if i < 0 {
		f.drop(slot, now)
		return
	}
	line := &lines[i]
	open := f.opened(slot)
	if open != nil {
		rest, agrees := open.rest(line.Text)
		if !agrees {
			f.drop(slot, now)
			return
		}
		f.close(open)
		line.Settles, line.Unseen = keyOf(slot), rest
	}
	if slot.Kind == livetext.Stdout {
		f.stdout.add(line.New())
	}
}

// rest returns what a final text has after the draft, and false if it is not the text that was shown.
func (d *openDraft) rest(final string) (string, bool) {
	if !isReply(d.Slot) {
		return d.shown.rest(final), true
	}
	shown := d.shown.start.String()
	// The journal has only the start of a reply to a command agent.
	if d.Kind == livetext.Call && strings.HasPrefix(shown, strings.TrimRight(final, "\uFFFD")) {
		return "", true
	}
	return cutRedactedPrefix(final, shown)
}

// redacted is what the runner puts in a draft in place of a secret.
const redacted = "[REDACTED]"

// cutRedactedPrefix is strings.CutPrefix for a prefix that may lack secrets. The journal has a reply as the model
// wrote it, so a reply that quotes a secret differs from its draft and is kept all the same.
func cutRedactedPrefix(text, prefix string) (rest string, found bool) {
	rest, found = strings.CutPrefix(text, prefix)
	if found {
		return rest, true
	}
	parts := strings.Split(prefix, redacted)
	rest, found = strings.CutPrefix(text, parts[0])
	for _, part := range parts[1:] {
		if found {
			_, rest, found = strings.Cut(rest, part)
		}
	}
	return rest, found
}

// settleOutput takes a command's output for the end of its standard output.
func (f *Follower) settleOutput(lines []Line) {
	slot := livetext.Slot{Kind: livetext.Stdout}
	f.settledAt[slot] = math.MaxInt64
	if len(lines) > 0 && f.stdoutWasLive {
		f.close(f.opened(slot))
		lines[0].Settles, lines[0].Unseen = keyOf(slot), f.stdout.rest(lines[0].Text)
	}
}

func (f *Follower) settleByState(lines []Line) {
	for _, line := range lines {
		switch {
		case line.Kind == LineAttempt:
			f.dropAll(line.Time, isOfRun)
			f.beginRun(f.round.Attempt.RunID)
		case line.Kind == LineEnd && f.Ended():
			f.dropAll(line.Time, func(livetext.Slot) bool { return true })
			f.beginRun("")
		case line.Kind == LineRecovery && line.Title == string(statelog.RunnerLost):
			// The next runner gets the same reply, but a command starts again or not at all.
			f.dropAll(line.Time, func(slot livetext.Slot) bool { return isOfRun(slot) && !isReply(slot) })
			f.stdout, f.stdoutWasLive = &shownText{}, false
		case line.Kind == LineRecovery && line.IsError:
			// The attempt has failed.
			f.dropAll(line.Time, isOfRun)
			f.beginRun("")
		}
	}
}

func isOfRun(slot livetext.Slot) bool { return slot.Kind != livetext.Job }
