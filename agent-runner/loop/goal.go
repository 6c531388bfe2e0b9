package loop

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/internal/protocol"
)

// A goal is what a task's result must be like.
type goal struct {
	outcomes []string
	schema   json.RawMessage
	validate func(output string) (string, error)
}

// OutputCheck returns the function that holds JSON text to a task's outputSchema and returns it
// compact. It is nil where there is no schema. A schema that cannot be checked fails the task.
func OutputCheck(a protocol.Assignment) (check func(output string) (string, error), fail *protocol.Fail) {
	if len(a.OutputSchema) == 0 {
		return nil, nil
	}
	schema, err := resolve(a.OutputSchema)
	if err != nil {
		return nil, &protocol.Fail{Reason: "InvalidOutputSchema", Final: true,
			Message: "outputSchema is not a JSON Schema that can be checked: " + err.Error()}
	}
	return func(output string) (string, error) {
		var value any
		if err := json.Unmarshal([]byte(output), &value); err != nil {
			return "", fmt.Errorf("the output is not JSON: %w", err)
		}
		if err := schema.Validate(value); err != nil {
			return "", fmt.Errorf("the output does not meet its schema: %s", shorten(err.Error(), 1000))
		}
		return string(provider.Plain(json.RawMessage(output))), nil
	}, nil
}

func resolve(raw json.RawMessage) (*jsonschema.Resolved, error) {
	var schema jsonschema.Schema
	if err := json.Unmarshal(raw, &schema); err != nil {
		return nil, err
	}
	// The library finds out that it does not know a draft only when it validates.
	draft, err := (&jsonschema.Schema{Schema: schema.Schema}).Resolve(nil)
	if err == nil {
		err = draft.Validate(nil)
	}
	if err != nil {
		return nil, err
	}
	if circular(gjson.ParseBytes(raw)) {
		return nil, errors.New("a $ref leads back to itself")
	}
	return schema.Resolve(nil)
}

func (g goal) needsFinish() bool { return len(g.outcomes) > 0 || g.validate != nil }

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
	if g.validate != nil {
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

// circular reports whether some part of a schema refers back to itself for the same value, which
// would make the library recurse until the process dies.
func circular(root gjson.Result) bool {
	// open holds the references being followed as true, and those found sound as false.
	open := map[string]bool{}
	var follows, within func(gjson.Result) bool
	follows = func(schema gjson.Result) bool {
		if ref, ok := strings.CutPrefix(schema.Get("$ref").Str, "#"); ok {
			following, seen := open[ref]
			if open[ref] = following || !seen; following || !seen && follows(pointee(root, ref)) {
				return true
			}
			open[ref] = false
		}
		return slices.ContainsFunc([]string{"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}, func(key string) bool {
			return slices.ContainsFunc(schema.Get(key).Array(), follows)
		})
	}
	within = func(value gjson.Result) bool {
		return value.Type == gjson.JSON && (follows(value) || slices.ContainsFunc(value.Get("@values").Array(), within))
	}
	return within(root)
}

// pointee follows a JSON Pointer. An anchor leads nowhere.
func pointee(value gjson.Result, pointer string) gjson.Result {
	pointer, _ = url.PathUnescape(pointer)
	steps := strings.Split(pointer, "/")
	if steps[0] != "" {
		return gjson.Result{}
	}
	for _, step := range steps[1:] {
		value = value.Get(gjson.Escape(strings.NewReplacer("~1", "/", "~0", "~").Replace(step)))
	}
	return value
}
