package protocol

import "context"

// RecordTold is the kind of Record that holds a Told for a run which had its lease already.
const RecordTold = "told"

// Told is something that a person has said after a conversation began.
type Told struct {
	// Number gives its order. A conversation keeps the last one that it has heard, and so hears each once.
	Number int64 `json:"number"`
	// Result is as in Assignment.Remarks.
	Result
}

// Appended is the reply to a write of entries.
type Appended struct {
	// Told is what people have said to the run while it had a lease, oldest first.
	Told []Told `json:"told,omitempty"`
}

// AppendAndListen is Append for a runner that can pass on what people say.
func (s Session) AppendAndListen(ctx context.Context, entries ...Entry) (Appended, error) {
	return Post[Appended](ctx, s.Client, s.path("entries"), entries)
}
