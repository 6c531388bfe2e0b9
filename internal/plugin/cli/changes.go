package cli

import (
	"encoding/json"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
)

const (
	// Unless all is asked for, an edit shows briefChanges of its changes, and briefValue bytes of each value.
	briefChanges = 10
	briefValue   = 60
	// briefContext is how much of a long text is shown before the first difference.
	briefContext = 20
)

// describeChanges returns a line for each change of an edit.
func describeChanges(changes []viewmodel.Change, full bool) (lines []string) {
	for i, change := range changes {
		if i == briefChanges && !full {
			return append(lines, fmt.Sprintf("and %d more", len(changes)-i))
		}
		from, to := textOf(change.From), textOf(change.To)
		if !full {
			from, to = aroundDifference(from, to), aroundDifference(to, from)
		}
		switch {
		case change.From == nil:
			lines = append(lines, change.Field+" added: "+quoteLike(change.To, to))
		case change.To == nil:
			lines = append(lines, change.Field+" removed: "+quoteLike(change.From, from))
		default:
			lines = append(lines, change.Field+": "+quoteLike(change.From, from)+" → "+quoteLike(change.To, to))
		}
	}
	return lines
}

func textOf(value json.RawMessage) string { return gjson.ParseBytes(value).String() }

// quoteLike puts text in quotes if it comes from a string.
func quoteLike(value json.RawMessage, text string) string {
	if gjson.ParseBytes(value).Type == gjson.String {
		return strconv.Quote(text)
	}
	return text
}

// aroundDifference shortens a long text to the part where it starts to differ from another.
func aroundDifference(text, other string) string {
	if max(len(text), len(other)) <= briefValue {
		return text
	}
	start := max(viewmodel.CommonLength(text, other)-briefContext, 0)
	for start > 0 && !utf8.RuneStart(text[start]) {
		start--
	}
	part := protocol.Cut(text[start:], briefValue)
	if start+len(part) < len(text) {
		part += "…"
	}
	if start > 0 {
		part = "…" + part
	}
	return part
}
