package controller

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
)

// jobStatusOutput is how much of a job's output its status shows.
const jobStatusOutput = 2 << 10

// show writes status, and then the Events that the job has not had.
func (p *jobPass) show(ctx context.Context) error {
	status := p.status()
	if !equality.Semantic.DeepEqual(status, p.object.Status) {
		p.object.Status = status
		if err := p.Client.Status().Update(ctx, p.object); err != nil {
			return err
		}
	}
	if p.job.Seen != p.job.Changes {
		if err := p.Journal.JobShown(ctx, p.job, p.newEvents()); err != nil {
			return err
		}
	}
	p.events.publish(string(p.object.UID), p.now)
	return nil
}

func (p *jobPass) status() v1alpha1.BackgroundJobStatus {
	job := p.job
	status := v1alpha1.BackgroundJobStatus{ExitCode: job.ExitCode, Output: protocol.Tail(job.Output, jobStatusOutput)}
	status.Phase, status.Reason, status.Message = job.Phase, job.Reason, plan.OneLine(job.Message, 1024)
	status.StartTime, status.CompletionTime = stamp(job.Started), stamp(job.Ended)
	status.ObservedGeneration = p.object.Generation
	status.Conditions = slices.Clone(p.object.Status.Conditions)
	status.SetConditions(job.Phase, *stamp(p.now))
	return status
}

func (p *jobPass) newEvents() (events []journal.Event) {
	job := p.job
	add := func(phase v1alpha1.Phase, message string) {
		events = append(events, journal.Event{Object: job.Object, Time: p.now, Reason: string(phase), Message: message,
			Warning: phase == v1alpha1.Failed})
	}
	if !job.Started.IsZero() && job.Announced == v1alpha1.Pending {
		add(v1alpha1.Running, "the command has started")
	}
	if job.Phase.Ended() && job.Announced != job.Phase {
		add(job.Phase, cmp.Or(job.Message, "the command exited with code 0"))
	}
	return events
}
