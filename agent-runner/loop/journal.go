package loop

import (
	"context"
	"encoding/json"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/internal/protocol"
)

// A journal is a run's state, and the entries in it that the gateway does not have yet. What one
// flush writes is stored whole or not at all.
type journal struct {
	session protocol.Session
	state   state
	seq     int64
	pending []protocol.Entry
	// sinceSnapshot is how many entries a resume would read.
	sinceSnapshot int
	// mustFlush means that pending holds something that a resume could not get again, such as a
	// command's result. It is then written before the next tool runs.
	mustFlush bool
	// broken means that a write has failed, and may or may not have been stored.
	broken bool
	// told is what people have said since the conversation began, whether or not the model has heard it.
	told []protocol.Told
}

// load reads the run's history, and reduces its entries to the state.
func (j *journal) load(ctx context.Context) (protocol.History, error) {
	history, err := j.session.Load(ctx)
	if err != nil {
		return history, err
	}
	for _, entry := range history.Entries {
		if err := j.state.replay(entry); err != nil {
			return history, err
		}
		if !history.Inherited {
			j.seq = entry.Seq
		}
	}
	j.sinceSnapshot = len(history.Entries)
	return history, nil
}

// record applies an entry and holds it for the next flush. Without a Turn, it has the last entry's.
func (j *journal) record(entry protocol.Entry, n note) {
	entry.Turn, entry.Text = max(entry.Turn, j.state.EntryTurn), clip.Text(entry.Text)
	data := marshal(n)
	if string(data) != "{}" {
		entry.Data = data
	}
	j.state.apply(entry, n)
	j.hold(entry)
}

func (j *journal) hold(entry protocol.Entry) {
	j.seq++
	j.sinceSnapshot++
	entry.Seq = j.seq
	j.pending = append(j.pending, entry)
}

func (j *journal) say(text string, n note) {
	j.record(protocol.Entry{Kind: protocol.EntryUser, Text: text}, n)
}

func (j *journal) snapshot() {
	j.hold(protocol.Entry{Kind: protocol.EntrySnapshot, Turn: j.state.EntryTurn, Data: marshal(j.state)})
	j.sinceSnapshot = 0
}

// flush writes the pending entries. It adds a snapshot once they far outnumber the messages that
// they reduce to, so a resume reads in proportion to the live conversation, and a snapshot costs
// no more than the entries before it did.
func (j *journal) flush(ctx context.Context) error {
	if len(j.pending) == 0 {
		return nil
	}
	if j.sinceSnapshot > 64+3*len(j.state.Messages) {
		j.snapshot()
	}
	appended, err := j.session.AppendAndListen(ctx, j.pending...)
	j.listen(appended.Told)
	j.pending, j.mustFlush = nil, false
	j.broken = j.broken || err != nil
	return err
}

// marshal is for this package's own types, whose raw parts have all been parsed before.
func marshal[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}
