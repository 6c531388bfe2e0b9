package live

import (
	"context"
	"encoding/json"
	"time"

	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/manager/journal"
)

const (
	// maxOutgoing is how many messages may wait for the database. Further ones are dropped.
	maxOutgoing = 1024
	// One statement sends up to maxBatch messages, and is followed by batchPause. That bounds the database's load.
	maxBatch   = 32
	batchPause = 10 * time.Millisecond
	// batchPatience is how long a statement may take.
	batchPatience = 5 * time.Second
)

// message is what one manager tells the others: a piece, or else its demand, which is empty once that has ended.
type message struct {
	From string `json:"from"`
	Topic
	Demand string          `json:"demand,omitempty"`
	Piece  *livetext.Piece `json:"piece,omitempty"`
}

func encode(m message) []byte {
	data, _ := json.Marshal(m) // It has only texts and numbers.
	return data
}

// broadcastPiece sends a piece in as many messages as it takes.
func (h *Hub) broadcastPiece(topic Topic, piece livetext.Piece) {
	const leastText = 16
	if len(piece.Text) <= journal.MaxBroadcast {
		data := encode(message{From: h.id, Topic: topic, Piece: &piece})
		if len(data) <= journal.MaxBroadcast || len(piece.Text) < leastText {
			h.broadcast(data)
			return
		}
	}
	first, second := piece.Halves()
	h.broadcastPiece(topic, first)
	h.broadcastPiece(topic, second)
}

// broadcast drops a message rather than wait. A demand is repeated anyway, and a feed notices a missing piece.
func (h *Hub) broadcast(data []byte) {
	if !h.journal.Shared() || len(data) > journal.MaxBroadcast {
		return
	}
	select {
	case h.outgoing <- data:
	default:
	}
}

func (h *Hub) sendOutgoing(ctx context.Context) {
	for {
		var batch [][]byte
		select {
		case <-ctx.Done():
			return
		case first := <-h.outgoing:
			batch = append(batch, first)
		}
		for len(batch) < maxBatch && len(h.outgoing) > 0 {
			batch = append(batch, <-h.outgoing)
		}
		sending, cancel := context.WithTimeout(ctx, batchPatience)
		if err := h.journal.Broadcast(sending, batch); err != nil {
			log.V(1).Info("Live output did not reach the other managers", "cause", err)
		}
		cancel()
		pause(ctx, batchPause)
	}
}

func (h *Hub) hear(data []byte) {
	var m message
	if json.Unmarshal(data, &m) != nil || m.From == h.id {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case m.Piece == nil:
		h.note(m)
	case h.feeds[m.Topic] != nil:
		h.feeds[m.Topic].add(*m.Piece)
	}
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}
