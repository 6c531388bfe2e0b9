// Package loop is the built-in agent: it calls a model and its tools in turn, and journals each step.
package loop

import (
	"context"

	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

// Config is one lease on one attempt.
type Config struct {
	Assignment protocol.Assignment
	Session    protocol.Session
	// Tools are those that act in the Pod, already narrowed to the agent's.
	Tools []tools.Tool
	// Checkpoint saves the workspace's files. It is nil where none are saved.
	Checkpoint func(context.Context) (id string, err error)
}

// Run works on the attempt until it has ended it. It returns an error only for a lost lease, an
// ended ctx, or a refusal by the gateway that it could not report.
func Run(ctx context.Context, config Config) error {
	_, err := config.Session.Ask(ctx, protocol.Request{Key: protocol.KeyEnd, Fail: &protocol.Fail{
		Reason: "NoLoop", Message: "this runner has no agent loop", Final: true}})
	return err
}
