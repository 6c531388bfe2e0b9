package templates

import (
	"context"
	"fmt"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/speccheck"
	"belay.dev/belay/internal/templateplan"
)

const missedMessage = "a later tick was due before this one could start its run, and only the latest runs"

// addTicks puts the ticks that are due into the journal. Status notes them only then, so a crash loses none.
func (p *pass) addTicks(ctx context.Context) error {
	if p.template == nil {
		return nil
	}
	agenda := templateplan.Ticks(p.template, p.now)
	p.wakeAt(agenda.Next)
	p.status.NextRunTime = nil
	if !p.template.Spec.Suspend && p.fault == nil {
		p.status.NextRunTime = stamp(agenda.Next)
	}
	for _, tick := range agenda.Due {
		trigger := journal.Trigger{
			Template: p.key,
			Key:      fmt.Sprintf("%s at %s", tick.Schedule, tick.Time.Format(time.RFC3339)),
			Source:   tick.Source,
			Schedule: tick.Schedule,
			Time:     tick.Time,
			Noticed:  p.now,
			Inputs:   tick.Inputs,
		}
		if tick.Missed {
			trigger.Reason, trigger.Message = v1alpha1.ReasonTickMissed, missedMessage
		}
		if _, _, err := p.Journal.AddTrigger(ctx, trigger); err != nil {
			return p.journalFailed(err)
		}
	}
	p.status.Schedules = agenda.Status
	return nil
}

// addRequest puts the belay.dev/request annotation into the journal, unless status has answered it.
func (p *pass) addRequest(ctx context.Context) error {
	if p.template == nil {
		return nil
	}
	request := speccheck.NewRequest(p.template.Annotations, p.status.Request)
	if request == nil {
		return nil
	}
	// The key has the UID, since the journal may still have the requests of an earlier template of this name.
	trigger := journal.Trigger{
		Template: p.key,
		Key:      fmt.Sprintf("request %q to %s", request.ID, p.template.UID),
		Source:   fmt.Sprintf("request %q", request.ID),
		Time:     p.now,
		ByHand:   true,
	}
	trigger.Message = p.objectionTo(request)
	if trigger.Message != "" {
		trigger.Reason = v1alpha1.ReasonRequestRefused
	}
	_, _, err := p.Journal.AddTrigger(ctx, trigger)
	// A refusal stands even without the journal, since a template that has a status no longer passes for a copy.
	if err == nil || trigger.Reason != "" {
		p.status.Request = &v1alpha1.RequestStatus{ID: request.ID, Refusal: trigger.Message}
	}
	return p.journalFailed(err)
}

func (p *pass) objectionTo(request *v1alpha1.Request) string {
	if request.Action != v1alpha1.ActionRun {
		return `a template takes only {"id": "...", "action": "Run"}`
	}
	isNew := p.status.ObservedGeneration < 0
	if sign := p.SignOfCopy(p.template); isNew && sign != "" {
		return "the request may have been carried out before, since " + sign + "; ask again"
	}
	return ""
}

// journalFailed has status show an error of the journal, and returns it.
func (p *pass) journalFailed(err error) error {
	if err != nil {
		p.holdUp = &templateplan.Refusal{
			Reason: v1alpha1.ReasonJournalUnavailable, Message: fmt.Sprint("triggers wait for the journal: ", err),
		}
	}
	return err
}
