package redact

import (
	"bytes"
	"errors"
	"io"
)

// NewWriter returns a Writer that passes text on without the given values.
func NewWriter(to io.Writer, values Values) *Writer {
	return &Writer{to: to, values: func() Values { return values }}
}

// NewReader returns a reader of text without the given values.
func NewReader(from io.Reader, values Values) io.Reader {
	r := &reader{from: from}
	r.writer = NewWriter(&r.ready, values)
	return r
}

type reader struct {
	from   io.Reader
	writer *Writer
	ready  bytes.Buffer
	err    error
}

func (r *reader) Read(p []byte) (int, error) {
	for r.ready.Len() == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.from.Read(p)
		_, _ = r.writer.Write(p[:n]) // A bytes.Buffer takes all.
		if errors.Is(r.err, io.EOF) {
			_ = r.writer.Flush()
		}
	}
	if r.ready.Len() == 0 {
		return 0, r.err
	}
	return r.ready.Read(p)
}
