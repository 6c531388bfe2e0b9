package command

import (
	"io"
	"slices"
	"sync"
	"time"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/live"
	"belay.dev/belay/internal/livetext"
)

// The journal gets the first streamHead bytes of a stream as they come. After that it gets only the
// last streamTail bytes, from time to time and at the end.
const streamHead, streamTail = 1 << 20, 32 << 10

// stream holds what a program has written to one of its streams until the journal takes it.
// Writing never waits for the journal.
type stream struct {
	mu sync.Mutex
	// head is what the journal has yet to take of the first streamHead bytes, and written counts those.
	head    []byte
	written int
	tail    *clip.Buffer
	// started is when the program started, and nextTail when its tail is next taken.
	started, nextTail time.Time
	// draft shows watchers what the journal has yet to take.
	live  *live.Task
	kind  livetext.Kind
	draft io.Writer
}

func newStream(task *live.Task, kind livetext.Kind) *stream {
	return &stream{tail: &clip.Buffer{Tail: streamTail}, started: time.Now(), live: task, kind: kind, draft: io.Discard}
}

// showAfter starts a new draft, which follows the entry with the given Seq.
func (s *stream) showAfter(seq int64) {
	s.draft = s.live.Begin(livetext.Draft{Kind: s.kind, After: seq, Turn: lastTurn})
	_, _ = s.draft.Write(s.head)
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := min(len(p), streamHead-s.written)
	s.head = append(s.head, p[:n]...)
	s.written += n
	_, _ = s.draft.Write(p)
	_, err := s.tail.Write(p[n:])
	return len(p), err
}

// take returns what is due for the journal while the program runs. If that is anything, it must become the entry
// with the given Seq.
func (s *stream) take(now time.Time, seq int64) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	text := s.due(now)
	if text != "" {
		s.showAfter(seq)
	}
	return text
}

func (s *stream) due(now time.Time) string {
	if s.written < streamHead {
		end := clip.WholeCharacters(s.head)
		text := clip.Text(string(s.head[:end]))
		s.head = slices.Clone(s.head[end:])
		return text
	}
	if now.Before(s.nextTail) {
		return ""
	}
	// The pauses grow with the program's age, so a day of endless output adds only about 4 MiB.
	s.nextTail = now.Add(now.Sub(s.started) / 10)
	return s.drain()
}

// takeRest returns all that is left once the program has ended.
func (s *stream) takeRest() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.drain()
}

func (s *stream) drain() string {
	text := clip.Text(string(s.head)) + s.tail.String()
	s.head = nil
	s.tail = &clip.Buffer{Tail: streamTail}
	return text
}
