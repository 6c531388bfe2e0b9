package tools

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/redact"
)

// A model does not see a file as it is: Secrets are redacted, long lines are cut, and in a command's output
// bytes that are not UTF-8 become "?". When it writes such text back, it means the bytes that were hidden
// from it. With the Secret "postgres", the line `image: postgres:17` is shown as `image: [REDACTED]:17`:
//
//	the model writes               the file gets
//	image: [REDACTED]:17           image: postgres:17     the line is unchanged
//	image: [REDACTED]:18           image: postgres:18     the same text comes before the mark
//	user: [REDACTED]               nothing: the call is refused, as the mark could be any Secret

var errUnknownMark = errors.New(redact.Mark + " is shown in place of a Secret's value, and it is not clear " +
	"which value this one stands for. Use Edit on just the text that is to change. To copy a value, have a " +
	"command take it from the file or the variable that holds it, without typing " + redact.Mark)

// RestoresSecrets reports whether a tool itself puts back the value that a mark stands for, or refuses the call.
func RestoresSecrets(tool string) bool { return tool == writeName || tool == editName }

// line is one line of text, taken apart.
type line struct {
	text, ending string
	// shown is text with a mark for each Secret.
	shown string
}

func (f files) split(text string) (lines []line) {
	for whole := range strings.Lines(text) {
		body := whole
		if withoutLF, ended := strings.CutSuffix(whole, "\n"); ended {
			body = strings.TrimSuffix(withoutLF, "\r")
		}
		lines = append(lines, line{text: body, ending: whole[len(body):], shown: f.secrets.String(body)})
	}
	return lines
}

// restorer puts back what was hidden from the model in one file.
type restorer struct {
	files
	// marks finds what Read shows as a mark: a Secret, or the text of a mark.
	marks redact.Values
	// whole is what the whole file hides.
	whole source
	// keepEndings gives each line the ending that it had, and a new line the one that most lines have.
	keepEndings bool
	usualEnding string
	// exact is true if the model has seen the true bytes of what it replaces, so that it means each "?".
	exact bool
}

func (f files) restorer(text string, keepEndings, exact bool) restorer {
	r := restorer{files: f, marks: f.secrets.AndMark(), keepEndings: keepEndings, exact: exact}
	r.whole = r.source(f.split(text))
	r.usualEnding = usualEnding(text, "\n")
	return r
}

// restore returns the bytes that are to replace old, which is a part of the file or all of it, where
// the model has written text.
func (r restorer) restore(old, text string) (string, error) {
	was, now := r.split(old), r.split(text)
	for i := range now {
		now[i].text = withoutCodes(now[i].text)
	}
	start, end := r.commonEnds(was, now)
	changed := was[start : len(was)-end]
	// What a changed line holds is looked for in the lines that it replaces, then in the whole file.
	sources := []source{r.source(changed), r.whole}
	endings := endingsFor(now[start:len(now)-end], changed)
	usual := usualEnding(old, r.usualEnding)

	var out strings.Builder
	for i, written := range now {
		var restored line
		var err error
		switch {
		case i < start:
			restored = was[i]
		case i >= len(now)-end:
			restored = was[len(was)-(len(now)-i)]
		default:
			restored.text, err = r.restoreLine(written.text, sources)
			restored.ending = endings[i-start]
		}
		if err != nil {
			return "", fmt.Errorf("line %d of the new text: %w", i+1, err)
		}
		if !r.keepEndings || written.ending == "" {
			out.WriteString(restored.text + written.ending)
		} else {
			out.WriteString(restored.text + cmp.Or(restored.ending, usual))
		}
	}
	if out.String() != withoutCodes(text) && r.breaksSecret(old, out.String()) {
		return "", errUnknownMark
	}
	return out.String(), nil
}

// commonEnds counts the lines at the start and at the end that the model has left as they were.
func (r restorer) commonEnds(was, now []line) (start, end int) {
	same := func(was, now line) bool {
		return now.text == was.text || now.text == was.shown || was.isCutTo(now.text) ||
			!r.exact && now.text == clip.Text(was.shown)
	}
	most := min(len(was), len(now))
	for start < most && same(was[start], now[start]) {
		start++
	}
	for start+end < most && same(was[len(was)-1-end], now[len(now)-1-end]) {
		end++
	}
	return start, end
}

// leastCut is the length below which no line is cut.
const leastCut = 16

// isCutTo reports whether text is the line's start, with the note that there is more.
func (l line) isCutTo(text string) bool {
	start, isCut := strings.CutSuffix(text, cutNote)
	return isCut && len(start) >= leastCut &&
		(strings.HasPrefix(l.shown, start) || strings.HasPrefix(clip.Text(l.shown), start))
}

