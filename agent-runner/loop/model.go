package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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
	if err := a.flushBeforeCall(ctx); err != nil {
		return err
	}
	s := &a.state
	wait := min(time.Until(s.Pause.Until), s.Pause.Length)
	if wait > 0 {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(wait):
		}
	}
	rs := s.Recovery
	rs.Compacting = rs.Compacting || a.nearsWindow()
	if rs.Compacting {
		return a.compact(ctx, rs)
	}
	a.fitMedia()
	contents, err := a.loadMedia(ctx)
	if err != nil {
		return err
	}
	request := a.request(rs, "", a.policy.Cap(rs, s.estimate()))
	request.System, request.Tools = s.System, s.Tools
	request.Messages, request.Contents = s.conversation(a.author()), contents
	request.Cache = true
	// Where the higher cap was refused, the reply that was discarded for it is replayed and not bought again.
	if request.MaxTokens == rs.Accepted && s.Discarded > 0 {
		request.Call = strconv.Itoa(s.Discarded)
	}
	reply, fault, err := a.send(ctx, request, a.replyWatcher())
	switch {
	case err != nil:
		return err
	case fault == nil:
		paused := reply.Stop == provider.Searching
		a.recordReply(reply, note{Native: reply.Native, Malformed: reply.Malformed, Paused: paused})
	default:
		a.recover(a.decide(rs, request, *fault), reply)
	}
	return nil
}

func (a *agent) request(rs recovery.State, suffix string, maxTokens int) provider.Request {
	return provider.Request{
		Model: a.policy.Model(rs), RunID: a.Assignment.RunID, Call: strconv.Itoa(a.state.Calls+1) + suffix,
		MaxTokens: maxTokens, Quirks: rs.Quirks,
	}
}

// author tells models apart, also when an AgentModel is edited between leases.
func (a *agent) author() string {
	model := a.policy.Model(a.state.Recovery)
	return model.Name + " " + model.API + " " + model.ID
}

// send returns a reply, its fault if it is of no use, or an error that ends the lease's work. watch may be nil.
func (a *agent) send(
	ctx context.Context, request provider.Request, watch func() io.Writer,
) (provider.Reply, *providererror.Fault, error) {
	reply, err := a.whileCheckpointing(ctx, func(ctx context.Context) (provider.Reply, error) {
		transport := protocol.ModelTransport{Session: a.Session, Model: request.Model.Name, Watch: watch}
		reply, err := provider.Call(ctx, transport, request)
		// A request that is too large for the gateway is compacted like one that is too large for the model.
		refused, ok := errors.AsType[*protocol.RefusedError](err)
		if ok && refused.Status == http.StatusRequestEntityTooLarge {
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
		return &providererror.Fault{Class: providererror.Overflow,
			Words: "the reply reached the end of the context window"}
	case reply.Stop == provider.Refused:
		words := cmp.Or(reply.Refusal, reply.Text, "it gave no reason")
		return &providererror.Fault{Class: providererror.Refused, Words: providererror.OneLine(words)}
	case len(reply.Calls) == 0 && blank(reply.Text) && reply.Stop != provider.Searching:
		return &providererror.Fault{Class: providererror.Empty}
	}
	return nil
}

// whileCheckpointing saves the files during a model call, when no tool runs, so that a turn does not wait for it.
func (a *agent) whileCheckpointing(
	ctx context.Context, call func(context.Context) (provider.Reply, error),
) (provider.Reply, error) {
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
	// If the reply is there already, the checkpoint's entry is written together with it.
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
	author := a.author()
	if author != a.state.Author {
		n.Author = author
	}
	n.Tokens = a.state.tokensAfter(reply)
	// The journal has the names that were meant, so that approvals and all else go by those.
	for i, call := range reply.Calls {
		reply.Calls[i].Name = resolveTool(call.Name, a.state.Tools)
	}
	turn := a.state.Turn + 1
	a.record(protocol.Entry{Kind: protocol.EntryAssistant, Turn: turn, Text: reply.Text, Calls: reply.Calls,
		Searched: reply.Searched}, n)
}

func (a *agent) decide(rs recovery.State, request provider.Request, fault providererror.Fault) recovery.Step {
	_, freed := planCompaction(a.state.Messages, a.policy.Window(rs), true)
	return recovery.Decide(a.policy, rs, recovery.Call{Fault: fault, Cap: request.MaxTokens,
		Estimate: a.state.estimate(), Compactable: freed > 0, Jitter: rand.Float64(),
		Media: loadOf(mediaOf(request.Messages)...).count, NewMedia: len(unseenMedia(request.Messages)) > 0})
}

// recover carries out a step. reply is the one at fault, if there was one.
func (a *agent) recover(step recovery.Step, reply provider.Reply) {
	// Of a reply that was cut off, only the text is kept: its calls and its reasoning may be incomplete.
	piece := provider.Reply{Text: reply.Text, Searched: reply.Searched, InputTokens: reply.InputTokens}
	piece.OutputTokens = len(reply.Text) / bytesPerToken
	droppedCall := len(reply.Calls) > 0
	switch step.Action {
	case recovery.Fail:
		fail := &protocol.Fail{Reason: step.Reason, Message: step.Message, Final: step.Final, Transient: step.Transient}
		if step.Reason == protocol.ReasonOutputTruncated {
			a.recordReply(piece, note{Cut: true, NotOutput: droppedCall, Fail: fail})
		}
		// Any other failure leaves the conversation as it was. The request that ends the attempt is its record.
		a.state.Fail = fail
	case recovery.Continue:
		a.recordReply(piece, note{Cut: true, NotOutput: droppedCall})
		a.recordStep(step, note{})
		if droppedCall {
			a.say(smallerPrompt, note{})
		} else {
			a.say(continuePrompt, note{})
		}
	case recovery.DropMedia:
		a.recordStep(step, note{MediaDrop: a.state.refusedMedia()})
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
	turn := a.state.Turn + 1
	a.record(protocol.Entry{Kind: protocol.EntryRecovery, Turn: turn, Reason: step.Reason, Text: step.Message}, n)
}
