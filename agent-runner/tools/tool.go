// Package tools holds the tools that act inside the runner's Pod.
package tools

import (
	"context"
	"encoding/json"
)

// Tool is something that a model can call.
type Tool struct {
	Name        string
	Description string
	// Schema is the JSON Schema of the input, an object.
	Schema json.RawMessage
	// ReadOnly marks a tool that changes nothing, so that a call may be made again after a crash.
	ReadOnly bool
	Run      RunFunc
}

// RunFunc makes one call. It returns in bounded time, and within a grace period when ctx ends.
type RunFunc func(ctx context.Context, input json.RawMessage) Result

// Result is what the model is told. Text is valid UTF-8, not empty, and of bounded size.
type Result struct {
	Text    string
	IsError bool
	// Media are the images and PDFs that the Text names. A result that is an error has none.
	Media []Shown
}
