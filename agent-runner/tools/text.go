package tools

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"belay.dev/belay/agent-runner/redact"
)

// sniffed is how much of a file's start must be free of NUL for the file to count as text.
const sniffed = 8 << 10

var errBinary = errors.New("it is not a text file")

func isBinary(text string) bool { return strings.Contains(text[:min(len(text), sniffed)], "\x00") }

// toUTF8 decodes UTF-16 that has a byte order mark, and drops the mark. All other bytes pass as they are.
func toUTF8() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// A fileEncoding says how a file stores its text. The zero value stores it as it is.
type fileEncoding struct {
	name, mark string
	// utf16 is nil for UTF-8.
	utf16 encoding.Encoding
}

var markedEncodings = []fileEncoding{
	{name: "UTF-8 with a byte order mark", mark: "\xef\xbb\xbf"},
	{name: "UTF-16LE", mark: "\xff\xfe", utf16: unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
	{name: "UTF-16BE", mark: "\xfe\xff", utf16: unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
}

// encodingOf goes by the byte order mark at the start of a file, and guesses nothing.
func encodingOf(start string) fileEncoding {
	for _, e := range markedEncodings {
		if strings.HasPrefix(start, e.mark) {
			return e
		}
	}
	return fileEncoding{}
}

// decodeFile returns the text of a file that is to be changed. It fails if that text would not be
// stored as the same bytes again.
func decodeFile(content string) (string, fileEncoding, error) {
	e := encodingOf(content)
	if e.mark == "" {
		return content, e, nil
	}
	text, _, err := transform.String(toUTF8(), content)
	if err != nil {
		return "", e, err
	}
	if isBinary(text) {
		return content, fileEncoding{}, nil
	}
	again, err := e.encode(text)
	if err != nil || again != content {
		return "", e, errors.New("it is marked as " + e.name + " and has bytes that are not, which would be lost")
	}
	return text, e, nil
}

// encode returns the content of a file with the given text.
func (e fileEncoding) encode(text string) (string, error) {
	if e.utf16 == nil {
		return e.mark + text, nil
	}
	if !utf8.ValidString(text) {
		return "", errors.New("it is " + e.name + ", which cannot hold single bytes; write characters instead")
	}
	encoded, err := e.utf16.NewEncoder().String(text)
	return e.mark + encoded, err
}

// A textReader reads the lines of a text file of any size, as UTF-8.
type textReader struct {
	lines *bufio.Reader
	from  io.Reader
	// last is the last byte so far.
	last byte
}

// readText fails for a file that is not text.
func (f files) readText(file io.Reader) (*textReader, error) {
	// A file outside the workspace may be a Secret itself. Line by line, its short lines would get out.
	if f.outside {
		file = redact.NewReader(file, f.secrets)
	}
	t := &textReader{from: transform.NewReader(file, toUTF8())}
	t.lines = bufio.NewReaderSize(t, sniffed)
	start, err := t.lines.Peek(sniffed)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if bytes.IndexByte(start, 0) >= 0 {
		return nil, errBinary
	}
	return t, nil
}

// Read implements io.Reader for the buffer.
func (t *textReader) Read(p []byte) (int, error) {
	n, err := t.from.Read(p)
	if n > 0 {
		t.last = p[n-1]
	}
	return n, err
}

// copyLine writes the next line without its ending. It returns false if there is none.
func (t *textReader) copyLine(ctx context.Context, to io.Writer) (found bool, err error) {
	for ctx.Err() == nil {
		part, more, err := t.lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		if err == nil {
			_, err = to.Write(part)
		}
		if err != nil || !more {
			return true, err
		}
		found = true
	}
	return false, context.Cause(ctx)
}

func (t *textReader) atEnd() bool {
	_, err := t.lines.Peek(1)
	return errors.Is(err, io.EOF)
}
