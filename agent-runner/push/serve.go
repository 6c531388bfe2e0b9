// Package push delivers stored files to a Git repository.
//
// It has the repository's credential, and all that it reads from the store may have been written by a model. So it
// never runs git in an agent's repository. It makes one of its own from the clone as that was before any task, and
// applies to it the changes that a diff of the stored files shows. Of the agent's repository it takes only objects,
// through a fetch that hashes and checks each. No config, hook, alternate, graft or ref of the agent's is ever copied.
package push

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"belay.dev/belay/agent-runner/leases"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/workspace"
	"belay.dev/belay/internal/protocol"
)

// Pusher is what push tasks have from their Pod.
type Pusher struct {
	// SecretDir has the keys of the Git Secret as files, if there is one.
	SecretDir string
	Env       []string
	// Secrets may be nil.
	Secrets *redact.Secrets
	// Backoff is the first wait for a server that has failed, which then doubles. Defaults to 2s.
	Backoff time.Duration
}

// Serve does the Pod's tasks until ctx ends or the gateway turns the Pod away.
func (p Pusher) Serve(ctx context.Context, client *protocol.Client) error {
	return leases.Serve(ctx, client, func(ctx context.Context, a protocol.Assignment) (reported bool) {
		log := slog.With("task", a.Task, "run", a.RunID)
		log.Info("push started")
		defer log.Info("push left")
		session := protocol.Session{Client: client, Lease: a.Lease}
		pushed, err := p.Push(ctx, a, session, session.Store())
		if ctx.Err() != nil || errors.Is(err, protocol.ErrLeaseLost) {
			return false
		}
		if _, err := session.Ask(ctx, p.ending(pushed, err)); err != nil {
			log.Error("the end was not reported", "cause", err)
			return false
		}
		return true
	})
}

// ending returns the request that ends an attempt.
func (p Pusher) ending(pushed protocol.Pushed, err error) protocol.Request {
	if err == nil {
		output, _ := json.Marshal(pushed) // It has only texts.
		return protocol.Request{Key: protocol.KeyEnd, Finish: &protocol.Finish{Output: string(output)}}
	}
	message := protocol.Cut(p.Secrets.Values().String(err.Error()), 2048)
	fail := &protocol.Fail{Reason: protocol.ReasonPushFailed, Message: message, Final: isLasting(err)}
	if failure, hasReason := errors.AsType[Failure](err); hasReason {
		fail.Reason = failure.Reason
	}
	return protocol.Request{Key: protocol.KeyEnd, Fail: fail}
}

// Failure is an error with the reason that its task is to show. Other errors show as PushFailed.
type Failure struct {
	Reason string
	Err    error
}

func (f Failure) Error() string { return f.Err.Error() }
func (f Failure) Unwrap() error { return f.Err }

// lasting returns an error that another attempt would meet again.
func lasting(format string, args ...any) error {
	return workspace.LastingError{Err: fmt.Errorf(format, args...)}
}

func isLasting(err error) bool {
	_, is := errors.AsType[workspace.LastingError](err)
	return is
}
