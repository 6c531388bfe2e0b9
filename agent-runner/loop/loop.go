// Package loop is the built-in agent: it calls a model and its tools in turn, and journals each step.
//
// What it does next depends only on its state, and its state only on the journal. So a resume sends
// the same request under the same name, and the gateway replays the reply that was paid for.
//
// The package's words:
//
//   - An entry is one step in the journal. Its note holds what the loop decided at that step.
//   - To record an entry is to apply it to the state. To flush is to send the recorded entries to the gateway.
//   - A turn is one whole reply of the model, with the results of its tool calls.
//   - A call is open until it has a result. It is started once it may have had an effect.
//
// A turn with one Bash call goes like this. The loop records the reply and a toolStart entry, flushes,
// and only then runs the command. It records the result, flushes again, and calls the model. A runner
// that finds a toolStart with no result does not run the command again, but tells the model.
package loop

import (
	"context"
	"errors"
	"fmt"
	"time"

	"belay.dev/belay/agent-runner/live"
	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/recovery"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/outputschema"
	"belay.dev/belay/internal/protocol"
)

// Config is one lease on one attempt.
type Config struct {
	Assignment protocol.Assignment
	Session    protocol.Session
	// Tools are those that act in the Pod, already narrowed to the agent's.
	Tools []tools.Tool
	// Memory is shared with the file tools. It may be nil.
	Memory *tools.Memory
	// Outputs is shared with the tools too. Without it, the results of a turn have no bound as a whole.
	Outputs *tools.Outputs
	// Survey looks around the workspace when a conversation begins. It is nil for an agent without one.
	Survey func(notesRoom int) tools.Place
	// Live shows replies and the output of commands as they come. It may be nil.
	Live *live.Task
	// Skills has those that one of the Tools loads.
	Skills tools.Skills
	// After is time.After if nil.
	After func(time.Duration) <-chan time.Time
	// Checkpoint saves the workspace's files. It is nil where none are saved.
	Checkpoint func(context.Context) (id string, err error)
	// Copy is set in an isolated workspace. ShowsFiles is true if the agent may see what is in its files unasked.
	Copy       Copy
	ShowsFiles bool
	// StopPrograms stops what the tools have left running, and returns once all that it wrote is on
	// disk. It is called before the attempt's end is reported, and may be nil.
	StopPrograms func() error
	// SaveOnStop has the files saved once more when the Pod is told to stop.
	SaveOnStop bool
}

// An agent is the loop at work on one Config.
type agent struct {
	Config
	journal
	policy recovery.Policy
	goal   goal
	// asked are the keys of the approvals that were asked for open calls under earlier leases.
	asked []string
	// checkedTurn is the last turn whose result was checked for conflict markers.
	checkedTurn int32
	// contents has the bytes of the images and PDFs that this lease has made or fetched.
	contents provider.Contents
}

// Run works on the attempt until it has ended it. It returns an error only if it has not.
func Run(ctx context.Context, config Config) error {
	a := &agent{Config: config, session: config.Session, contents: provider.Contents{},
		policy: recovery.Policy{Recovery: config.Assignment.Agent.Recovery, Models: config.Assignment.Models}}
	err := a.run(ctx)
	if err != nil && ctx.Err() != nil && !errors.Is(err, protocol.ErrLeaseLost) {
		return errors.Join(context.Cause(ctx), a.saveAfterStop(ctx))
	}
	if refused, ok := errors.AsType[*protocol.RefusedError](err); ok {
		fail := &protocol.Fail{Reason: protocol.ReasonGatewayRefused, Message: refused.Message}
		_, err = a.Session.Ask(ctx, protocol.Request{Key: protocol.KeyEnd, Fail: fail})
	}
	return err
}

func (a *agent) run(ctx context.Context) (err error) {
	if len(a.policy.Models) == 0 {
		return errors.New("the assignment names no model")
	}
	a.goal.outcomes, a.goal.meanings = a.Assignment.Outcomes, a.Assignment.OutcomeDescriptions
	a.goal.schema, err = outputschema.ForOutput(a.Assignment.OutputSchema)
	if err != nil {
		return err
	}
	fail := a.checkSearch()
	if fail != nil {
		_, err = a.Session.Ask(ctx, protocol.Request{Key: protocol.KeyEnd, Fail: fail})
		return err
	}
	s := &a.state
	limit := a.Assignment.Agent.MaxTurns
	err = a.open(ctx)
	for err == nil {
		switch {
		case a.mayTellLoss():
			a.tellLoss()
		case a.conflictIsUntold():
			a.tellConflict()
		case s.hasResult() && len(a.pending) > 0:
			err = a.flush(ctx)
		case s.hasResult() && a.hasUnheard():
			a.passOnTold()
		case a.mustCheckResolved():
			err = a.checkResolved(ctx)
		case s.Finish != nil || s.Fail != nil:
			return a.end(ctx, s.Finish, s.Fail)
		case len(s.Open) > 0:
			err = a.runCall(ctx)
		case len(s.Jobs) > 0 && (s.Waiting || s.answered()):
			err = a.awaitJobs(ctx)
		case s.answered():
			if output, ok := a.acceptAnswer(); ok {
				return a.end(ctx, &protocol.Finish{Output: output}, nil)
			}
		case s.Turn-s.FirstTurn >= limit:
			message := fmt.Sprintf("the agent did not finish in %d turns; retry to go on, or raise its maxTurns", limit)
			return a.end(ctx, nil, &protocol.Fail{Reason: protocol.ReasonMaxTurnsExceeded, Message: message})
		default:
			err = a.callModel(ctx)
		}
	}
	return err
}

// open reads the journal, and starts the conversation if there is none.
func (a *agent) open(ctx context.Context) error {
	history, err := a.load(ctx)
	if err != nil {
		return err
	}
	a.noteAsked(history.Approvals)
	a.listen(a.Assignment.Told)
	if history.Inherited {
		a.state.inherit(a.Assignment.From == nil || a.Assignment.From.Turn == 0, time.Now())
		a.snapshot()
		if a.state.Started != "" {
			a.interrupted(a.state.nextCall())
		}
	}
	if err := a.noteLoss(ctx); err != nil {
		return err
	}
	if a.state.Task == "" {
		a.begin()
	}
	// A journal need not say when its conversation began.
	if a.state.Files.Since.IsZero() {
		a.state.Files.Since = time.Now()
	}
	return a.collectJobs(ctx)
}

func (a *agent) end(ctx context.Context, finish *protocol.Finish, fail *protocol.Fail) error {
	// Tool results go to the journal first, since the steps after that may take long.
	if err := a.flush(ctx); err != nil {
		return err
	}
	if err := a.stopPrograms(); err != nil {
		return err
	}
	if err := a.lastCheckpoint(ctx); err != nil {
		return err
	}
	if err := a.flush(ctx); err != nil {
		return err
	}
	if finish != nil {
		finish.Heard = a.state.Heard
	}
	if err := a.handIn(ctx, finish); err != nil {
		return err
	}
	_, err := a.Session.Ask(ctx, protocol.Request{Key: protocol.KeyEnd, Finish: finish, Fail: fail})
	return err
}
