package loop

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/toolargs"
	"belay.dev/belay/internal/outputschema"
	"belay.dev/belay/internal/protocol"
)

// A goal is what a task's result must be like.
type goal struct {
	outcomes []string
	meanings map[string]string
	// schema is nil for none.
	schema *outputschema.Output
}

func (g goal) needsFinish() bool { return len(g.outcomes) > 0 || g.schema != nil }

func (g goal) tool() provider.Tool {
	var parameters toolargs.Parameters
	if len(g.outcomes) > 0 {
		description := withMeanings("How the task ended.", g.outcomes, g.meanings)
		parameters = append(parameters, toolargs.Required("outcome", description, g.outcomes...))
	}
	parameters = append(parameters,
		toolargs.Required("output", "The task's whole result, as later tasks are to read it."))
	input := parameters.Schema()
	if g.schema != nil {
		input = g.schema.Within(input, "output")
	}
	const description = "Ends the task with its result. Call it once, when all the work is done."
	return provider.Tool{Name: finishTool, Description: description, Schema: input}
}

// check returns the result in the input of a Finish call, or what is wrong with it. A result that is right
// as it stands is not touched.
func (g goal) check(input json.RawMessage) (protocol.Finish, error) {
	finish, err := g.checkAsWritten(input)
	if err == nil {
		return finish, nil
	}
	return g.checkAsWritten(toolargs.Conform(g.tool().Schema, input))
}

func (g goal) checkAsWritten(input json.RawMessage) (finish protocol.Finish, err error) {
	if len(g.outcomes) > 0 {
		finish.Outcome = gjson.GetBytes(input, "outcome").String()
		if !slices.Contains(g.outcomes, finish.Outcome) {
			return finish, fmt.Errorf("the outcome %.70q is not one of %s", finish.Outcome, marshal(g.outcomes))
		}
	}
	output := gjson.GetBytes(input, "output")
	finish.Output = clip.Text(output.String())
	if blank(finish.Output) {
		return finish, errors.New("the output is empty")
	}
	if g.schema != nil {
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

// outputIn returns the result in a reply that calls no tool, if that meets the goal. Some models cannot call
// tools, and answer a schema with the JSON alone. An outcome is never taken from text.
func (g goal) outputIn(text string) (output string, ok bool) {
	switch {
	case len(g.outcomes) > 0:
		return "", false
	case g.schema == nil:
		return text, true
	}
	output, err := g.validate(text)
	return output, err == nil
}

// validate holds JSON text to the schema, and returns it compact.
func (g goal) validate(output string) (string, error) {
	if err := g.schema.Check(output); err != nil {
		return "", errors.New(shorten(err.Error(), 1000))
	}
	return string(provider.Plain(json.RawMessage(output))), nil
}
