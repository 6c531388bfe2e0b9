package tools

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxClues bounds the texts that are looked for before the expression is tried.
const maxClues = 16

// An expression is Grep's pattern. Go's regular expressions are slow, so text is first searched for
// clues, one of which every match contains. For `func \w+Error\(` the clue is "Error(".
type expression struct {
	*regexp.Regexp
	// clues is empty if none are known.
	clues [][]byte
	// folds is true if the clues are in lower case, and the text must be too.
	folds bool
}

func newExpression(pattern string) (expression, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return expression{}, fmt.Errorf(`%w; the syntax is RE2, in which \( stands for a plain (`, err)
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return expression{}, err
	}
	e := expression{Regexp: re}
	clues := e.cluesIn(tree)
	if len(clues) > 0 && !slices.ContainsFunc(clues, func(clue string) bool { return !strings.Contains(clue, "\n") }) {
		return e, errors.New("the pattern has a line break, but is matched against each line; use -A or -B")
	}
	for _, clue := range clues {
		if e.folds {
			e.clues = append(e.clues, toLower(nil, []byte(clue)))
		} else {
			e.clues = append(e.clues, []byte(clue))
		}
	}
	if e.folds && len(clues) > 0 {
		// The Kelvin sign and the long s are the only letters beyond ASCII that fold to letters of it.
		e.clues = append(e.clues, []byte("\u212a"), []byte("\u017f"))
	}
	return e, nil
}

// expressionHint names what a pattern has from another dialect. It is valid in RE2, but finds something else.
func expressionHint(pattern string) string {
	has := func(part string) bool { return strings.Contains(pattern, part) }
	switch {
	case has(`\|`):
		return ` In RE2, \| is a plain bar; write a|b for either.`
	case has(`\<`) || has(`\>`):
		return ` In RE2, \< and \> are plain brackets; write \b for the edge of a word.`
	case has(`[\s\S]`) || has("(?s)"):
		return " Each line is matched by itself; use -A or -B for those around it."
	case byteCode.MatchString(pattern):
		return " The code of a byte is not in the file; write a dot in its place."
	}
	return ""
}

func (e *expression) cluesIn(tree *syntax.Regexp) []string {
	switch tree.Op {
	case syntax.OpLiteral:
		folds := tree.Flags&syntax.FoldCase != 0
		e.folds = e.folds || folds
		// RuneError matches any invalid byte, and toLower knows only ASCII.
		parts := strings.FieldsFunc(string(tree.Rune), func(r rune) bool {
			return r == utf8.RuneError || folds && r >= utf8.RuneSelf
		})
		if len(parts) > 0 {
			return []string{slices.MaxFunc(parts, byLength)}
		}
	case syntax.OpCapture, syntax.OpPlus:
		return e.cluesIn(tree.Sub[0])
	case syntax.OpConcat:
		var best []string
		for _, part := range tree.Sub {
			clues := e.cluesIn(part)
			if shortest(clues) > shortest(best) {
				best = clues
			}
		}
		return best
	case syntax.OpAlternate:
		var all []string
		for _, choice := range tree.Sub {
			clues := e.cluesIn(choice)
			all = append(all, clues...)
			if len(clues) == 0 || len(all) > maxClues {
				return nil
			}
		}
		return all
	}
	return nil
}

func byLength(a, b string) int { return len(a) - len(b) }

func shortest(clues []string) int {
	if len(clues) == 0 {
		return 0
	}
	return len(slices.MinFunc(clues, byLength))
}

// mayMatch is false only for text that has no match. scratch is a buffer that it may use and grow.
func (e expression) mayMatch(text []byte, scratch *[]byte) bool {
	if len(e.clues) == 0 {
		return true
	}
	if e.folds {
		*scratch = toLower(*scratch, text)
		text = *scratch
	}
	return slices.ContainsFunc(e.clues, func(clue []byte) bool { return bytes.Contains(text, clue) })
}

var lowerCase = func() (table [256]byte) {
	for b := range table {
		table[b] = byte(b)
		if 'A' <= b && b <= 'Z' {
			table[b] += 'a' - 'A'
		}
	}
	return table
}()

// toLower copies text into buffer, with the letters of ASCII in lower case.
func toLower(buffer, text []byte) []byte {
	buffer = slices.Grow(buffer[:0], len(text))[:len(text)]
	for i, b := range text {
		buffer[i] = lowerCase[b]
	}
	return buffer
}
