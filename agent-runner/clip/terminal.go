package clip

import (
	"bytes"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	terminal "github.com/buildkite/terminal-to-html/v3"
)

const (
	// The screen is wide, so that a carriage return goes to the start of any progress bar.
	screenColumns, screenLines = 1000, 100
	// recentLines is how far up the first escape sequence can move.
	recentLines = 50
	// maxPending is how much of one line is held back before it is dealt with.
	maxPending = 64 << 10
)

// Terminal passes on a program's output as a terminal would show it: without colours, and with only the last
// frame of a progress bar. Output that never moves the cursor and has no escape sequence is left as it is.
type Terminal struct {
	To io.Writer

	// recent are the last plain lines, which a later sequence may yet draw over. pending is a line without its end.
	recent, pending []byte
	screen          *terminal.Screen
	// ended is true if the last byte that the screen got ends a line.
	ended bool
}

// Write implements io.Writer.
func (t *Terminal) Write(p []byte) (int, error) {
	t.pending = append(t.pending, p...)
	whole := bytes.LastIndexByte(t.pending, '\n') + 1
	if len(t.pending)-whole > maxPending {
		// The last character may be incomplete, or be the CR of a CRLF.
		whole = len(t.pending) - 1
		for range utf8.UTFMax - 1 {
			if !utf8.RuneStart(t.pending[whole]) {
				whole--
			}
		}
	}
	t.show(t.pending[:whole])
	t.pending = append(t.pending[:0], t.pending[whole:]...)
	return len(p), nil
}

// Flush writes what is still on the screen. Call it at the end of the output.
func (t *Terminal) Flush() {
	t.show(t.pending)
	t.pending = nil
	if t.screen == nil {
		_, _ = t.To.Write(t.recent)
		t.recent = nil
		return
	}
	text := t.screen.AsPlainText()
	if t.ended {
		text += "\n"
	}
	_, _ = io.WriteString(t.To, text)
	t.screen = nil
}

// Shown returns a whole text as a Terminal passes it on.
func Shown(text string) string {
	var out strings.Builder
	t := Terminal{To: &out}
	_, _ = t.Write([]byte(text))
	t.Flush()
	return out.String()
}

// commands finds the sequences that set a title, a link or the like. One that lacks its end would
// swallow all later output, so then only its start is matched.
var commands = regexp.MustCompile(`\x1b+[\]_]([^\a\x1b\n]*(\a|\x1b\\))?`)

// needless finds the sequences that clear the screen, and would take an earlier error with it. It also finds
// those with parameters that the screen does not know, and would show as text.
var needless = regexp.MustCompile(`\x1b+(c|\[[23]J|\[[\d;]*([:<=>][\d:;]*[@-~]| q))`)

func (t *Terminal) show(text []byte) {
	if t.screen == nil {
		plain := plainLines(text)
		t.addPlain(text[:plain])
		if plain == len(text) {
			return
		}
		text, t.recent = append(t.recent, text[plain:]...), nil
		// The sizes are valid, so there is no error.
		t.screen, _ = terminal.NewScreen(terminal.WithMaxSize(screenColumns, screenLines),
			terminal.WithSize(screenColumns, screenLines))
		t.screen.Timestamps = false
		t.screen.ScrollOutPlainFunc = func(line string) { _, _ = io.WriteString(t.To, line) }
	}
	if len(text) > 0 {
		t.ended = text[len(text)-1] == '\n'
	}
	_, _ = t.screen.Write(commands.ReplaceAll(needless.ReplaceAll(text, nil), nil))
}

// addPlain passes on all plain text but the last few lines.
func (t *Terminal) addPlain(text []byte) {
	t.recent = append(t.recent, text...)
	keep := len(t.recent)
	for range recentLines {
		start := bytes.LastIndexByte(t.recent[:max(keep-1, 0)], '\n') + 1
		if len(t.recent)-start > maxPending {
			break
		}
		keep = start
	}
	_, _ = t.To.Write(t.recent[:keep])
	t.recent = append(t.recent[:0], t.recent[keep:]...)
}

// plainLines returns the length of the lines at the start of text that need no screen.
func plainLines(text []byte) int {
	for at, b := range text {
		if b == '\x1b' || b == '\b' || b == '\r' && !bytes.HasPrefix(text[at:], []byte("\r\n")) {
			return bytes.LastIndexByte(text[:at], '\n') + 1
		}
	}
	return len(text)
}
