package command

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/recovery"
	"belay.dev/belay/internal/protocol"
)

const (
	// A program's whole run counts as one turn.
	firstTurn, lastTurn = 0, 1
	// The journal gets the first logHead bytes of standard error as they come, and at the end the
	// last logTail.
	logHead, logTail = 1 << 20, 32 << 10
	logEvery         = time.Second
)

// journal writes a command agent's entries. As an io.Writer it takes standard error, and never blocks.
type journal struct {
	session protocol.Session
	save    func(context.Context) (string, error)
	seq     int64

	mu     sync.Mutex
	unsent []byte
	taken  int
	rest   clip.Buffer
}

// openJournal goes on from what the run has written, and saves the files that a new run finds.
func openJournal(ctx context.Context, session protocol.Session, save func(context.Context) (string, error)) (*journal, error) {
	j := &journal{session: session, save: save, rest: clip.Buffer{Tail: logTail}}
	history, err := session.Load(ctx)
	switch last := len(history.Entries) - 1; {
	case err != nil:
	case history.Inherited:
		if err = j.append(ctx, protocol.Entry{Kind: protocol.EntrySnapshot}); err == nil {
			err = j.checkpoint(ctx, firstTurn)
		}
	case last < 0:
		err = j.checkpoint(ctx, firstTurn)
	default:
		j.seq = history.Entries[last].Seq
	}
	return j, err
}

func (j *journal) append(ctx context.Context, entry protocol.Entry) error {
	j.seq++
	entry.Seq = j.seq
	return j.session.Append(ctx, entry)
}

// checkpoint saves the files. The task does not fail for want of that.
func (j *journal) checkpoint(ctx context.Context, turn int32) error {
	if j.save == nil {
		return nil
	}
	id, err := j.save(ctx)
	if err != nil {
		return j.append(ctx, protocol.Entry{Kind: protocol.EntryRecovery, Turn: turn, Reason: recovery.CheckpointFailed,
			Text: fmt.Sprintf("the workspace was not saved, so a rewind gets older files: %v", err)})
	}
	return j.append(ctx, protocol.Entry{Kind: protocol.EntryCheckpoint, Turn: turn, Text: id})
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	n := min(len(p), logHead-j.taken)
	j.unsent, j.taken = append(j.unsent, p[:n]...), j.taken+n
	_, err := j.rest.Write(p[n:])
	return len(p), err
}

// follow journals what is written until stop is called, which returns once all of that is on disk.
func (j *journal) follow(ctx context.Context) (stop func() error) {
	stopped, done := make(chan struct{}), make(chan error, 1)
	go func() {
		var err error
		for last := false; !last && err == nil; {
			select {
			case <-stopped:
				last = true
			case <-time.After(logEvery):
			}
			if text := j.take(last); text != "" {
				err = j.append(ctx, protocol.Entry{Kind: protocol.EntryLog, Turn: lastTurn, Text: clip.Text(text)})
			}
		}
		done <- err
	}()
	return func() error {
		close(stopped)
		return <-done
	}
}

// take returns what has not been journaled, but for a character that is only partly written.
func (j *journal) take(last bool) string {
	j.mu.Lock()
	defer j.mu.Unlock()
	if last {
		return string(j.unsent) + j.rest.String()
	}
	end := len(j.unsent)
	for i := max(0, end-utf8.UTFMax); i < end; i++ {
		if !utf8.FullRune(j.unsent[i:]) {
			end = i
		}
	}
	text := string(j.unsent[:end])
	j.unsent = slices.Clone(j.unsent[end:])
	return text
}
