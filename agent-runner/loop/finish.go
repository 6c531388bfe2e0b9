package loop

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/recovery"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

const (
	finishTool = "Finish"
	// maxCorrections is how many results of one attempt may be sent back to the model.
	maxCorrections = 3
)

var errTooLarge = fmt.Errorf("the output is larger than %d bytes; put it in a file and name that", protocol.MaxOutput)

// A goal is what a task's result must be like.
type goal struct {
	outcomes []string
	schema   json.RawMessage
	resolved *jsonschema.Resolved
}

func newGoal(a protocol.Assignment) (g goal, err error) {
	if g.outcomes = a.Outcomes; len(a.OutputSchema) == 0 {
		return g, nil
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(a.OutputSchema, &schema); err != nil {
		return g, err
	}
	// The library finds out that it does not know a draft only when it validates.
	draft, err := (&jsonschema.Schema{Schema: schema.Schema}).Resolve(nil)
	if err == nil {
		err = draft.Validate(nil)
	}
	if err != nil {
		return g, err
	}
	g.schema = a.OutputSchema
	g.resolved, err = schema.Resolve(nil)
	return g, err
}

func (g goal) needsFinish() bool { return len(g.outcomes) > 0 || g.schema != nil }

func (g goal) tool() provider.Tool {
	parameters := []parameter{required("output", "The task's whole result, as later tasks are to read it.")}
	if len(g.outcomes) > 0 {
		parameters = append(parameters, required("outcome", "How the task ended.", g.outcomes...))
	}
	schema := string(schemaOf(parameters))
	if output := string(g.schema); gjson.Parse(output).IsObject() {
		// References start from the root, so what they point to moves there. The paths are fixed, so nothing fails.
		for _, key := range []string{"$defs", "definitions"} {
			if shared := gjson.Get(output, key); shared.Exists() {
				schema, _ = sjson.SetRaw(schema, key, shared.Raw)
			}
		}
		for _, key := range []string{"$defs", "definitions", "$schema", "$id"} {
			output, _ = sjson.Delete(output, key)
		}
		schema, _ = sjson.SetRaw(schema, "properties.output", output)
	}
	return provider.Tool{Name: finishTool, Description: "Ends the task with its result. Call it once, when all the work is done.",
		Schema: json.RawMessage(schema)}
}

// check returns the result in the input of a Finish call, or what is wrong with it.
func (g goal) check(input json.RawMessage) (finish protocol.Finish, err error) {
	if len(g.outcomes) > 0 {
		if finish.Outcome = gjson.GetBytes(input, "outcome").String(); !slices.Contains(g.outcomes, finish.Outcome) {
			return finish, fmt.Errorf("the outcome %.70q is not one of %s", finish.Outcome, marshal(g.outcomes))
		}
	}
	output := gjson.GetBytes(input, "output")
	if finish.Output = clip.Text(output.String()); blank(finish.Output) {
		return finish, errors.New("the output is empty")
	}
	if g.resolved != nil {
		finish.Output, err = g.validate(output.Raw)
		// Models often send the JSON in a string.
		if err != nil && output.Type == gjson.String && json.Valid([]byte(output.Str)) {
			finish.Output, err = g.validate(output.Str)
		}
	}
	if err == nil && len(finish.Output) > protocol.MaxOutput {
		err = errTooLarge
	}
	return finish, err
}

// validate returns the output as compact JSON.
func (g goal) validate(output string) (string, error) {
	if err := g.resolved.Validate(gjson.Parse(output).Value()); err != nil {
		return "", fmt.Errorf("the output does not meet its schema: %s", shorten(err.Error(), 1000))
	}
	return string(provider.Plain(json.RawMessage(output))), nil
}

func (a *agent) finish(call protocol.ToolCall) {
	if len(a.state.Jobs) > 0 {
		a.answer(call, tools.Result{IsError: true, Text: "The task has not ended, because you have yet to see the end of " +
			strings.Join(a.jobIDs(), ", ") + ". Call Finish again once you have."}, note{Waiting: true})
		return
	}
	finish, err := a.goal.check(call.Input)
	if slices.Contains(a.state.Malformed, call.ID) {
		err = errors.New("the arguments are not a valid JSON object")
	}
	if err != nil {
		n := a.reject("InvalidOutput", err)
		a.answer(call, tools.Result{IsError: true, Text: fmt.Sprintf("The task has not ended: %v. Call Finish again.", err)}, n)
		return
	}
	a.answer(call, tools.Result{Text: "The task has ended."}, note{Finish: &finish})
}

// acceptAnswer reports whether the model's last text is the task's output, and tells it if not.
func (a *agent) acceptAnswer() bool {
	switch {
	case a.goal.needsFinish():
		n := a.reject("FinishNotCalled", errors.New("the agent ended its turn without calling Finish"))
		a.say("The task has not ended. Call Finish with its result, or go on with the work.", n)
	case len(a.state.Output) > protocol.MaxOutput:
		n := a.reject("", errTooLarge)
		a.say(fmt.Sprintf("The task has not ended: %v.", errTooLarge), n)
	default:
		return true
	}
	return false
}

// reject returns the note for the entry that sends a result back. That entry is written even when
// the attempt fails here, since a retry goes on from it.
func (a *agent) reject(reason string, cause error) note {
	switch {
	case errors.Is(cause, errTooLarge):
		// Another try at this size costs too much to be made unasked.
		return note{Fail: &protocol.Fail{Reason: "OutputTooLarge", Message: cause.Error()}}
	case a.state.Rejections >= maxCorrections:
		return note{Fail: &protocol.Fail{Reason: reason, Message: fmt.Sprintf("after %d corrections, %v", maxCorrections, cause)}}
	}
	a.record(protocol.Entry{Kind: protocol.EntryRecovery, Reason: recovery.OutputRejected,
		Text: fmt.Sprintf("%v; the model is asked again (%d of %d)", cause, a.state.Rejections+1, maxCorrections)}, note{})
	return note{Rejected: true}
}
