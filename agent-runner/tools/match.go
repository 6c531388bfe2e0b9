package tools

import (
	"sort"
	"strings"
	"unicode/utf8"

	"belay.dev/belay/agent-runner/redact"
)

// find returns the places in a file that the model may mean by wanted. It goes by what Read shows: a mark
// matches any Secret, and a line ending any other. No match has only a part of a Secret or of a character.
// If the model means just one place, a second that overlaps the first is returned too.
func (f files) find(text, wanted string, anyEnding, justOne bool) []redact.Span {
	view := f.newSearched(text, strings.Contains(wanted, redact.Mark), anyEnding)
	var matches []redact.Span
	for from := 0; ; from++ {
		i := strings.Index(view.text[from:], wanted)
		if i < 0 {
			return matches
		}
		from += i
		start, startOK := view.offsetInFile(from)
		end, endOK := view.offsetInFile(from + len(wanted))
		if startOK && endOK && !insideCharacter(text, start) && !insideCharacter(text, end) {
			matches = append(matches, redact.Span{Start: start, End: end})
			if !justOne || len(matches) > 1 {
				from += len(wanted) - 1
			}
		}
	}
}

func insideCharacter(text string, offset int) bool {
	for start := max(0, offset-utf8.UTFMax+1); start < offset; start++ {
		_, size := utf8.DecodeRuneInString(text[start:])
		if start+size > offset {
			return true
		}
	}
	return false
}

// searched is a file's text as an Edit searches it.
type searched struct {
	text string
	// inText and inFile are where each Secret and each replaced line ending is in text, and in the file.
	inText, inFile []redact.Span
}

// newSearched returns a file's text, with a mark for each Secret if redacted, and LF for CRLF if anyEnding.
func (f files) newSearched(text string, redacted, anyEnding bool) searched {
	var view searched
	var shown strings.Builder
	copied := 0
	replace := func(start, end int, with string) {
		shown.WriteString(text[copied:start])
		view.inText = append(view.inText, redact.Span{Start: shown.Len(), End: shown.Len() + len(with)})
		view.inFile = append(view.inFile, redact.Span{Start: start, End: end})
		shown.WriteString(with)
		copied = end
	}
	offset := 0
	// Read redacts line by line.
	for l := range strings.Lines(text) {
		for _, secret := range f.secrets.Find(l) {
			with := l[secret.Start:secret.End]
			if redacted {
				with = redact.Mark
			}
			replace(offset+secret.Start, offset+secret.End, with)
		}
		offset += len(l)
		if anyEnding && strings.HasSuffix(l, "\r\n") {
			replace(offset-len("\r\n"), offset, "\n")
		}
	}
	view.text = shown.String() + text[copied:]
	return view
}

// offsetInFile translates an offset in the searched text. It fails for one inside a Secret.
func (s searched) offsetInFile(offset int) (int, bool) {
	before := sort.Search(len(s.inText), func(i int) bool { return s.inText[i].Start >= offset }) - 1
	if before < 0 {
		return offset, true
	}
	past := offset - s.inText[before].End
	return s.inFile[before].End + past, past >= 0
}
