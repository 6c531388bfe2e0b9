package livetext

import (
	"slices"
	"unicode/utf8"
)

const (
	// MaxDrafts is how many drafts a Board holds, and MaxText how many of the last bytes of each.
	MaxDrafts = 8
	MaxText   = 64 << 10
)

// Board holds the end of each present draft of one task. Readers keep their own Position, so one that is slow costs
// the Board nothing. Its zero value is empty. It is not safe for concurrent use.
type Board struct{ drafts []*held }

// held is a draft with its text from the offset start on.
type held struct {
	Draft
	start int64
	text  []byte
	over  bool
}

func (h *held) end() int64 { return h.start + int64(len(h.text)) }

// Add takes a piece, of which it may have some or all already. It returns false, and changes nothing, if text before
// the piece is missing that the sender still has.
func (b *Board) Add(piece Piece) bool {
	draft := b.find(piece.ID)
	if draft == nil || piece.Offset > draft.end() {
		if !piece.Oldest {
			return false
		}
		draft = &held{Draft: piece.Draft, start: piece.Offset}
		b.put(draft)
	}
	known := min(draft.end(), piece.End()) - piece.Offset
	draft.append(piece.Text[known:])
	draft.over = draft.over || piece.Over
	return true
}

// Append adds text to the end of a draft, unless that has been replaced.
func (b *Board) Append(id, text string) {
	draft := b.find(id)
	if draft != nil {
		draft.append(text)
	}
}

func (b *Board) find(id string) *held {
	for _, draft := range b.drafts {
		if draft.ID == id {
			return draft
		}
	}
	return nil
}

// put replaces the draft in a slot. On a full board the oldest call or job gives way, since only those have no bound.
func (b *Board) put(draft *held) {
	b.drafts = slices.DeleteFunc(b.drafts, func(h *held) bool { return h.Slot == draft.Slot || h.ID == draft.ID })
	if len(b.drafts) == MaxDrafts {
		oldest := max(slices.IndexFunc(b.drafts, func(h *held) bool { return h.Name != "" }), 0)
		b.drafts = slices.Delete(b.drafts, oldest, oldest+1)
	}
	b.drafts = append(b.drafts, draft)
}

func (h *held) append(text string) {
	first := len(h.text)
	h.text = append(h.text, text...)
	// A job's report may have ended within a character. The next one then goes on in the middle of it.
	for i := first; i < len(h.text) && !utf8.RuneStart(h.text[i]); i++ {
		h.text[i] = '?'
	}
	dropped := max(len(h.text)-MaxText, 0)
	for dropped < len(h.text) && !utf8.RuneStart(h.text[dropped]) {
		dropped++
	}
	h.text = h.text[dropped:]
	h.start += int64(dropped)
}

// Drafts returns the drafts, oldest first.
func (b *Board) Drafts() (drafts []Draft) {
	for _, draft := range b.drafts {
		drafts = append(drafts, draft.Draft)
	}
	return drafts
}

// Read returns what the board has of one of its Drafts from an offset on.
func (b *Board) Read(id string, offset int64) Piece {
	draft := b.find(id)
	offset = min(max(offset, draft.start), draft.end())
	return Piece{
		Draft:  draft.Draft,
		Offset: offset,
		Text:   string(draft.text[offset-draft.start:]),
		Oldest: offset == draft.start,
		Over:   draft.over,
	}
}

// Position is how far a reader has come in each draft. A nil Position is before all of them.
type Position map[string]mark

type mark struct {
	offset int64
	over   bool
}

// Since returns what is new after a position, and the position after that.
func (b *Board) Since(was Position) (pieces []Piece, now Position) {
	now = make(Position, len(b.drafts))
	for _, draft := range b.drafts {
		now[draft.ID] = mark{draft.end(), draft.over}
		last, known := was[draft.ID]
		if !known || last != now[draft.ID] {
			pieces = append(pieces, b.Read(draft.ID, last.offset))
		}
	}
	return pieces, now
}
