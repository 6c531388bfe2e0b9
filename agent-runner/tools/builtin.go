package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/toolargs"
)

// Workspace is where one task's tools act.
type Workspace struct {
	// Dir is an absolute path.
	Dir       string
	Processes *process.Group
	Secrets   *redact.Secrets
	// Memory is shared with the loop. It may be nil.
	Memory *Memory
	// Outputs is shared with the loop too, and may be nil.
	Outputs *Outputs
	// Mounts are the agent's folders outside the workspace, which may be read.
	Mounts []string
	// ReadsAnywhere lets the tools that only read reach every file that the agent's programs can.
	ReadsAnywhere bool
	// IsCopy is true in an isolated workspace, where Dir ends with its Pod and a background job gets another copy.
	IsCopy bool
}

var builtins = []builtin{bash, read, write, edit, glob, grep, webFetch, readOutput}

// Tools returns those of the named tools that act in the Pod, always in the same order.
func (w Workspace) Tools(names []string) []Tool {
	var tools []Tool
	for _, b := range builtins {
		if slices.Contains(names, b.Name) {
			tools = append(tools, w.bind(b))
		}
	}
	return tools
}

func (w Workspace) bind(b builtin) Tool {
	if w.IsCopy && b.Name == bashName {
		b.Schema = bashParametersWith(jobOnCopy).Schema()
	}
	b.Run = Guard(w.Secrets, w.Outputs, func(ctx context.Context, input json.RawMessage) (string, error) {
		return b.run(w, ctx, input)
	})
	return b.Tool
}

// Guard makes a Tool's Run of any function: the text is redacted, valid and bounded, and an error
// or a panic is told to the model, after any text.
func Guard(
	secrets *redact.Secrets, outputs *Outputs, run func(context.Context, json.RawMessage) (string, error),
) RunFunc {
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
			result = Result{Text: outputs.Fit(secrets.Values().String(text), outputs.room()), IsError: err != nil}
			shown := outputs.takeShown()
			if err == nil {
				result.Media = shown
			}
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
		err = cmp.Or(parameters.CheckNames(input), err)
		if err != nil {
			return "", err
		}
		return run(w, ctx, in)
	}}
}
