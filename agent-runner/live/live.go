// Package live shows a task's drafts to those who watch it. Writing a draft never waits and never fails. While nobody
// watches, nothing is sent, and only the end of each draft is kept for a watcher who comes later.
package live

import (
	"context"
	"crypto/rand"
	"io"
	"sync"
	"time"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/protocol"
)

const (
	// A task waits for leastPause after it has sent text, or as long as it takes to stay under bytesPerSecond.
	leastPause     = 25 * time.Millisecond
	bytesPerSecond = 512 << 10
)

// Sender learns which of a Pod's tasks are watched, and sends their drafts.
type Sender struct {
	client  *protocol.Client
	secrets *redact.Secrets

	mu      sync.Mutex
	watched livetext.Watched
	tasks   map[*Task]bool
}

// NewSender returns a Sender. secrets may be nil.
func NewSender(client *protocol.Client, secrets *redact.Secrets) *Sender {
	return &Sender{client: client, secrets: secrets, tasks: map[*Task]bool{}}
}

// Run keeps one poll open until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	var watched livetext.Watched
	for ctx.Err() == nil {
		var err error
		watched, err = protocol.Post[livetext.Watched](ctx, s.client, livetext.WatchedPath, watched)
		s.setWatched(watched)
		if err != nil {
			pause(ctx, protocol.Heartbeat)
		}
	}
}

func (s *Sender) setWatched(watched livetext.Watched) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watched = watched
	for task := range s.tasks {
		task.setDemand(watched[task.name])
	}
}

// Open returns the drafts of a lease's task, which are sent until stop is called.
func (s *Sender) Open(ctx context.Context, a protocol.Assignment) (task *Task, stop func()) {
	task = &Task{name: a.AgentTask, secrets: s.secrets, changed: make(chan struct{}, 1)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tasks[task] = true
	task.demand = s.watched[task.name]
	ctx, cancel := context.WithCancel(ctx)
	go task.send(ctx, s.client, livetext.PiecesPath(a.Lease))
	return task, func() {
		cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.tasks, task)
	}
}

// Task holds the drafts of one lease. A nil *Task discards them.
type Task struct {
	// name is the AgentTask's.
	name    string
	secrets *redact.Secrets
	changed chan struct{}

	mu    sync.Mutex
	board livetext.Board
	// demand is the task's value in livetext.Watched, and empty while nobody watches.
	demand string
	sent   livetext.Position
}

// Begin starts a draft in place of the one in its slot, and returns where to write its text. What may be the start of
// a secret or of a character is held back. If the text ends there, only the journal shows that part.
func (t *Task) Begin(draft livetext.Draft) io.Writer {
	if t == nil {
		return io.Discard
	}
	draft.ID = rand.Text()
	t.update(func() { t.board.Add(livetext.Piece{Draft: draft, Oldest: true}) })
	return t.secrets.Writer(&draftWriter{task: t, id: draft.ID})
}

func (t *Task) setDemand(demand string) {
	t.update(func() {
		if demand != t.demand {
			t.demand, t.sent = demand, nil
		}
	})
}

// update makes a change under the lock, and wakes the sender if somebody watches.
func (t *Task) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	if t.demand != "" {
		select {
		case t.changed <- struct{}{}:
		default:
		}
	}
}

func (t *Task) send(ctx context.Context, client *protocol.Client, path string) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.changed:
		}
		pieces := t.unsent()
		if len(pieces) == 0 {
			continue
		}
		// A manager that misses a piece asks for the drafts again.
		_, _ = protocol.Post[struct{}](ctx, client, path, pieces)
		size := 0
		for _, piece := range pieces {
			size += len(piece.Text)
		}
		// A draft's empty first piece must not hold up its first token.
		if size > 0 {
			pause(ctx, max(leastPause, time.Duration(size)*time.Second/bytesPerSecond))
		}
	}
}

func (t *Task) unsent() (pieces []livetext.Piece) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.demand != "" {
		pieces, t.sent = t.board.Since(t.sent)
	}
	return pieces
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// draftWriter appends whole characters to a draft.
type draftWriter struct {
	task    *Task
	id      string
	pending []byte
}

func (w *draftWriter) Write(p []byte) (int, error) {
	w.pending = append(w.pending, p...)
	whole := clip.WholeCharacters(w.pending)
	text := clip.Text(string(w.pending[:whole]))
	w.pending = append(w.pending[:0], w.pending[whole:]...)
	w.task.update(func() { w.task.board.Append(w.id, text) })
	return len(p), nil
}
