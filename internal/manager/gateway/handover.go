package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/modelcall/agentmodel"
	"belay.dev/belay/internal/protocol"
)

const (
	// outputPage is the most of one output that a model gets at a time.
	outputPage = 32 << 10
	// modelHandOver and commandHandOver bound all the outputs that a task starts with.
	modelHandOver   = 128 << 10
	commandHandOver = 32 << 20
)

// handOver completes an assignment with its models and the outputs of other tasks.
func (g *Gateway) handOver(ctx context.Context, lease journal.Lease) (protocol.Assignment, error) {
	a := lease.Assignment.Assignment
	a.Scope = lease.Scope
	chain, err := g.models.Chain(ctx, lease.Assignment.Root.Namespace, lease.Assignment.Model)
	if _, unusable := errors.AsType[*agentmodel.UnusableError](err); err != nil && !unusable {
		return a, err
	}
	for _, m := range chain {
		a.Models = append(a.Models, protocol.Model{Name: m.Name, API: string(m.Spec.API), ID: m.Spec.Model,
			ContextWindow: m.Spec.ContextWindow, MaxOutputTokens: m.Spec.MaxOutputTokens})
	}
	if len(chain) == 0 && len(a.Agent.Command) == 0 {
		return a, err
	}

	results, err := g.results(ctx, &a)
	if err != nil {
		return a, err
	}
	each, room := outputPage, modelHandOver
	if len(a.Agent.Command) > 0 {
		each, room = protocol.MaxOutput, commandHandOver
	} else if window := int(chain[0].Spec.ContextWindow); window > 0 {
		room = min(room, window) // about a quarter of it, at four bytes a token
	}
	for i, r := range results {
		share := min(each, room/(len(results)-i))
		if err := g.readOutput(ctx, r, share); err != nil {
			return a, err
		}
		room -= len(r.Output)
	}
	return a, nil
}

// results adds to the assignment the tasks that its blockers created, and returns all its results.
func (g *Gateway) results(ctx context.Context, a *protocol.Assignment) ([]*protocol.Result, error) {
	var upstream []protocol.Result
	for _, blocker := range a.Upstream {
		upstream = append(upstream, blocker)
		if blocker.RunID == "" {
			continue
		}
		created, err := g.journal.Created(ctx, blocker.RunID)
		if err != nil {
			return nil, err
		}
		for _, r := range created {
			r.Task = blocker.Task + "/" + r.Task
			upstream = append(upstream, r)
		}
	}
	a.Upstream = upstream

	var results []*protocol.Result
	for _, list := range [][]protocol.Result{a.Feedback, a.Upstream} {
		for i := range list {
			results = append(results, &list[i])
		}
	}
	if a.Previous != nil {
		results = append(results, a.Previous)
	}
	return results, nil
}

// readOutput fills in at most limit bytes of a result's output. It leaves what status had, if the
// task has been deleted with its journal.
func (g *Gateway) readOutput(ctx context.Context, r *protocol.Result, limit int) error {
	if r.FailedRun != "" {
		printed, err := g.journal.Printed(ctx, r.FailedRun)
		r.Output, r.Cut = printed.After(r.Output, limit)
		return err
	}
	if r.RunID != "" {
		output, err := g.journal.Output(ctx, r.RunID)
		if errors.Is(err, journal.ErrNotFound) {
			output = r.Output + "\n[The rest of this output, if there was more, has been deleted.]"
		} else if err != nil {
			return err
		}
		r.Output = output
	}
	r.Cut = len(r.Output) > limit
	r.Output = protocol.Cut(r.Output, limit)
	return nil
}

// handedOutput serves TaskOutput for a result that was handed over, which any agent may read.
func (g *Gateway) handedOutput(ctx context.Context, lease journal.Lease, args protocol.TaskOutput) (protocol.Reply, bool, error) {
	results, err := g.results(ctx, &lease.Assignment.Assignment)
	i := slices.IndexFunc(results, func(r *protocol.Result) bool { return r.Task == args.TaskID })
	if err != nil || i < 0 {
		return protocol.Reply{}, false, err
	}
	err = g.readOutput(ctx, results[i], protocol.MaxBody)
	return protocol.Reply{Text: fmt.Sprintf("Task %s ended with %s.\n%s", args.TaskID, results[i].Event, page(results[i].Output, args.Offset))}, true, err
}

// page returns the part of an output that starts at a byte, and says how to read on.
func page(output string, offset int) string {
	offset = len(protocol.Cut(output, max(offset, 0)))
	text := protocol.Cut(output[offset:], outputPage)
	if next := offset + len(text); next < len(output) {
		text += fmt.Sprintf("\n[Bytes %d to %d of %d. Call TaskOutput with offset %d for more.]", offset, next, len(output), next)
	}
	return text
}
