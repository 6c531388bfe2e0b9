// Package clip keeps a bounded part of output of any length.
package clip

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"unicode/utf8"
)

// Buffer keeps the first Head and the last Tail bytes that are written to it.
// It is safe for concurrent use.
type Buffer struct {
	Head, Tail int

	mu         sync.Mutex
	head, tail []byte
	total      int64
}

// Write implements io.Writer.
func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.total += int64(len(p))
	n := min(len(p), b.Head-len(b.head))
	b.head = append(b.head, p[:n]...)
	b.tail = append(b.tail, last(p[n:], b.Tail)...)
	if len(b.tail) > 2*b.Tail {
		b.tail = append(b.tail[:0], last(b.tail, b.Tail)...)
	}
	return len(p), nil
}

// Parts returns what is kept, as it was written, and the number of bytes between the two parts.
func (b *Buffer) Parts() (head string, dropped int64, tail string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	head, tail = string(b.head), string(last(b.tail, b.Tail))
	return head, b.total - int64(len(head)+len(tail)), tail
}

// String returns what is kept as Text, with a note where anything was left out.
func (b *Buffer) String() string {
	head, dropped, tail := b.Parts()
	if dropped == 0 {
		return Text(head + tail)
	}
	return Text(fmt.Sprintf("%s\n[%d bytes left out]\n%s", head, dropped, tail))
}

// End returns the last Tail bytes as Text, without white space around them.
func (b *Buffer) End() string {
	_, _, tail := b.Parts()
	return strings.TrimSpace(Text(tail))
}

// Text returns valid UTF-8 without NUL, which providers and databases accept. It is never longer
// than raw.
func Text(raw string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(raw, "?"), "\x00", "?")
}

// WholeCharacters returns the length of text without a last character that is only partly written.
func WholeCharacters(text []byte) int {
	for i := max(0, len(text)-utf8.UTFMax); i < len(text); i++ {
		if !utf8.FullRune(text[i:]) {
			return i
		}
	}
	return len(text)
}

func last(p []byte, n int) []byte { return p[max(0, len(p)-n):] }

// Capped passes on the first Limit bytes that are written to it, and then one note. It reports no
// errors, since a log that fails must not stop the program that writes to it.
type Capped struct {
	To    io.Writer
	Limit int

	written int
}

// Write implements io.Writer.
func (c *Capped) Write(p []byte) (int, error) {
	room := c.Limit - c.written
	if room >= 0 {
		_, _ = c.To.Write(p[:min(len(p), room)])
		c.written += len(p)
		if c.written > c.Limit {
			_, _ = fmt.Fprintf(c.To, "\n[what follows the first %d bytes is left out]\n", c.Limit)
		}
	}
	return len(p), nil
}

// PodLog is how much of one program's output goes to the Pod's log. The kubelet rotates at 10 MiB.
const PodLog = 8 << 20
