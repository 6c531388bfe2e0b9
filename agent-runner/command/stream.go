package command

import (
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"belay.dev/belay/agent-runner/clip"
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
}

func newStream() *stream {
	return &stream{tail: &clip.Buffer{Tail: streamTail}, started: time.Now()}
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := min(len(p), streamHead-s.written)
	s.head = append(s.head, p[:n]...)
	s.written += n
	_, err := s.tail.Write(p[n:])
	return len(p), err
}

// take returns what is due for the journal while the program runs.
func (s *stream) take(now time.Time) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.written < streamHead {
		end := wholeCharacters(s.head)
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

// wholeCharacters returns the length of text without a last character that is only partly written.
func wholeCharacters(text []byte) int {
	for i := max(0, len(text)-utf8.UTFMax); i < len(text); i++ {
		if !utf8.FullRune(text[i:]) {
			return i
		}
	}
	return len(text)
}
