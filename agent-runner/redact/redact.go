// Package redact keeps the values of Secrets out of text that leaves the Pod.
package redact

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strings"
)

// Mark stands in for a secret.
const Mark = "[REDACTED]"

// Values are secrets. The zero value redacts nothing.
type Values [][]byte

// String redacts a whole text. Text must be redacted before it is cut, or half a secret gets out.
func (v Values) String(text string) string {
	if len(v) == 0 {
		return text
	}
	var out strings.Builder
	w := Writer{to: &out, values: func() Values { return v }, held: []byte(text)}
	_ = w.Flush()
	return out.String()
}

// Writer redacts a stream. It holds back only what may be the start of a secret.
type Writer struct {
	to     io.Writer
	values func() Values
	held   []byte
	// marked is how much of held a Mark has been written for.
	marked int
}

// Write implements io.Writer.
func (w *Writer) Write(p []byte) (int, error) {
	w.held = append(w.held, p...)
	values := w.values()
	return len(p), w.release(values, values.undecided(w.held))
}

// Flush writes what is held back. Call it at the end of the stream.
func (w *Writer) Flush() error { return w.release(w.values(), len(w.held)) }

// release writes the first n bytes that are held. Secrets that overlap get one Mark.
func (w *Writer) release(values Values, n int) error {
	var out []byte
	at := w.marked
	for _, s := range values.find(w.held) {
		if s.start >= n {
			break
		}
		if s.start >= at {
			out = append(append(out, w.held[at:s.start]...), Mark...)
		}
		at = max(at, s.end)
	}
	if rest := w.held[min(at, n):n]; out == nil {
		out = rest
	} else {
		out = append(out, rest...)
	}
	var err error
	if len(out) > 0 {
		_, err = w.to.Write(out)
	}
	w.held, w.marked = append(w.held[:0], w.held[n:]...), max(0, at-n)
	return err
}

type span struct{ start, end int }

func (v Values) find(text []byte) []span {
	var spans []span
	for _, value := range v {
		for from := 0; ; from++ {
			i := bytes.Index(text[from:], value)
			if i < 0 {
				break
			}
			from += i
			spans = append(spans, span{from, from + len(value)})
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return spans
}

// undecided returns where the end of text begins that more text could make a secret of.
func (v Values) undecided(text []byte) int {
	first := len(text)
	for _, value := range v {
		for i := max(0, len(text)-len(value)+1); i < first; i++ {
			if text[i] == value[0] && bytes.HasPrefix(value, text[i:]) {
				first = i
			}
		}
	}
	return first
}
