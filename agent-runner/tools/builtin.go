package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/redact"
)

const (
	// maxText is how much a tool shows before it says that there is more.
	maxText = 32 << 10
	// maxResult bounds a Result, with room for such notes.
	maxResult = maxText + 4<<10
)

// Workspace is where one task's tools act.
type Workspace struct {
	// Dir is an absolute path.
	Dir       string
	Processes *process.Group
	Secrets   *redact.Secrets
	// Memory is shared with the loop. It may be nil.
	Memory *Memory
}

var builtins = []builtin{bash, read, write, edit, glob, grep}

// Tools returns those of the named tools that act in the Pod, always in the same order.
func (w Workspace) Tools(names []string) []Tool {
	var tools []Tool
	for _, b := range builtins {
		if slices.Contains(names, b.Name) {
			b.Run = Guard(w.Secrets, func(ctx context.Context, input json.RawMessage) (string, error) {
				return b.run(w, ctx, input)
			})
			tools = append(tools, b.Tool)
		}
	}
	return tools
}

// Guard makes a Tool's Run of any function: the text is redacted, valid and bounded, and an error
// or a panic is told to the model, after any text.
func Guard(secrets *redact.Secrets, run func(context.Context, json.RawMessage) (string, error)) func(context.Context, json.RawMessage) Result {
	return func(ctx context.Context, input json.RawMessage) (result Result) {
		var text string
		var err error
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("the tool crashed: %v", cause)
			}
			if err != nil {
				text = strings.TrimLeft(strings.TrimRight(text, "\n")+"\n"+err.Error(), "\n")
			}
			if strings.TrimSpace(text) == "" {
				text = "(no output)"
			}
			kept := clip.Buffer{Head: maxResult / 2, Tail: maxResult / 2}
			_, _ = kept.Write([]byte(secrets.Values().String(text)))
			result = Result{Text: kept.String(), IsError: err != nil}
		}()
		text, err = run(ctx, input)
		return result
	}
}

type builtin struct {
	Tool
	run func(Workspace, context.Context, json.RawMessage) (string, error)
}

// define derives a tool's schema from its input type, and holds each call to it. Models add
// arguments of their own and send null for those they leave out, so both are let through.
func define[In any](tool Tool, run func(Workspace, context.Context, In) (string, error)) builtin {
	schema := must(jsonschema.For[In](nil))
	schema.AdditionalProperties = nil
	tool.Schema = must(json.Marshal(schema))
	resolved := must(schema.Resolve(nil))
	return builtin{tool, func(w Workspace, ctx context.Context, input json.RawMessage) (string, error) {
		var fields map[string]any
		if json.Unmarshal(input, &fields) != nil {
			return "", errors.New("the input is not a JSON object")
		}
		maps.DeleteFunc(fields, func(_ string, value any) bool { return value == nil })
		var in In
		err := resolved.Validate(fields)
		if err == nil {
			err = json.Unmarshal(input, &in)
		}
		if err != nil {
			return "", fmt.Errorf("the input does not fit the schema of %s: %w", tool.Name, err)
		}
		return run(w, ctx, in)
	}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
