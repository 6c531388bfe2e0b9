package provider

import (
	"bytes"
	"io"

	"github.com/tidwall/gjson"
)

// maxLiveLine bounds a line of a stream that is read for its text. Longer ones repeat the whole reply.
const maxLiveLine = 1 << 20

// TextWriter takes a streamed reply on any of the three APIs as it arrives, and passes on its text. It only serves to
// show the reply early. What counts is what Call returns.
type TextWriter struct {
	begin func() io.Writer
	to    io.Writer
	// line is the line that has not ended yet, and answered is true once the final answer has begun.
	line     []byte
	answered bool
}

// NewTextWriter returns a TextWriter that writes to what begin returns. It calls begin again if the text so far turns
// out to be no part of the reply.
func NewTextWriter(begin func() io.Writer) *TextWriter {
	return &TextWriter{begin: begin, to: begin()}
}

// Write implements io.Writer. It never fails.
func (w *TextWriter) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		if len(w.line) <= maxLiveLine {
			w.line = append(w.line, part...)
		}
		if part[len(part)-1] != '\n' {
			continue
		}
		data, isData := bytes.CutPrefix(w.line, []byte("data:"))
		if isData && len(w.line) <= maxLiveLine {
			w.event(gjson.ParseBytes(data))
		}
		w.line = w.line[:0]
	}
	return len(p), nil
}

func (w *TextWriter) event(event gjson.Result) {
	var text string
	switch event.Get("type").Str {
	case "content_block_start":
		text = event.Get("content_block.text").Str
	case "content_block_delta":
		text = event.Get("delta.text").Str
	case "response.output_text.delta":
		text = event.Get("delta").Str
	case "response.output_item.added":
		if !w.answered && event.Get("item.phase").Str == "final_answer" {
			w.to, w.answered = w.begin(), true
		}
	case "":
		text = event.Get("choices.0.delta.content").Str
	}
	if text != "" {
		_, _ = io.WriteString(w.to, text)
	}
}
