package tools

import (
	"sort"
	"strings"

	"belay.dev/belay/agent-runner/redact"
)

// find returns the places in a file that the model means by wanted. A mark in wanted matches any
// Secret, and no match has only a part of one.
func (f files) find(text, wanted string) []redact.Span {
	var hidden []redact.Span
	offset := 0
	// Read redacts line by line.
	for l := range strings.Lines(text) {
		for _, span := range f.secrets.Find(l) {
			hidden = append(hidden, redact.Span{Start: offset + span.Start, End: offset + span.End})
		}
		offset += len(l)
	}
	view := newSearched(text, hidden, strings.Contains(wanted, redact.Mark))

	var matches []redact.Span
	for from := 0; ; {
		i := strings.Index(view.text[from:], wanted)
		if i < 0 {
			return matches
		}
		start, startOK := view.offsetInFile(from + i)
		end, endOK := view.offsetInFile(from + i + len(wanted))
		if startOK && endOK {
			matches = append(matches, redact.Span{Start: start, End: end})
			from += i + len(wanted)
		} else {
			from += i + 1
		}
	}
}

// searched is a file's text as an Edit searches it.
type searched struct {
	text string
	// inText and inFile are where each Secret is in text, and in the file.
	inText, inFile []redact.Span
}

// newSearched returns a file's text either as it is, or with a mark for each Secret.
func newSearched(text string, secrets []redact.Span, redacted bool) searched {
	view := searched{text: text, inText: secrets, inFile: secrets}
	if !redacted {
		return view
	}
	var shown strings.Builder
	view.inText = nil
	at := 0
	for _, secret := range secrets {
		shown.WriteString(text[at:secret.Start])
		view.inText = append(view.inText, redact.Span{Start: shown.Len(), End: shown.Len() + len(redact.Mark)})
		shown.WriteString(redact.Mark)
		at = secret.End
	}
	view.text = shown.String() + text[at:]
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
