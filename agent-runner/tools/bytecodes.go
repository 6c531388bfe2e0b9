package tools

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// A byte that a model cannot be sent is shown as a code, and a code that a model writes is stored as that
// byte. So "café" in Windows-1252 is shown as "caf⟦0xE9⟧", and no character set is guessed. Where a file
// has the text of a code, its bracket is itself shown as codes, so that no two files look alike.

const (
	codeStart = "⟦0x"
	codeNote  = "[The text has bytes that are not UTF-8. Each is shown as a code such as ⟦0xE9⟧, " +
		"which Edit and Write store as that byte.]\n"
)

var byteCode = regexp.MustCompile(`⟦0x(00|0D|[89A-F][0-9A-F])⟧`)

// withCodes returns about limit bytes of a line as the model is shown it, and how many of the line's
// bytes that covers. It covers at least one character.
func withCodes(line string, limit int) (shown string, covered int) {
	var out strings.Builder
	for covered < len(line) && (covered == 0 || out.Len() < limit) {
		rest := line[covered:]
		r, size := utf8.DecodeRuneInString(rest)
		// A CR at the end would be taken for a part of the line's ending.
		if r == utf8.RuneError && size == 1 || r == 0 || rest == "\r" || startsWithCode(rest) {
			for _, b := range []byte(rest[:size]) {
				fmt.Fprintf(&out, "⟦0x%02X⟧", b)
			}
		} else {
			out.WriteString(rest[:size])
		}
		covered += size
	}
	return out.String(), covered
}

func startsWithCode(text string) bool {
	const length = len("⟦0x00⟧")
	return strings.HasPrefix(text, codeStart) && len(text) >= length && byteCode.MatchString(text[:length])
}

// withoutCodes is the inverse of withCodes.
func withoutCodes(text string) string {
	if !strings.Contains(text, codeStart) {
		return text
	}
	return byteCode.ReplaceAllStringFunc(text, func(code string) string {
		b, _ := hex.DecodeString(code[len(codeStart):][:2])
		return string(b)
	})
}

// mixedNote warns a model that has put UTF-8 into a file of some other character set.
func mixedNote(before, after string) string {
	if utf8.ValidString(before) || utf8.ValidString(after) || wideCharacters(after) <= wideCharacters(before) {
		return ""
	}
	return " The file is not UTF-8, but the characters beyond ASCII that you added were stored as UTF-8. " +
		"To match the rest, write the bytes of its character set as codes such as ⟦0xE9⟧."
}

func wideCharacters(text string) (count int) {
	for _, r := range text {
		if r >= utf8.RuneSelf && r != utf8.RuneError {
			count++
		}
	}
	return count
}
