package templates

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/templateplan"
)

// shownTriggers is how many triggers status lists.
const shownTriggers = 10

// announce creates the Events of settled triggers, under names that make a repeat harmless.
func (p *pass) announce(ctx context.Context) error {
	triggers, err := p.Journal.OldestTriggers(ctx, p.key, journal.TriggerSettled, batch)
	if err != nil || len(triggers) == 0 {
		return p.journalFailed(err)
	}
	p.wakeAt(p.now)
	for _, trigger := range triggers {
		event := p.eventOf(trigger)
		err := p.Client.Create(ctx, p.NewEvent(event))
		namespaceIsGone := apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
		switch {
		case err == nil:
			logf.FromContext(ctx).Info(event.Message, "reason", event.Reason)
			triggersTotal.WithLabelValues(p.key.Namespace, p.key.Name, event.Reason).Inc()
		case !apierrors.IsAlreadyExists(err) && !apierrors.IsInvalid(err) && !namespaceIsGone:
			return err
		}
	}
	return p.journalFailed(p.Journal.AdvanceTriggers(ctx, triggers, journal.TriggerAnnounced))
}

func (p *pass) eventOf(trigger journal.Trigger) journal.Event {
	event := journal.Event{
		ID:      trigger.ID,
		Object:  journal.Object{Kind: v1alpha1.KindTemplate, Namespace: p.key.Namespace, Name: p.key.Name},
		Time:    p.now,
		Reason:  v1alpha1.ReasonRunStarted,
		Message: fmt.Sprintf("%s started run %s", trigger.Source, trigger.Run),
	}
	if p.template != nil {
		event.Object.UID = p.template.UID
	}
	if trigger.Reason != "" {
		event.Reason, event.Message = trigger.Reason, whyNoRun(trigger)
		event.Warning = trigger.Reason != v1alpha1.ReasonDeliveryIgnored
	}
	return event
}

func whyNoRun(trigger journal.Trigger) string {
	return fmt.Sprintf("%s started no run at %s: %s",
		trigger.Source, trigger.Time.UTC().Format(time.RFC3339), trigger.Message)
}

// writeStatus shows the template's triggers and runs.
func (p *pass) writeStatus(ctx context.Context) error {
	if p.template == nil {
		forgetMetrics(p.key)
		return nil
	}
	triggers, err := p.Journal.LastTriggers(ctx, p.key, shownTriggers)
	if p.journalFailed(err) == nil {
		p.showTriggers(triggers)
	}
	p.showRuns()
	p.showState(triggers)
	reportMetrics(p.key, &p.status)
	if equality.Semantic.DeepEqual(p.status, p.template.Status) {
		return err
	}
	p.template.Status = p.status
	return errors.Join(err, p.retryConflict(p.Client.Status().Update(ctx, p.template)))
}

func (p *pass) showTriggers(triggers []journal.Trigger) {
	p.status.Triggers = nil
	for _, trigger := range triggers {
		shown := v1alpha1.TriggerStatus{
			Source:  trigger.Source,
			Time:    metav1.NewTime(trigger.Time.Truncate(time.Second)),
			Reason:  trigger.Reason,
			Message: plan.OneLine(trigger.Message, messageLength),
		}
		if trigger.Reason == "" {
			shown.Run = trigger.Run
		}
		p.status.Triggers = append(p.status.Triggers, shown)
	}
}

func (p *pass) showRuns() {
	status := &p.status
	status.Active, status.Queued, status.LastRun = 0, 0, nil
	for _, run := range p.runs {
		switch {
		case templateplan.Active(run):
			status.Active++
		case templateplan.Queued(run):
			status.Queued++
		}
	}
	if last := templateplan.Newest(p.runs); last != nil {
		status.LastRun = &v1alpha1.RunStatus{Name: last.Name, Phase: last.Status.Phase, Time: last.CreationTimestamp}
	}
}

// showState sets the reason, the message and the conditions. Only the template's own faults make it unready: what
// becomes of a run or a trigger must not fail a deployment that waits for the template.
func (p *pass) showState(triggers []journal.Trigger) {
	status := &p.status
	status.ObservedGeneration = p.template.Generation
	status.Reason, status.Message = v1alpha1.ReasonUsable, ""
	phase := v1alpha1.Completed
	switch {
	case p.fault != nil:
		phase = v1alpha1.Failed
		status.Reason, status.Message = v1alpha1.ReasonInvalidSpec, p.fault.Error()
	case p.holdUp != nil:
		phase = v1alpha1.Pending
		status.Reason, status.Message = p.holdUp.Reason, p.holdUp.Message
	case p.template.Spec.Suspend:
		status.Reason, status.Message = v1alpha1.ReasonSuspended, "suspended: schedules and webhooks start no runs"
	case len(triggers) > 0 && triggers[0].Reason != "":
		status.Reason, status.Message = triggers[0].Reason, whyNoRun(triggers[0])
	}
	status.Message = plan.OneLine(status.Message, messageLength)
	status.SetConditions(phase, *stamp(p.now))
}

// stamp returns a time as status stores it, or nil for none.
func stamp(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return new(metav1.NewTime(t.Truncate(time.Second)))
}
