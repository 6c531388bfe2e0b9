// Package redact keeps the values of Secrets out of text that leaves the Pod.
package redact

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strings"
	"sync/atomic"
)

// Mark stands in for a secret.
const Mark = "[REDACTED]"

// Values are secrets. The zero value redacts nothing.
type Values struct {
	list [][]byte
	// used is set when one of them is found. It may be nil.
	used *atomic.Bool
}

// AndMark returns values whose Find also finds each Mark that a text has of its own.
func (v Values) AndMark() Values { return Values{list: append(slices.Clip(v.list), []byte(Mark))} }

// String redacts a whole text. Text must be redacted before it is cut, or half a secret gets out.
func (v Values) String(text string) string {
	secrets := v.Find(text)
	if len(secrets) == 0 {
		return text
	}
	var out strings.Builder
	at := 0
	for _, secret := range secrets {
		out.WriteString(text[at:secret.Start])
		out.WriteString(Mark)
		at = secret.End
	}
	return out.String() + text[at:]
}

// Span is the bytes of a text from Start up to End.
type Span struct{ Start, End int }

// Find returns, in order, the parts of a text that String replaces. Secrets that overlap are one part.
func (v Values) Find(text string) (merged []Span) {
	for _, s := range v.occurrences([]byte(text)) {
		last := len(merged) - 1
		if last >= 0 && s.Start < merged[last].End {
			merged[last].End = max(merged[last].End, s.End)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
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
	for _, s := range values.occurrences(w.held) {
		if s.Start >= n {
			break
		}
		if s.Start >= at {
			out = append(append(out, w.held[at:s.Start]...), Mark...)
		}
		at = max(at, s.End)
	}
	rest := w.held[min(at, n):n]
	if out == nil {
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

func (v Values) occurrences(text []byte) []Span {
	var spans []Span
	for _, value := range v.list {
		for from := 0; ; from++ {
			i := bytes.Index(text[from:], value)
			if i < 0 {
				break
			}
			from += i
			spans = append(spans, Span{from, from + len(value)})
		}
	}
	if len(spans) > 0 && v.used != nil {
		v.used.Store(true)
	}
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	return spans
}

// undecided returns where the end of text begins that more text could make a secret of.
func (v Values) undecided(text []byte) int {
	first := len(text)
	for _, value := range v.list {
		for i := max(0, len(text)-len(value)+1); i < first; i++ {
			if text[i] == value[0] && bytes.HasPrefix(value, text[i:]) {
				first = i
			}
		}
	}
	return first
}
