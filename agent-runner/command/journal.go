package command

import (
	"context"
	"fmt"
	"time"

	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/protocol"
)

const (
	// A program's whole run counts as one turn.
	firstTurn, lastTurn = 0, 1
	// logEvery is how often new output is journaled. A timeout takes the lease away without notice,
	// so this is also how much of its last output a program that times out may lose.
	logEvery = 250 * time.Millisecond
)

// journal writes a command agent's entries.
type journal struct {
	session        protocol.Session
	save           func(context.Context) (string, error)
	seq            int64
	stdout, stderr *stream
}

// openJournal goes on from what the run has written, and saves the files that a new run finds.
func openJournal(ctx context.Context, c Config) (*journal, error) {
	j := &journal{session: c.Session, save: c.Checkpoint}
	j.stdout, j.stderr = newStream(c.Live, livetext.Stdout), newStream(c.Live, livetext.Stderr)
	history, err := c.Session.Load(ctx)
	if err != nil {
		return nil, err
	}
	if history.Inherited {
		if err := j.append(ctx, protocol.Entry{Kind: protocol.EntrySnapshot}); err != nil {
			return nil, err
		}
	} else if len(history.Entries) > 0 {
		last := history.Entries[len(history.Entries)-1]
		j.seq = last.Seq
		wasSavingFirst := last.Kind == protocol.EntryCheckpointStart && last.Turn == firstTurn
		if !wasSavingFirst {
			return j, nil
		}
	}
	return j, j.checkpoint(ctx, firstTurn)
}

func (j *journal) append(ctx context.Context, entries ...protocol.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	for i := range entries {
		j.seq++
		entries[i].Seq = j.seq
	}
	return j.session.Append(ctx, entries...)
}

// checkpoint saves the files. The task does not fail for want of that.
func (j *journal) checkpoint(ctx context.Context, turn int32) error {
	if j.save == nil {
		return nil
	}
	if err := j.append(ctx, protocol.Entry{Kind: protocol.EntryCheckpointStart, Turn: turn}); err != nil {
		return err
	}
	id, err := j.save(ctx)
	if err != nil {
		text := fmt.Sprintf("the files are only on the volume, so no rewind can go back to here: %v", err)
		return j.append(ctx, protocol.Entry{
			Kind: protocol.EntryRecovery, Turn: turn, Reason: protocol.ReasonCheckpointFailed, Text: text,
		})
	}
	return j.append(ctx, protocol.Entry{Kind: protocol.EntryCheckpoint, Turn: turn, Text: id})
}

// log journals a piece of each stream. Either may be empty.
func (j *journal) log(ctx context.Context, stdout, stderr string) error {
	var entries []protocol.Entry
	if stderr != "" {
		entries = append(entries, protocol.Entry{Kind: protocol.EntryLog, Turn: lastTurn, Text: stderr})
	}
	if stdout != "" {
		entries = append(entries, protocol.Entry{Kind: protocol.EntryLog, Turn: lastTurn, Text: stdout, Stdout: true})
	}
	return j.append(ctx, entries...)
}

// follow journals the program's output and its saved files as they come, until stop is called. The program must not
// have started.
func (j *journal) follow(ctx context.Context, saved <-chan string) (stop func() error) {
	j.stdout.showAfter(j.seq)
	j.stderr.showAfter(j.seq)
	stopped := make(chan struct{})
	done := make(chan error, 1)
	go func() { done <- j.logUntil(ctx, saved, stopped) }()
	return func() error {
		close(stopped)
		return <-done
	}
}

func (j *journal) logUntil(ctx context.Context, saved <-chan string, stopped <-chan struct{}) error {
	for {
		select {
		case <-stopped:
			return nil
		case id := <-saved:
			if err := j.append(ctx, protocol.Entry{Kind: protocol.EntryCheckpoint, Turn: lastTurn, Text: id}); err != nil {
				return err
			}
		case now := <-time.After(logEvery):
			next := j.seq + 1
			stderr := j.stderr.take(now, next)
			if stderr != "" {
				next++
			}
			if err := j.log(ctx, j.stdout.take(now, next), stderr); err != nil {
				return err
			}
		}
	}
}
