package tools

import "strings"

// usualEnding returns the ending that most lines of a text have, or otherwise if none has one.
func usualEnding(text, otherwise string) string {
	endings := strings.Count(text, "\n")
	switch {
	case endings == 0:
		return otherwise
	case 2*strings.Count(text, "\r\n") > endings:
		return "\r\n"
	}
	return "\n"
}

// endingsFor returns an ending for each line of now, which replace the lines of was. A line has the
// ending of the one in its place if there are as many of each, and else that of the next one with the
// same text. For a line that is new it is empty.
func endingsFor(now, was []line) []string {
	unused := map[string][]string{}
	for _, l := range was {
		unused[l.shown] = append(unused[l.shown], l.ending)
	}
	endings := make([]string, len(now))
	for i, l := range now {
		same := unused[l.text]
		switch {
		case len(now) == len(was) && (len(same) == 0 || was[i].shown == l.text):
			endings[i] = was[i].ending
		case len(same) > 0:
			endings[i], unused[l.text] = same[0], same[1:]
		}
	}
	return endings
}
