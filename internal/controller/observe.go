package controller

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/modelcall/agentmodel"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
)

// progressEvery is the shortest time between writes of status that show only progress.
const progressEvery = 2 * time.Second

// owned returns the options that list a scope's objects from the cache, which must not be changed.
func (p *pass) owned() []client.ListOption {
	return []client.ListOption{client.InNamespace(p.root.GetNamespace()),
		client.MatchingFields{ownerIndex: string(p.uid)}, client.UnsafeDisableDeepCopy}
}

// observeSpec reads what the user wants.
func (p *pass) observeSpec(ctx context.Context) error {
	if p.generation != p.root.GetGeneration() {
		p.generation = p.root.GetGeneration()
		p.spec, p.invalid = p.root.compile()
		clear(p.templates)
	}
	w, controls := &p.world, p.root.controls()
	w.Spec, w.Invalid, w.Lone = p.spec, p.invalid, p.root.task != nil
	w.Suspend, w.Cancel, w.Request = controls.Suspend, controls.Cancel, p.root.request()
	if err := p.rejectMisread(ctx); err != nil {
		return err
	}
	p.reject(p.state.CheckEdit(p.spec))
	p.checkPrices(ctx, controls.Budget)
	if w.Lone {
		if err := p.observeBlockers(ctx); err != nil {
			return err
		}
	}
	if !p.state.Pending(w.Request) || w.Request.Action != v1alpha1.ActionRewind || p.state.Spec == nil {
		return nil
	}
	if err := p.recall(ctx); err != nil {
		return err
	}
	marks, err := p.Journal.Marks(ctx, string(p.uid), p.state.RewindRuns(*w.Request))
	for _, mark := range marks {
		w.Marks = append(w.Marks, plan.Mark(mark))
	}
	return err
}

func (p *pass) reject(err error) {
	if err != nil && p.world.Invalid == nil {
		p.world.Spec, p.world.Invalid = nil, err
	}
}

// observeBlockers reads the AgentTasks that a lone task is blocked by.
func (p *pass) observeBlockers(ctx context.Context) (err error) {
	get := func(name string) *v1alpha1.AgentTask {
		task := &v1alpha1.AgentTask{}
		failure := p.Client.Get(ctx, client.ObjectKey{Namespace: p.root.GetNamespace(), Name: name}, task, client.UnsafeDisableDeepCopy)
		err = errors.Join(err, client.IgnoreNotFound(failure))
		return task
	}
	p.reject(plan.CheckCycle(p.root.GetName(), func(name string) []string {
		// What has a result holds nobody up, so a long finished chain is not walked again.
		if task := get(name); name == p.root.GetName() || task.Status.Phase != v1alpha1.Completed || task.Status.ObservedGeneration != task.Generation {
			return task.Spec.BlockedBy
		}
		return nil
	}))
	p.world.External = map[string]plan.External{}
	for _, name := range p.root.task.Spec.BlockedBy {
		if task := get(name); task.UID != "" {
			p.world.External[name] = external(task)
		}
	}
	return err
}

func external(task *v1alpha1.AgentTask) plan.External {
	status := task.Status
	if status.ObservedGeneration != task.Generation {
		return plan.External{UID: task.UID, Phase: v1alpha1.Pending}
	}
	event := cmp.Or(status.Outcome, v1alpha1.EventDone)
	if status.Phase != v1alpha1.Completed {
		event = string(status.Phase)
	}
	return plan.External{UID: task.UID, Round: status.Round, Phase: status.Phase,
		Passed: status.Phase == v1alpha1.Completed && plan.Passes(task.Spec.Work, status.Outcome),
		Result: protocol.Result{Task: task.Name, Subject: task.Spec.Subject, RunID: status.RunID, Event: event, Output: status.Output}}
}

// observeInbox reads what runners have asked, and then what their calls have used, so that a task's
// last status has its last call.
func (p *pass) observeInbox(ctx context.Context) error {
	inbox, err := p.Journal.Inbox(ctx, string(p.uid))
	if err != nil {
		return err
	}
	for _, request := range inbox {
		p.world.Inbox = append(p.world.Inbox, plan.Request(request))
	}

	due := p.world.Now.Sub(p.usageRead) >= progressEvery ||
		slices.ContainsFunc(inbox, func(r journal.Request) bool { return r.Budget })
	unread := p.memories.usageUnread(p.uid, due)
	if unread && !due {
		p.wakeAt(p.usageRead.Add(progressEvery))
	}
	if all := p.usageRead.IsZero() || unread && due; all || unread {
		usage, err := p.Journal.Usage(ctx, string(p.uid), all)
		if err != nil {
			return err
		}
		maps.Copy(p.usage, usage)
		if all {
			p.usageRead = p.world.Now
		}
	}
	var total journal.Usage
	p.world.Queued = map[string]time.Duration{}
	for ref, u := range p.usage {
		if total = total.Plus(u); u.Queued > 0 {
			p.world.Queued[ref.Run] = u.Queued
		}
	}
	p.world.Overspent = plan.Overspent(p.root.controls().Budget, total.Tokens(), total.Cost)
	return nil
}

// checkPrices rejects a cost budget where a model has no prices.
func (p *pass) checkPrices(ctx context.Context, budget v1alpha1.Budget) {
	if budget.Cost == "" || p.spec == nil {
		return
	}
	for _, agent := range p.spec.Source.Agents {
		// modelProblem reports a model that cannot be read.
		chain, _ := p.Models.Chain(ctx, p.root.GetNamespace(), p.spec.Agents[string(agent.Name)].ModelName())
		for _, model := range chain {
			p.reject(model.Unpriced(budget))
		}
	}
}

// modelProblem says why an agent cannot call its model.
func (p *pass) modelProblem(ctx context.Context, agent *plan.Agent) (string, error) {
	chain, err := p.Models.Chain(ctx, p.root.GetNamespace(), agent.ModelName())
	problem, unusable := errors.AsType[*agentmodel.UnusableError](err)
	switch {
	case !unusable:
		return "", err
	case len(chain) == 0 && problem.Reason == agentmodel.ReasonMissing && !agent.NeedsModel():
		return "", nil
	}
	return problem.Message, nil
}
