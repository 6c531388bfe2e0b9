package live

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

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
)

// Activities says what a scope's running tasks are doing, as far as the journal knows.
func Activities(ctx context.Context, j *journal.Journal, scope string) ([]livetext.Activity, error) {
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
