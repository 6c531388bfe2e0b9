package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/toolargs"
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
func Guard(secrets *redact.Secrets, run func(context.Context, json.RawMessage) (string, error)) RunFunc {
	return func(ctx context.Context, input json.RawMessage) (result Result) {
		var text string
		var err error
		defer func() {
			cause := recover()
			if cause != nil {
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

// define returns a tool whose function gets its arguments decoded.
func define[In any](
	tool Tool, parameters toolargs.Parameters, run func(Workspace, context.Context, In) (string, error),
) builtin {
	tool.Schema = parameters.Schema()
	return builtin{tool, func(w Workspace, ctx context.Context, input json.RawMessage) (string, error) {
		in, err := toolargs.Decode[In](parameters, input)
		if err != nil {
			return "", err
		}
		return run(w, ctx, in)
	}}
}
