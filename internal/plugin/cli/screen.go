package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/printers"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
)

// style is the parameter of an ANSI colour code.
type style string

const (
	plain   style = ""
	bold    style = "1"
	faint   style = "2"
	red     style = "31"
	green   style = "32"
	yellow  style = "33"
	magenta style = "35"
	cyan    style = "36"
)

// phaseStyles says how each phase is drawn.
var phaseStyles = map[v1alpha1.Phase]struct {
	mark  string
	style style
}{
	v1alpha1.Pending:      {"○", plain},
	v1alpha1.Blocked:      {"○", faint},
	v1alpha1.Running:      {"●", cyan},
	v1alpha1.WaitingInput: {"?", yellow},
	v1alpha1.Suspended:    {"‖", yellow},
	v1alpha1.Completed:    {"✓", green},
	v1alpha1.Failed:       {"✗", red},
	v1alpha1.Cancelled:    {"■", magenta},
	v1alpha1.Skipped:      {"-", faint},
}

// screen is a stream whose print methods write no control codes but their own. A failed write
// shows in Flush.
type screen struct {
	*bufio.Writer
	// terminal is nil unless the stream is one that takes ANSI codes.
	terminal *os.File
}

func newScreen(w io.Writer) *screen {
	s := &screen{Writer: bufio.NewWriterSize(w, 64<<10)}
	if printers.AllowsColorOutput(w) {
		s.terminal, _ = w.(*os.File)
	}
	return s
}

// control writes one of the plugin's own codes.
func (s *screen) control(code string) { _, _ = s.WriteString("\x1b[" + code) }

func (s *screen) print(st style, text string) {
	if s.terminal != nil && st != plain {
		s.control(string(st) + "m")
		defer s.control("m")
	}
	_, _ = s.WriteString(escapeControls(text))
}

func (s *screen) printf(st style, format string, args ...any) {
	s.print(st, fmt.Sprintf(format, args...))
}

// block prints whole lines, each after the indent, so that no text can pass for a heading.
func (s *screen) block(indent, text string) {
	for line := range strings.Lines(text) {
		s.print(faint, indent)
		s.print(plain, strings.TrimRight(line, "\r\n")+"\n")
	}
}

// height returns the terminal's number of lines.
func (s *screen) height() int {
	_, height, err := term.GetSize(int(s.terminal.Fd()))
	if err != nil || height <= 0 {
		return 24
	}
	return height
}

// printJSON prints one value, on a single line if indent is empty.
func printJSON[T any](s *screen, indent string, value T) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	s.print(plain, text.String())
	return err
}

// escapeControls spells out the characters that would move a terminal's cursor, change its state or turn
// the text around. It spells them as JSON does, so JSON keeps its meaning.
func escapeControls(text string) string {
	var safe strings.Builder
	done := 0
	for i, r := range text {
		switch {
		case r >= ' ' && r < 0x7f, r == '\n', r == '\t', r == '\r' && strings.HasPrefix(text[i:], "\r\n"):
		case unicode.IsControl(r), r >= 0x202a && r <= 0x202e, r >= 0x2066 && r <= 0x2069:
			fmt.Fprintf(&safe, `%s\u%04x`, text[done:i], r)
			done = i + utf8.RuneLen(r)
		}
	}
	if done > 0 {
		text = safe.String() + text[done:]
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

var flatten = strings.NewReplacer("\n", " ", "\t", " ")

// columns measures text as a terminal draws it: two columns for Chinese or an emoji, and none for an accent. It ignores
// the locale, which would make the marks and lines of a table double width in East Asia, unlike most terminals there.
var columns = &runewidth.Condition{StrictEmojiNeutral: true}

// cell is one field of a table.
type cell struct {
	text  string
	style style
}

// table prints rows in columns. The last cell of a row may be of any width. If after is set, it is called after each
// row.
func (s *screen) table(rows [][]cell, after func(row int)) {
	var widths []int
	for _, row := range rows {
		for i := range row {
			row[i].text = escapeControls(flatten.Replace(row[i].text))
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], columns.StringWidth(row[i].text))
		}
	}
	for n, row := range rows {
		gap := 0
		for i, c := range row {
			if c.text != "" {
				s.print(plain, strings.Repeat(" ", gap))
				s.print(c.style, c.text)
				gap = 0
			}
			gap += widths[i] - columns.StringWidth(c.text) + 2
		}
		s.print(plain, "\n")
		if after != nil {
			after(n)
		}
	}
}

func heading(titles ...string) (row []cell) {
	for _, title := range titles {
		row = append(row, cell{title, bold})
	}
	return row
}

// brief is text as one short line.
func brief(text string) string { return plan.OneLine(text, 100) }
