package templates

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/templateplan"
)

// messageLength bounds what is kept of why a trigger started no run.
const messageLength = 1024

var errNotLeading = errors.New("another manager may have become the leader")

// startRuns settles the triggers that wait, in their order.
func (p *pass) startRuns(ctx context.Context) error {
	triggers, err := p.Journal.OldestTriggers(ctx, p.key, journal.TriggerWaiting, batch)
	if err != nil {
		return p.journalFailed(err)
	}
	p.unsettled = map[string]bool{}
	for _, trigger := range triggers {
		p.unsettled[trigger.Run] = true
	}
	if len(triggers) == 0 {
		return nil
	}
	p.wakeAt(p.now)

	// The manager that took a delivery may know a later version of the template than this one's cache.
	live := *p
	if err := live.readTemplate(ctx, p.Live); err != nil {
		return err
	}
	var settled []journal.Trigger
	for i, trigger := range triggers {
		var refusal *templateplan.Refusal
		refusal, err = live.start(ctx, trigger, triggers[i+1:])
		if err != nil {
			p.holdUp = &templateplan.Refusal{
				Reason:  v1alpha1.ReasonCreateFailed,
				Message: fmt.Sprintf("%s waits to start its run: %v", trigger.Source, err),
			}
			break
		}
		if refusal != nil {
			trigger.Reason, trigger.Message = refusal.Reason, plan.OneLine(refusal.Message, messageLength)
		}
		settled = append(settled, trigger)
	}
	p.runs, p.runsAreLive = live.runs, live.runsAreLive
	return errors.Join(err, p.journalFailed(p.Journal.AdvanceTriggers(ctx, settled, journal.TriggerSettled)))
}

// start creates a trigger's run, or returns why not. After an error the trigger is to be tried again.
func (p *pass) start(
	ctx context.Context, trigger journal.Trigger, later []journal.Trigger,
) (*templateplan.Refusal, error) {
	run, err := p.newRun(ctx, trigger, later)
	if err == nil {
		err = p.create(ctx, run)
	}
	refusal, isRefused := errors.AsType[*templateplan.Refusal](err)
	if !isRefused {
		return nil, err
	}
	// A manager may have created the run and died, and then the trigger has started it whatever has changed since.
	err = p.Live.Get(ctx, client.ObjectKey{Namespace: p.key.Namespace, Name: trigger.Run}, &v1alpha1.AgentWorkflow{})
	if apierrors.IsNotFound(err) {
		return refusal, nil
	}
	return nil, err
}

// newRun returns the run to create. The error is a Refusal if there is to be none.
func (p *pass) newRun(
	ctx context.Context, trigger journal.Trigger, later []journal.Trigger,
) (*v1alpha1.AgentWorkflow, error) {
	refuse := func(reason, message string) (*v1alpha1.AgentWorkflow, error) {
		return nil, &templateplan.Refusal{Reason: reason, Message: message}
	}
	ofSameSchedule := func(other journal.Trigger) bool { return other.Schedule == trigger.Schedule }
	switch {
	case p.template == nil:
		return refuse(v1alpha1.ReasonTemplateDeleted, "the template was deleted")
	case p.template.Spec.Suspend && !trigger.ByHand:
		return refuse(v1alpha1.ReasonSuspended, "the template was suspended")
	case p.fault != nil:
		return refuse(v1alpha1.ReasonInvalidSpec, p.fault.Error())
	case trigger.Schedule != "" && slices.ContainsFunc(later, ofSameSchedule):
		return refuse(v1alpha1.ReasonTickMissed, missedMessage)
	}

	run, err := templateplan.NewRun(p.template, templateplan.Start{
		Name:      trigger.Run,
		Source:    trigger.Source,
		Time:      p.Clock.Now(),
		Inputs:    trigger.Inputs,
		Untrusted: trigger.Untrusted,
	})
	if err != nil {
		return refuse(v1alpha1.ReasonInvalidInputs, err.Error())
	}
	if !templateplan.HasTicket(run) {
		return run, nil
	}
	if err := p.readLiveRuns(ctx); err != nil {
		return nil, err
	}
	waits, refusal := templateplan.Admit(p.template, run, p.runs)
	if refusal != nil {
		return nil, refusal
	}
	if !waits {
		delete(run.Annotations, v1alpha1.AnnotationQueued)
	}
	return run, nil
}

// create returns a Refusal if the API server would never take the run. It may yet take one that a quota forbids.
func (p *pass) create(ctx context.Context, run *v1alpha1.AgentWorkflow) error {
	if !p.Leading() {
		return errNotLeading
	}
	err := p.Client.Create(ctx, run)
	switch {
	case err == nil:
		p.runs = append(p.runs, run)
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), isTooLarge(err):
		return &templateplan.Refusal{Reason: v1alpha1.ReasonCreateFailed, Message: err.Error()}
	}
	return client.IgnoreAlreadyExists(err)
}

// isTooLarge also knows the errors of etcd and of its client, which the API server passes on as its own failures.
func isTooLarge(err error) bool {
	return apierrors.IsRequestEntityTooLargeError(err) ||
		strings.Contains(err.Error(), "etcdserver: request is too large") ||
		strings.Contains(err.Error(), "trying to send message larger than max")
}
