package protocol

import (
	"fmt"
	"strings"
)

// Printed is what a command agent wrote to its two streams during one run.
type Printed struct {
	Stdout, Stderr string
}

// PrintedIn collects the text of the log entries among entries.
func PrintedIn(entries []Entry) Printed {
	var stdout, stderr strings.Builder
	for _, entry := range entries {
		switch {
		case entry.Kind != EntryLog:
		case entry.Stdout:
			stdout.WriteString(entry.Text)
		default:
			stderr.WriteString(entry.Text)
		}
	}
	return Printed{Stdout: stdout.String(), Stderr: stderr.String()}
}

// After returns the cause of a failure and then each stream that is not empty, under a heading.
// To stay within limit bytes it leaves out the middle of a stream, so that one long stream cannot
// crowd out the other. shortened says whether it did.
func (p Printed) After(cause string, limit int) (text string, shortened bool) {
	const stdoutHeading, stderrHeading = "\n\nStandard output:\n", "\n\nStandard error:\n"
	stdout := strings.TrimRight(p.Stdout, "\r\n")
	stderr := strings.TrimRight(p.Stderr, "\r\n")
	room := max(0, limit-len(cause)-len(stdoutHeading)-len(stderrHeading))
	// Each stream gets half of the room, and whatever the other does not need.
	stdoutRoom := max(room/2, room-len(stderr))
	stderrRoom := max(room/2, room-len(stdout))

	text = cause
	if stdout != "" {
		text += stdoutHeading + withoutMiddle(stdout, stdoutRoom)
	}
	if stderr != "" {
		text += stderrHeading + withoutMiddle(stderr, stderrRoom)
	}
	shortened = len(stdout) > stdoutRoom || len(stderr) > stderrRoom || len(text) > limit
	return Cut(text, limit), shortened
}

// withoutMiddle keeps more of the end than of the start, since programs sum up their errors last.
func withoutMiddle(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	const note = "\n[%d bytes left out]\n"
	room := max(0, limit-len(fmt.Sprintf(note, len(text))))
	start := Cut(text, room/4)
	end := Tail(text, room-len(start))
	return start + fmt.Sprintf(note, len(text)-len(start)-len(end)) + end
}
