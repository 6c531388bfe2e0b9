package controller

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
)

// usageReader is the part that reads what the scope's model calls have used.
type usageReader struct {
	// changed is set by the journal whenever a call ends.
	changed *atomic.Bool
	byRun   map[journal.Ref]journal.Usage
	// allRead is when the usage of all runs was last read. In between, only that of runs with a lease is.
	allRead time.Time

	// total and byTask, which goes by the names of AgentTasks, are the sums of byRun.
	total  journal.Usage
	byTask map[string]journal.Usage
}

// observe comes after the inbox is read, so that a task's last status has its last call.
func (r *usageReader) observe(ctx context.Context, p *pass, state *plan.State, world *plan.World) error {
	if err := r.read(ctx, p, world.Inbox); err != nil {
		return err
	}
	r.total, r.byTask = journal.Usage{}, map[string]journal.Usage{}
	world.Queued = map[string]time.Duration{}
	for ref, usage := range r.byRun {
		r.total = r.total.Plus(usage)
		r.byTask[ref.Task] = r.byTask[ref.Task].Plus(usage)
		if usage.Queued > 0 {
			world.Queued[ref.Run] = usage.Queued
		}
	}
	world.Overspent = plan.Overspent(p.root.controls().Budget, r.total.Tokens(), r.total.Cost)
	if err := observeModelBudgets(ctx, p, state, world); err != nil {
		return err
	}
	return observeSaving(ctx, p, state, world)
}

// observeSaving reads how long command agents have waited for their checkpoints.
func observeSaving(ctx context.Context, p *pass, state *plan.State, world *plan.World) (err error) {
	isCommand := func(agent v1alpha1.NamedAgent) bool { return len(agent.Command) > 0 }
	if state.Spec != nil && state.Spec.Checkpoints() && slices.ContainsFunc(state.Spec.Spec.Agents, isCommand) {
		world.Saving, err = p.Journal.SavingTimes(ctx, p.scopeID())
	}
	return err
}

func (r *usageReader) read(ctx context.Context, p *pass, inbox []plan.Request) error {
	asksForBudget := slices.ContainsFunc(inbox, func(request plan.Request) bool { return request.Budget })
	all := r.byRun == nil || asksForBudget || p.now.Sub(r.allRead) >= progressEvery
	var changed bool
	if all {
		changed = r.changed.Swap(false)
	} else {
		changed = r.changed.Load()
	}
	if !changed && r.byRun != nil {
		return nil
	}

	usage, err := p.Journal.Usage(ctx, p.scopeID(), all)
	if err != nil {
		return err
	}
	if r.byRun == nil {
		r.byRun = map[journal.Ref]journal.Usage{}
	}
	maps.Copy(r.byRun, usage)
	if all {
		r.allRead = p.now
	} else {
		p.wakeAt(r.allRead.Add(progressEvery))
	}
	return nil
}

func apiUsage(u journal.Usage) v1alpha1.Usage {
	usage := v1alpha1.Usage{Calls: u.Calls, InputTokens: u.Input, OutputTokens: u.Output,
		CacheReadTokens: u.CacheRead, CacheWriteTokens: u.CacheWrite, TotalTokens: u.Tokens(), Cost: apiCost(u.Cost)}
	if queued := u.Queued.Round(time.Millisecond); queued > 0 {
		usage.Queued = queued.String()
	}
	return usage
}

// apiCost returns a cost as status shows it, and "" for none.
func apiCost(cost float64) string {
	const decimals = 6
	if cost <= 0 {
		return ""
	}
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(cost, 'f', decimals, 64), "0"), ".")
}
