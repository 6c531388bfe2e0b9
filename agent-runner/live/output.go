package live

import (
	"bytes"
	"context"
	"io"

	"belay.dev/belay/internal/livetext"
)

type outputKey struct{}

// WithOutput returns the context for a tool call, whose Output then becomes the given draft.
func (t *Task) WithOutput(ctx context.Context, draft livetext.Draft) context.Context {
	return context.WithValue(ctx, outputKey{}, func() io.Writer { return &plainText{to: t.Begin(draft)} })
}

// Output returns where a tool writes its command's output as it comes. Outside a task it discards that.
func Output(ctx context.Context) io.Writer {
	begin, ok := ctx.Value(outputKey{}).(func() io.Writer)
	if !ok {
		return io.Discard
	}
	return begin()
}

// plainText passes on a program's output without its escape sequences. Unlike clip.Terminal it cannot wait for a line
// to be drawn over, so it passes on the first frame of a progress bar at once, and the last one on a line of its own.
type plainText struct {
	to    io.Writer
	state escapeState
	// returned is true after a carriage return, until more text or the line's end follows.
	returned bool
	// redrawing is true once text has followed a carriage return. frame then holds that text.
	redrawing bool
	frame     []byte
	// begun is true if some of the present line has been passed on.
	begun bool
	out   []byte
}

type escapeState int

const (
	inText escapeState = iota
	// afterEscape is after ESC, inControl within a sequence such as a colour, and inCommand within a title or a link.
	afterEscape
	inControl
	inCommand
)

const (
	escape = 0x1b
	// maxFrame is how much of a line that is drawn over is kept.
	maxFrame = 4 << 10
)

func (w *plainText) Write(p []byte) (int, error) {
	isPlain := bytes.IndexByte(p, escape) < 0 && bytes.IndexByte(p, '\r') < 0 && bytes.IndexByte(p, '\b') < 0
	if isPlain && len(p) > 0 && w.state == inText && !w.returned && !w.redrawing {
		w.begun = p[len(p)-1] != '\n'
		return w.to.Write(p)
	}
	w.out = w.out[:0]
	for _, b := range p {
		w.take(b)
	}
	_, err := w.to.Write(w.out)
	return len(p), err
}

func (w *plainText) take(b byte) {
	switch {
	case b == '\n':
		// A sequence that lacks its end must not swallow all later output.
		w.state = inText
		w.endLine()
	case b == escape:
		w.state = afterEscape
	case w.state != inText:
		w.state = w.state.after(b)
	case b == '\r':
		w.returned = true
	case b == '\b':
	case w.returned:
		w.returned, w.redrawing = false, true
		w.frame = append(w.frame[:0], b)
	case !w.redrawing:
		w.out = append(w.out, b)
		w.begun = true
	case len(w.frame) <= maxFrame:
		w.frame = append(w.frame, b)
	}
}

func (w *plainText) endLine() {
	// A frame that is too long is left out whole, since a cut could go through a secret.
	if w.redrawing && len(w.frame) <= maxFrame {
		if w.begun {
			w.out = append(w.out, '\n')
		}
		w.out = append(w.out, w.frame...)
	}
	w.out = append(w.out, '\n')
	w.returned, w.redrawing, w.begun = false, false, false
}

// after returns the state after one more byte of a sequence, as ECMA-48 defines them.
func (s escapeState) after(b byte) escapeState {
	switch {
	case s == afterEscape && b == '[':
		return inControl
	case s == afterEscape && (b == ']' || b == '_' || b == 'P'):
		return inCommand
	case s == afterEscape && b >= '0', s == inControl && b >= '@', s == inCommand && b == '\a':
		return inText
	}
	return s
}
