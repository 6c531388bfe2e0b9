package live

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
)

const (
	// maxActivities is how many of a scope's running tasks are described, and activityLength bounds each description.
	maxActivities  = 200
	activityLength = 120
	// readingLife is how long a reading of a scope's activities is given to all who ask, once it is done.
	readingLife = time.Second / 2
	// readingPatience is how long one may take.
	readingPatience = 10 * time.Second
)

// reading is one look at a scope's activities. Its other fields are set when done is closed.
type reading struct {
	done       chan struct{}
	activities []livetext.Activity
	err        error
}

// Activities says what a scope's running tasks are doing, as far as the journal knew a moment ago. That takes several
// queries for each task, and each terminal asks every second, so all share one reading. Callers must not change it.
func (h *Hub) Activities(ctx context.Context, scope string) ([]livetext.Activity, error) {
	r, err := h.readingOf(scope)
	if err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-r.done:
		return r.activities, r.err
	}
}

func (h *Hub) readingOf(scope string) (*reading, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.running.Err(); err != nil {
		return nil, err
	}
	r := h.readings[scope]
	if r == nil {
		r = &reading{done: make(chan struct{})}
		h.readings[scope] = r
		h.routines.Go(func() { h.read(scope, r) })
	}
	return r, nil
}

// read does a reading, and forgets it when it is too old.
func (h *Hub) read(scope string, r *reading) {
	ctx, cancel := context.WithTimeout(h.running, readingPatience)
	defer cancel()
	r.activities, r.err = readActivities(ctx, h.journal, scope)
	tooOld := h.clock.After(readingLife)
	close(r.done)
	select {
	case <-h.running.Done():
	case <-tooOld:
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.readings, scope)
}

func readActivities(ctx context.Context, j *journal.Journal, scope string) ([]livetext.Activity, error) {
	runs, err := j.LeasedRuns(ctx, scope, maxActivities)
	if err != nil {
		return nil, err
	}
	activities := []livetext.Activity{}
	for _, run := range runs {
		steps, err := j.LastSteps(ctx, run.Run)
		if err != nil {
			return nil, err
		}
		text := strings.Clone(plan.OneLine(describe(steps), activityLength))
		activities = append(activities, livetext.Activity{Task: run.Task, Text: text, Since: steps.Last.Time})
	}
	return activities, nil
}

func describe(steps journal.LastSteps) string {
	last := gjson.ParseBytes(steps.Last.Start)
	reply := gjson.ParseBytes(steps.Reply.Start)
	calls := reply.Get("calls").Array()
	lastCall := slices.IndexFunc(calls, func(call gjson.Result) bool {
		return call.Get("id").Str == last.Get("callID").Str
	})
	turn := reply.Get("turn").Int()
	inTurn := func(doing string) string { return fmt.Sprintf("turn %d: %s", turn, doing) }

	switch protocol.EntryKind(steps.Last.Kind) {
	case "":
		return "no output yet"
	case protocol.EntryLog:
		return "printed: " + lastLine(last.Get("text").Str)
	case protocol.RecordCall:
		if last.Get("tools.0").Exists() {
			return describeCall(last.Get("tools.0"))
		}
		return cmp.Or(last.Get("error").Str, "the model has replied")
	case protocol.EntryRecovery:
		return last.Get("reason").Str + ": " + last.Get("text").Str
	case protocol.EntryToolStart:
		if lastCall < 0 {
			return inTurn("running a tool")
		}
		return inTurn(describeCall(calls[lastCall]))
	case protocol.EntryAssistant:
		if len(calls) > 0 {
			return inTurn(describeCall(calls[0]))
		}
		if steps.Jobs > 0 {
			return inTurn("waiting for its background jobs")
		}
		return inTurn("finishing")
	case protocol.EntryToolResult:
		if lastCall >= 0 && lastCall+1 < len(calls) {
			return inTurn(describeCall(calls[lastCall+1]))
		}
	}
	turn = max(turn, last.Get("turn").Int()) + 1
	return inTurn("calling the model")
}

// describeCall names a tool, and the argument that says most about the call.
func describeCall(call gjson.Result) string {
	// The summary of a model call has the arguments as a string, and an entry has them as an object.
	input := gjson.Parse(call.Get("input").String())
	for _, name := range []string{"command", "file_path", "pattern", "url", "subject", "query"} {
		argument := input.Get(name).Str
		if argument != "" {
			return call.Get("name").Str + " " + argument
		}
	}
	return call.Get("name").Str
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexAny(text, "\r\n")+1:]
}
