package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/protocol"
)

const (
	// maxValues bounds what a body decodes to, since three bytes of it can make a struct of valueBytes.
	maxValues  = 500000
	valueBytes = 300
	// bodyCopies counts the copies of a body on its way to or from the journal: as JSON, decoded, twice while it is
	// encoded again, and twice in the database driver.
	bodyCopies = 6
)

// readJSON receives a request's body, and decodes it once the reservation has room for all the work on it.
func readJSON[T any](w http.ResponseWriter, r *http.Request, body *memory.Buffer, room *memory.Reservation) (T, error) {
	var in T
	err := body.Receive(http.MaxBytesReader(w, r.Body, protocol.MaxBody), r.ContentLength, protocol.MaxBody)
	if err != nil {
		return in, unreadable(r.Context(), err)
	}
	var values valueCounter
	if err := body.CopyTo(&values, 0, body.Len()); err != nil {
		return in, err
	}
	if values.commas >= maxValues {
		return in, refuse(http.StatusBadRequest, "reading the request: it has more than %d JSON values", maxValues)
	}
	if err := room.Resize(r.Context(), bodyCopies*body.Len()+valueBytes*values.commas); err != nil {
		return in, err
	}
	data, err := body.Bytes()
	if err != nil {
		return in, err
	}
	if err := json.Unmarshal(data, &in); err != nil {
		return in, unreadable(r.Context(), err)
	}
	return in, nil
}

// unreadable refuses a body for good, unless another try may go better.
func unreadable(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, memory.ErrBusy), errors.Is(err, memory.ErrFile):
		return err
	}
	return refuse(http.StatusBadRequest, "reading the request: %v", err)
}

// valueCounter counts the commas of a JSON text that are not in a string.
type valueCounter struct {
	commas          int64
	quoted, escaped bool
}

func (c *valueCounter) Write(text []byte) (int, error) {
	for _, b := range text {
		switch {
		case c.escaped:
			c.escaped = false
		case b == '\\':
			c.escaped = true
		case b == '"':
			c.quoted = !c.quoted
		case b == ',' && !c.quoted:
			c.commas++
		}
	}
	return len(text), nil
}

// response gathers a JSON response, so that no reservation is held while a slow caller reads it.
type response struct{ buffer *memory.Buffer }

// Write returns memory.ErrBusy, and writes nothing, if the caller's unread responses have taken its share.
func (r response) Write(p []byte) (int, error) {
	if err := r.buffer.Expect(r.buffer.Len() + int64(len(p))); err != nil {
		return 0, err
	}
	return r.buffer.Write(p)
}

func encodeJSON[T any](w io.Writer, v T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// send aborts the response if it cannot write all of it, and the caller then asks again.
func (r response) send(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	if err := r.buffer.CopyTo(w, 0, r.buffer.Len()); err != nil {
		panic(http.ErrAbortHandler)
	}
}
