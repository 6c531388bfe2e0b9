package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/recovery"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/providererror"
)

// callModel makes one call, and journals either its reply or a recovery step.
func (a *agent) callModel(ctx context.Context) error {
	if err := a.flush(ctx); err != nil {
		return err
	}
	s := &a.state
	if wait := min(time.Until(s.Pause.Until), s.Pause.Length); wait > 0 {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(wait):
		}
	}
	rs := s.Recovery
	if rs.Compacting = rs.Compacting || a.nearsWindow(); rs.Compacting {
		return a.compact(ctx, rs)
	}
	request := a.request(rs, "", a.policy.Cap(rs, s.estimate()))
	request.System, request.Tools, request.Messages, request.Cache = s.System, s.Tools, s.conversation(a.author()), true
	// Where the higher cap was refused, the reply that was discarded for it is replayed and not bought again.
	if request.MaxTokens == rs.Accepted && s.Discarded > 0 {
		request.Call = strconv.Itoa(s.Discarded)
	}
	reply, wrong, err := a.send(ctx, request)
	switch {
	case err != nil:
		return err
	case wrong == nil:
		a.recordReply(reply, note{Native: reply.Native, Malformed: reply.Malformed})
	default:
		a.recover(a.decide(rs, request, *wrong), reply)
	}
	return nil
}

func (a *agent) request(rs recovery.State, suffix string, maxTokens int) provider.Request {
	return provider.Request{Model: a.policy.Model(rs), RunID: a.Assignment.RunID, Call: strconv.Itoa(a.state.Calls+1) + suffix,
		MaxTokens: maxTokens, Quirks: rs.Quirks}
}

// author tells models apart, also when an AgentModel is edited between leases.
func (a *agent) author() string {
	model := a.policy.Model(a.state.Recovery)
	return model.Name + " " + model.API + " " + model.ID
}

// send returns a reply, its fault if it is of no use, or an error that ends the lease's work.
func (a *agent) send(ctx context.Context, request provider.Request) (provider.Reply, *providererror.Fault, error) {
	reply, err := a.whileCheckpointing(ctx, func(ctx context.Context) (provider.Reply, error) {
		reply, err := provider.Call(ctx, protocol.ModelTransport{Session: a.Session, Model: request.Model.Name}, request)
		if refused, ok := errors.AsType[*protocol.RefusedError](err); ok && refused.Status == http.StatusRequestEntityTooLarge {
			err = &provider.Error{Status: refused.Status, Body: refused.Message}
		}
		return reply, err
	})
	if failure, ok := errors.AsType[*provider.Error](err); ok {
		return reply, new(providererror.OfError(failure.Status, failure.Header, failure.Body, time.Now())), nil
	}
	return reply, faultIn(reply), err
}

func faultIn(reply provider.Reply) *providererror.Fault {
	switch {
	case reply.Stop == provider.Length && reply.FilledWindow > 0:
		return &providererror.Fault{Class: providererror.Truncated, Window: reply.FilledWindow,
			Words: fmt.Sprintf("the reply reached the end of the context window of %d tokens", reply.FilledWindow)}
	case reply.Stop == provider.Length:
		return &providererror.Fault{Class: providererror.Truncated}
	case reply.Stop == provider.Paused:
		return &providererror.Fault{Class: providererror.Paused}
	case reply.Stop == provider.WindowFull:
		return &providererror.Fault{Class: providererror.Overflow, Words: "the reply reached the end of the context window"}
	case reply.Stop == provider.Refused:
		return &providererror.Fault{Class: providererror.Refused, Words: providererror.OneLine(cmp.Or(reply.Refusal, reply.Text, "it gave no reason"))}
	case len(reply.Calls) == 0 && blank(reply.Text):
		return &providererror.Fault{Class: providererror.Empty}
	}
	return nil
}

// whileCheckpointing saves the files during a model call, when no tool runs, so that a turn does not wait for it.
func (a *agent) whileCheckpointing(ctx context.Context, call func(context.Context) (provider.Reply, error)) (provider.Reply, error) {
	if !a.checkpointDue() {
		return call(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var reply provider.Reply
	done := make(chan error, 1)
	go func() {
		var err error
		reply, err = call(ctx)
		done <- err
	}()
	err := a.checkpoint(ctx)
	if err == nil && len(done) == 0 {
		err = a.flush(ctx)
	}
	if err != nil {
		return provider.Reply{}, err
	}
	err = <-done
	return reply, err
}

func (a *agent) recordReply(reply provider.Reply, n note) {
	if author := a.author(); author != a.state.Author {
		n.Author = author
	}
	if reply.InputTokens > 0 {
		n.Tokens = reply.InputTokens + reply.OutputTokens
	}
	a.record(protocol.Entry{Kind: protocol.EntryAssistant, Turn: a.state.Turn + 1, Text: reply.Text, Calls: reply.Calls}, n)
}

func (a *agent) decide(rs recovery.State, request provider.Request, wrong providererror.Fault) recovery.Step {
	_, freed := planCompaction(a.state.Messages, a.policy.Window(rs), true)
	return recovery.Decide(a.policy, rs, recovery.Call{Fault: wrong, Cap: request.MaxTokens,
		Estimate: a.state.estimate(), Compactable: freed > 0, Jitter: rand.Float64()})
}

// recover carries out a step. reply is the one at fault, if there was one.
func (a *agent) recover(step recovery.Step, reply provider.Reply) {
	// Of a reply that was cut off, only the text is kept: its calls and its reasoning may be incomplete.
	piece := provider.Reply{Text: reply.Text, InputTokens: reply.InputTokens, OutputTokens: len(reply.Text) / bytesPerToken}
	droppedCall := len(reply.Calls) > 0
	switch step.Action {
	case recovery.Fail:
		fail := &protocol.Fail{Reason: step.Reason, Message: step.Message, Final: step.Final, Transient: step.Transient}
		if step.Reason == recovery.OutputTruncated {
			a.recordReply(piece, note{Cut: true, Aside: droppedCall, Fail: fail})
		}
		// Any other failure leaves the conversation as it was. The request that ends the attempt is its record.
		a.state.Fail = fail
	case recovery.Continue:
		a.recordReply(piece, note{Cut: true, Aside: droppedCall})
		a.recordStep(step, note{})
		if droppedCall {
			a.say(smallerPrompt, note{})
		} else {
			a.say(continuePrompt, note{})
		}
	case recovery.Remind:
		a.recordStep(step, note{})
		a.say(emptyPrompt, note{})
	default:
		n := note{Strip: step.Action == recovery.Strip}
		if step.Wait > 0 {
			n.Pause = pause{Until: time.Now().Add(step.Wait), Length: step.Wait}
		}
		a.recordStep(step, n)
	}
}

func (a *agent) recordStep(step recovery.Step, n note) {
	n.Recovery = &step.State
	a.record(protocol.Entry{Kind: protocol.EntryRecovery, Turn: a.state.Turn + 1, Reason: step.Reason, Text: step.Message}, n)
}
