package modelproxy

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/klauspost/compress/s2"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/protocol"
)

// The journal's form of a complete reply is its content type on a line, and then its body. That is compressed, since a
// stream repeats most of each event.

const (
	// lastWrite is how long a write may take once nobody waits for it.
	lastWrite = 2 * time.Second
	// keepReply is how long a paid reply is kept for a journal that cannot take it.
	keepReply = time.Hour
	// recordCopies counts a reply's copies while it is recorded: as it came, compressed, and the driver's two.
	recordCopies = 4
	// readCopies counts the copies of a stored reply while it is read: the driver's two and ours.
	readCopies = 3
)

// outcome is what the journal learns of a call that has ended.
type outcome struct {
	usage   journal.Usage
	summary protocol.CallSummary
	// complete is whether the call's buffer holds a reply that later callers are to get.
	complete    bool
	contentType string
}

// record keeps trying through an outage of the journal, since the call has been paid for. It reports whether this
// reply is the one that later callers get.
func (p *Proxy) record(call *sharedCall, o outcome) (bool, error) {
	ctx, cancel := context.WithTimeout(context.Background(), keepReply)
	defer cancel()
	stop := context.AfterFunc(p.running, func() { time.AfterFunc(lastWrite, cancel) })
	defer stop()
	failures := 0
	warn := func(cause error, _ time.Duration) {
		if failures%100 == 0 {
			log.Error(cause, "Recording a model call; its reply is held back until that works",
				"task", call.try.Task, "run", call.try.Run)
		}
		failures++
	}
	return backoff.Retry(ctx, func() (bool, error) { return p.recordOnce(ctx, call, o) },
		backoff.WithBackOff(backoff.NewConstantBackOff(time.Second/4)),
		backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(warn))
}

func (p *Proxy) recordOnce(ctx context.Context, call *sharedCall, o outcome) (bool, error) {
	if !o.complete {
		return p.journal.FinishCall(ctx, call.try, nil, o.usage, o.summary)
	}
	reservation := p.memory.NewReservation(call.try.Scope)
	defer reservation.Release()
	if err := reservation.Resize(ctx, recordCopies*call.body.Len()); err != nil {
		return false, err
	}
	body, err := call.body.Bytes()
	if err != nil {
		return false, err
	}
	//nolint:staticcheck // Journals hold their replies as S2, which has a successor but still works.
	stored := append([]byte(o.contentType+"\n"), s2.Encode(nil, body)...)
	return p.journal.FinishCall(ctx, call.try, stored, o.usage, o.summary)
}

// replay finishes a call with its recorded reply.
func (p *Proxy) replay(ctx context.Context, call *sharedCall, req *request, storedSize int64) error {
	reservation := p.memory.NewReservation(call.try.Scope)
	defer reservation.Release()
	if err := reservation.Resize(ctx, readCopies*storedSize); err != nil {
		return err
	}
	stored, err := memory.Read(ctx, reservation, func() ([]byte, int64, error) {
		stored, err := p.journal.RecordedReply(ctx, call.try)
		_, compressed, _ := bytes.Cut(stored, []byte("\n"))
		// Decode reports a length that cannot be read.
		size, _ := s2.DecodedLen(compressed)
		return stored, readCopies*storedSize + int64(size), err
	})
	if err != nil {
		return err
	}
	contentType, compressed, _ := bytes.Cut(stored, []byte("\n"))
	body, err := s2.Decode(nil, compressed)
	if err != nil {
		return fmt.Errorf("reading a recorded model reply: %w", err)
	}
	if err := call.body.Expect(int64(len(body))); err != nil {
		return err
	}
	if err := call.body.Replace(body); err != nil {
		return err
	}
	replays.WithLabelValues(req.Model.Namespace, req.Model.Name).Inc()
	header := http.Header{"Content-Type": {string(contentType)}}
	p.finish(call, progress{ended, reply{status: http.StatusOK, header: header, buffered: call.body.Len()}})
	return nil
}
