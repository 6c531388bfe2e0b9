package tools

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"belay.dev/belay/agent-runner/redact"
)

// This file words an Edit that has found no one place, so that the model can mend it without reading the file anew.

func (f files) notFound(text, wanted string) error {
	if !utf8.ValidString(text) {
		return errors.New("old_string is not in it; the file has bytes that are not UTF-8, " +
			"so Read it and copy the text exactly, with the codes that stand for those")
	}
	// The hint must not confirm a guess at a Secret.
	line := lineButForIndentation(text, wanted)
	if line > 0 && len(f.secrets.Find(text)) == 0 {
		return fmt.Errorf("old_string is not in it; from line %d on it has that text with other spaces or tabs, "+
			"so copy those exactly", line)
	}
	return errors.New("old_string is not in it; Read the file and copy the text exactly")
}

// lineButForIndentation returns the line at which text has wanted, apart from the space around each line, or zero.
func lineButForIndentation(text, wanted string) int {
	bare := func(text string) string {
		var out strings.Builder
		for line := range strings.Lines(text) {
			out.WriteString(strings.TrimSpace(line) + "\n")
		}
		return out.String()
	}
	wanted = strings.TrimSpace(bare(wanted))
	before, _, found := strings.Cut(bare(text), wanted)
	if !found || wanted == "" {
		return 0
	}
	return strings.Count(before, "\n") + 1
}

func ambiguous(text string, matches []redact.Span) error {
	const mostLines = 10
	var lines []string
	for _, match := range matches[:min(len(matches), mostLines)] {
		lines = append(lines, strconv.Itoa(strings.Count(text[:match.Start], "\n")+1))
	}
	if len(matches) > mostLines {
		lines = append(lines, "and more")
	}
	return fmt.Errorf("old_string occurs %d times, in lines %s; add the text around the one you mean, or set replace_all",
		len(matches), strings.Join(lines, ", "))
}