// source indexes what some lines hide. A key with several values cannot be restored.
type source struct {
	// lines has the lines that are not shown as they are, by how they are shown.
	lines map[string][]string
	// before and after have the values of marks, by the text on that side of the mark.
	before, after map[string][]string
	hasSecret     bool
	// long are the lines that Read or Grep may have cut.
	long []line
	// garbled are the words with bytes that are not text, as they are shown.
	garbled map[string]bool
}

func (r restorer) source(lines []line) source {
	s := source{lines: map[string][]string{}, before: map[string][]string{}, after: map[string][]string{},
		garbled: map[string]bool{}}
	add := func(index map[string][]string, key, value string) {
		if len(index[key]) < 2 && !slices.Contains(index[key], value) {
			index[key] = append(index[key], value)
		}
	}
	for _, l := range lines {
		if len(l.shown) > leastCut {
			s.long = append(s.long, l)
		}
		garbled := !r.exact && clip.Text(l.shown) != l.shown
		if garbled {
			add(s.lines, clip.Text(l.shown), l.text)
		} else if !strings.Contains(l.shown, redact.Mark) && !strings.HasSuffix(l.text, cutNote) {
			continue
		}
		add(s.lines, l.shown, l.text)
		between, values := r.takeApart(l.text)
		for i, value := range values {
			add(s.before, strings.TrimSpace(between[i]), value)
			add(s.after, strings.TrimSpace(between[i+1]), value)
			s.hasSecret = s.hasSecret || value != redact.Mark
		}
		for word := range strings.FieldsSeq(l.text) {
			if garbled && !utf8.ValidString(word) && len(word) > 1 {
				s.garbled[clip.Text(word)] = true
			}
		}
	}
	return s
}

// takeApart returns what each mark of a shown line stands for, and the text around the marks. A mark
// that is in the file itself stands for itself.
func (r restorer) takeApart(text string) (between, values []string) {
	at := 0
	for _, span := range r.marks.Find(text) {
		between = append(between, text[at:span.Start])
		values = append(values, text[span.Start:span.End])
		at = span.End
	}
	return append(between, text[at:]), values
}

// restoreLine restores a line that is new, has moved or has changed.
func (r restorer) restoreLine(text string, sources []source) (string, error) {
	replaced, whole := sources[0], sources[1]
	for _, s := range sources {
		same := s.lines[text]
		if len(same) == 1 {
			return same[0], nil
		}
	}
	if strings.HasSuffix(text, cutNote) && len(text) >= leastCut+len(cutNote) && len(whole.long) > 0 {
		return restoreCutLine(text, sources)
	}
	for word := range strings.FieldsSeq(text) {
		if replaced.garbled[word] {
			return "", fmt.Errorf(`the "?" in %.40q stands for bytes that are not UTF-8. `+
				"Read the file, and write the codes that it shows for them", word)
		}
	}
	between := strings.Split(text, redact.Mark)
	var restored strings.Builder
	restored.WriteString(between[0])
	for i, after := range between[1:] {
		value, known := valueOf(between[i], after, sources)
		if !known && (whole.hasSecret || r.memory.Redacted) {
			return "", errUnknownMark
		}
		restored.WriteString(value + after)
	}
	return restored.String(), nil
}

// restoreCutLine returns the one line of which text is the start.
func restoreCutLine(text string, sources []source) (string, error) {
	for _, s := range sources {
		var found []string
		for _, l := range s.long {
			if l.isCutTo(text) && !slices.Contains(found, l.text) {
				found = append(found, l.text)
			}
		}
		if len(found) == 1 {
			return found[0], nil
		}
	}
	return "", errors.New("it is only the start of a long line. Use Edit on just the text that is to change")
}

// valueOf returns what a mark stands for, going by the text around it. If that does not tell, it
// returns the mark.
func valueOf(before, after string, sources []source) (value string, known bool) {
	before, after = strings.TrimSpace(before), strings.TrimSpace(after)
	for _, s := range sources {
		candidates := s.before[before]
		// Punctuation alone, such as a closing quote, follows too many values to tell which is meant.
		if len(candidates) == 0 && strings.Trim(after, `"',;)]}`+"`") != "" {
			candidates = s.after[after]
		}
		if len(candidates) == 1 {
			return candidates[0], true
		}
	}
	return redact.Mark, false
}

// breaksSecret reports whether only a part of a Secret of several lines was restored. Bash shows such
// a Secret as one mark, which looks like its first line.
func (r restorer) breaksSecret(old, restored string) bool {
	for _, span := range r.secrets.Find(old) {
		secret := old[span.Start:span.End]
		first, _, _ := strings.Cut(secret, "\n")
		if strings.Contains(restored, first) && !strings.Contains(restored, secret) {
			return true
		}
	}
	return false
}
