package modelproxy

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
)

// readEvents calls handle with the bytes and the data of each server-sent event, until the stream ends or
// breaks. An event that the end cuts short counts only if its data is whole. raw is valid during the call.
func readEvents(r io.Reader, handle func(raw []byte, data string)) error {
	lines := bufio.NewReader(r)
	var raw []byte
	var data []string
	for start := 0; ; {
		piece, err := lines.ReadSlice('\n')
		if raw = append(raw, piece...); errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		line := bytes.TrimRight(raw[start:], "\r\n")
		if value, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			data = append(data, string(bytes.TrimSpace(value)))
		}
		switch {
		case errors.Is(err, io.EOF):
			if last := strings.Join(data, "\n"); last == "[DONE]" || validJSON([]byte(last)) {
				handle(append(bytes.TrimRight(raw, "\r\n"), "\n\n"...), last)
			}
			return nil
		case err != nil:
			return err
		case len(line) == 0:
			handle(raw, strings.Join(data, "\n"))
			raw, data = raw[:0], data[:0]
		}
		start = len(raw)
	}
}
