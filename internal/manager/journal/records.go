package journal

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"time"

	"belay.dev/belay/internal/protocol"
)

// encode leaves raw JSON within v as it is, but for white space.
func encode[T any](t *tx, v T) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	t.fail(encoder.Encode(v))
	return bytes.TrimSpace(out.Bytes())
}

// decoded returns the values of a query of one column of JSON.
func decoded[T any](t *tx, query string, args ...any) []T {
	rows := column[[]byte](t, query, args...)
	values := make([]T, len(rows))
	for i, data := range rows {
		t.fail(json.Unmarshal(data, &values[i]))
	}
	return values
}

// record adds a line of history that is not a runner's entry.
func (t *tx) record(ref Ref, kind string, data []byte) { t.insert(ref, kind, 0, 0, data) }

func (t *tx) insert(ref Ref, kind string, seq int64, turn int32, data []byte) bool {
	return t.exec(`INSERT INTO records (scope, task, run, kind, seq, turn, at, data)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING`,
		ref.Scope, ref.Task, ref.Run, kind, seq, turn, time.Now().UnixMicro(), data) > 0
}

// Append writes a runner's entries under its lease. An entry that is there already stays as it is.
func (j *Journal) Append(ctx context.Context, lease Lease, entries []protocol.Entry) error {
	return j.write(ctx, func(t *tx) {
		t.fence(lease)
		for _, e := range entries {
			if t.insert(lease.Ref, string(e.Kind), e.Seq, e.Turn, encode(t, e)) && e.Kind == protocol.EntryRecovery {
				t.event(lease.Scope, Event{Object: lease.Assignment.Object, Time: time.Now(), Reason: e.Reason,
					Message: protocol.Cut(e.Text, 2<<10), Warning: true})
				t.notify(topicInbox + lease.Scope)
			}
		}
	})
}

// ErrRunTooLarge refuses to read more into memory than any conversation needs.
var ErrRunTooLarge = errors.New("the run has more than 128 MiB of entries since its last snapshot, " +
	"and cannot be resumed")

const (
	maxRunBytes = 2 * protocol.MaxBody
	// entryOverhead is the size of a decoded Entry without its texts.
	entryOverhead        = 256
	entriesSinceSnapshot = `records WHERE run = $1 AND seq > 0 AND turn < $2 AND seq >= coalesce(
		(SELECT seq FROM records WHERE run = $1 AND kind = 'snapshot' AND turn < $2 ORDER BY id DESC LIMIT 1), 0)`
)

// Entries returns a run's entries before the given turn (all, for 0), from the last snapshot among them.
func (j *Journal) Entries(ctx context.Context, run string, beforeTurn int32) ([]protocol.Entry, error) {
	if beforeTurn == 0 {
		beforeTurn = math.MaxInt32
	}
	t := j.read(ctx)
	var entries []protocol.Entry
	size := 0
	t.each(func(rows *sql.Rows) error {
		var data sql.RawBytes
		if err := rows.Scan(&data); err != nil {
			return err
		}
		size += len(data) + entryOverhead
		if size > maxRunBytes {
			return ErrRunTooLarge
		}
		entries = append(entries, protocol.Entry{})
		return json.Unmarshal(data, &entries[len(entries)-1])
	}, `SELECT data FROM `+entriesSinceSnapshot+` ORDER BY seq`, run, beforeTurn)
	return entries, t.err
}

// Output returns a run's whole output, or ErrNotFound.
func (j *Journal) Output(ctx context.Context, run string) (string, error) {
	output, err := first[protocol.Output](j.read(ctx), run, protocol.RecordOutput)
	return output.Text, err
}

// OutputStart returns all of a run's output, or a start of it that is longer than limit. It decodes no more than that,
// since a task with many blockers takes only a little of each.
func (j *Journal) OutputStart(ctx context.Context, run string, limit int) (string, error) {
	// In JSON a byte takes at most six. The slack is for the field's name, and for a character that is cut in two.
	const longestEscape, slack = 6, 64
	wanted := longestEscape*limit + slack
	t := j.read(ctx)
	data := value[[]byte](t, `SELECT substr(data, 1, $3) FROM records WHERE run = $1 AND kind = $2 ORDER BY id LIMIT 1`,
		run, protocol.RecordOutput, wanted)
	if t.err != nil {
		return "", t.err
	}
	var output protocol.Output
	err := json.Unmarshal(data, &output)
	// JSON that was cut is closed again, further back each time until that is not within an escape.
	for back := 0; err != nil && len(data) == wanted && back < longestEscape; back++ {
		err = json.Unmarshal(slices.Concat(data[:wanted-back], []byte(`"}`)), &output)
	}
	return output.Text, err
}

// MaxPrinted is more than the JSON of all that a runner keeps of a command's two streams.
const MaxPrinted = 16 << 20

// Printed returns what a command agent wrote during a run. Of a run that has written more than any
// runner does, it returns the end.
func (j *Journal) Printed(ctx context.Context, run string) (protocol.Printed, error) {
	var entries []protocol.Entry
	size := 0
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) error {
		var data sql.RawBytes
		if err := rows.Scan(&data); err != nil {
			return err
		}
		size += len(data)
		if size > MaxPrinted {
			return nil
		}
		entries = append(entries, protocol.Entry{})
		return json.Unmarshal(data, &entries[len(entries)-1])
	}, `SELECT data FROM records WHERE run = $1 AND kind = 'log' ORDER BY id DESC LIMIT 100000`, run)
	slices.Reverse(entries)
	return protocol.PrintedIn(entries), t.err
}

// Created returns the results, without their outputs, of the tasks that a completed run created.
func (j *Journal) Created(ctx context.Context, run string) ([]protocol.Result, error) {
	results, err := first[[]protocol.Result](j.read(ctx), run, protocol.RecordCreated)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return results, err
}

func first[T any](t *tx, run, kind string) (v T, err error) {
	data := value[[]byte](t, `SELECT data FROM records WHERE run = $1 AND kind = $2 ORDER BY id LIMIT 1`, run, kind)
	if t.err != nil {
		return v, t.err
	}
	err = json.Unmarshal(data, &v)
	return v, err
}

// Progress returns a number that grows whenever a run gets a model's reply or a tool's result.
//
// A call that kills its Pod is no progress, however often it is made. So the result "interrupted" does
// not count, and neither do the replies that follow the start of a call, until one has a real result.
func (j *Journal) Progress(ctx context.Context, run string) (int64, error) {
	t := j.read(ctx)
	lastResult := t.lastRealResult(run)
	firstUnfinished := value[int64](t, `SELECT coalesce(min(id), 0) FROM records
		WHERE run = $1 AND kind = 'toolStart' AND id > $2`, run, lastResult)
	lastReply := value[int64](t, `SELECT coalesce(max(id), 0) FROM records
		WHERE run = $1 AND kind = 'call' AND id < $2`, run, cmp.Or(firstUnfinished, math.MaxInt64))
	return max(lastResult, lastReply), t.err
}

// lastRealResult returns the id of the run's last tool result that is not an interruption, or 0.
func (t *tx) lastRealResult(run string) (last int64) {
	t.each(func(rows *sql.Rows) error {
		var id int64
		var data sql.RawBytes
		if err := rows.Scan(&id, &data); err != nil || last > 0 {
			return err
		}
		var result protocol.Entry
		err := json.Unmarshal(data, &result)
		if result.Reason != protocol.ReasonInterrupted {
			last = id
		}
		return err
	}, `SELECT id, data FROM records WHERE run = $1 AND kind = 'toolResult' ORDER BY id DESC LIMIT 16`, run)
	return last
}
