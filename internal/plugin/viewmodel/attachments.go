package viewmodel

import (
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/internal/protocol"
)

// attach adds a result's attachments to its line, each with a placeholder in the text.
func (l *Line) attach(attachments []protocol.Attachment) {
	for _, a := range attachments {
		// What an MCP server has returned is listed twice if it was shown unchanged.
		isSame := func(other protocol.Attachment) bool { return other.ID == a.ID }
		if !protocol.Stored(a.ID) || slices.ContainsFunc(l.Attachments, isSame) {
			continue
		}
		l.Attachments = append(l.Attachments, a)
		placeholder := fmt.Sprintf("[attachment %s: %s, %d bytes]", a.ShortID(), a.Type, a.Size)
		l.Text = strings.TrimSuffix(l.Text, "\n") + "\n" + placeholder
	}
}
