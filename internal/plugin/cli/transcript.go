package cli

import (
	"cmp"
	"strings"

	"belay.dev/belay/internal/plugin/viewmodel"
)

// transcriptPrinter prints lines that may go on with a text that is printed in part. A terminal cannot take text back,
// so of a line that settles a draft it prints only what is new.
type transcriptPrinter struct {
	*screen
	last viewmodel.Line
	// open is the key of the draft that was printed last, if nothing has come since.
	open string
	// begun has the keys of the drafts that are printed in part.
	begun map[string]bool
	// midLine is true if the last line has not ended. heldReturn is true if a carriage return is held back, which is
	// harmless only before a line feed.
	midLine, heldReturn bool
}

func newTranscriptPrinter(s *screen) *transcriptPrinter {
	return &transcriptPrinter{screen: s, begun: map[string]bool{}}
}

func (p *transcriptPrinter) add(line viewmodel.Line) {
	key := cmp.Or(line.Draft, line.Settles)
	isStream := line.Kind == viewmodel.LineStdout || line.Kind == viewmodel.LineStderr
	if isStream && p.open == string(line.Kind) {
		key = p.open
	}
	switch {
	case line.Kind == viewmodel.LineDropped && line.Text == "":
	case line.Kind == viewmodel.LineDropped || key == "":
		p.whole(line)
	default:
		p.part(key, line, p.begun[key] && !isStream)
	}
	p.begun[key] = true
	if line.Settles != "" && !isStream {
		delete(p.begun, key)
		if p.open == key {
			p.finish()
		}
	}
}

func (p *transcriptPrinter) whole(line viewmodel.Line) {
	p.finish()
	printLine(p.screen, p.last, line)
	// What the controller adds has no turn, and does not end one.
	if line.Turn == 0 && line.Kind != viewmodel.LineAttempt {
		line.Turn = p.last.Turn
	}
	p.last = line
}

// part prints what is new in a line, under a heading unless it follows the same draft's text.
func (p *transcriptPrinter) part(key string, line viewmodel.Line, isContinued bool) {
	text := line.New()
	if line.IsError || key != p.open && text != "" {
		heading := line
		heading.Text = ""
		if isContinued && !line.IsError {
			heading.Title = strings.TrimSpace(line.Title + " (continued)")
		}
		if isContinued {
			text = strings.TrimPrefix(text, "\n")
		}
		p.whole(heading)
		p.open = key
	}
	if text == "" {
		return
	}
	if p.heldReturn {
		text = "\r" + text
	}
	text, p.heldReturn = strings.CutSuffix(text, "\r")
	for part := range strings.Lines(text) {
		if !p.midLine {
			p.print(faint, "  ")
		}
		p.midLine = !strings.HasSuffix(part, "\n")
		if !p.midLine {
			part = strings.TrimRight(part, "\r\n") + "\n"
		}
		p.print(plain, part)
	}
}

// finish ends the text that is being printed.
func (p *transcriptPrinter) finish() {
	if p.midLine {
		p.print(plain, "\n")
	}
	p.open, p.midLine, p.heldReturn = "", false, false
}
