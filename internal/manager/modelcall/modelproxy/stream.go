package modelproxy

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"strings"

	"belay.dev/belay/internal/manager/memory"
)

// eventHandler gets the bytes and the data of a server-sent event. raw is valid only during the call.
type eventHandler func(raw []byte, data string) error

// readEvents calls handle for each event, until the stream ends or breaks. One event can be as large as the whole
// reply, so it is gathered in a buffer and handled under a reservation.
func readEvents(ctx context.Context, r io.Reader, quota *memory.Quota, owner string, handle eventHandler) error {
	lines := bufio.NewReader(r)
	event := quota.NewBuffer(owner)
	defer event.Close()
	reservation := quota.NewReservation(owner)
	defer reservation.Release()
	for {
		err := copyEvent(event, lines)
		last := errors.Is(err, io.EOF)
		if err != nil && !last {
			return err
		}
		if err := reservation.Resize(ctx, meterCopies*event.Len()); err != nil {
			return err
		}
		raw, err := event.Bytes()
		if err != nil {
			return err
		}
		if last {
			return handleLast(raw, handle)
		}
		if err := errors.Join(handle(raw, eventData(raw)), event.Replace(nil)); err != nil {
			return err
		}
		reservation.Release()
	}
}

// copyEvent copies lines up to and including the next blank one.
func copyEvent(to io.Writer, lines *bufio.Reader) error {
	blank := true
	for {
		piece, readErr := lines.ReadSlice('\n')
		if _, err := to.Write(piece); err != nil {
			return err
		}
		blank = blank && len(bytes.TrimRight(piece, "\r\n")) == 0
		switch {
		case errors.Is(readErr, bufio.ErrBufferFull):
			// The line goes on.
		case readErr != nil || blank:
			return readErr
		default:
			blank = true
		}
	}
}

// handleLast takes an event that the end of the stream has cut short, if its data is whole.
func handleLast(raw []byte, handle eventHandler) error {
	data := eventData(raw)
	if data != "[DONE]" && !validJSON([]byte(data)) {
		return nil
	}
	return handle(append(bytes.TrimRight(raw, "\r\n"), "\n\n"...), data)
}

// eventData joins the values of an event's data lines.
func eventData(raw []byte) string {
	var data strings.Builder
	separator := ""
	for line := range bytes.Lines(raw) {
		if value, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			data.WriteString(separator)
			data.Write(bytes.TrimSpace(value))
			separator = "\n"
		}
	}
	return data.String()
}
