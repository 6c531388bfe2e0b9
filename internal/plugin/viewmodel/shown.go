package viewmodel

import (
	"strings"
	"unicode"

	"belay.dev/belay/internal/protocol"
)

// How much of the start and of the end of a text is remembered.
const shownStart, shownEnd = 1 << 20, 256

// shownText remembers what a watcher has been shown of one text.
type shownText struct {
	// start is the text up to its first gap, and isPartial is true if more has been shown than that.
	start     strings.Builder
	isPartial bool
	end       string
}

func (s *shownText) add(text string) {
	s.isPartial = s.isPartial || s.start.Len() >= shownStart
	if !s.isPartial {
		s.start.WriteString(text)
	}
	s.end = protocol.Tail(s.end+text, shownEnd)
}

// rest returns what a command's final output has after the part that was shown. The two need not agree to the byte,
// since the final output of a long command lacks its middle, and has only the last frame of a progress bar.
func (s *shownText) rest(final string) string {
	rest, agrees := strings.CutPrefix(final, s.start.String())
	if agrees && !s.isPartial {
		return rest
	}
	end := strings.TrimRightFunc(s.end, unicode.IsSpace)
	lastLine := end[strings.LastIndexByte(end, '\n')+1:]
	for _, known := range []string{end, lastLine} {
		_, after, found := strings.CutLast(final, known)
		// A few characters could match anywhere.
		const leastKnown = 8
		if found && (len(known) >= leastKnown || known == end) {
			return after[CommonLength(after, s.end[len(end):]):]
		}
	}
	common := final[:CommonLength(final, s.start.String())]
	rest = final[strings.LastIndexByte(common, '\n')+1:]
	if rest != "" && !strings.HasSuffix(s.end, "\n") {
		return "\n" + rest
	}
	return rest
}

// CommonLength returns the number of bytes at the start of two texts that are equal.
func CommonLength(a, b string) int {
	length := 0
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}
