package plan

import (
	"cmp"
	"fmt"
	"strings"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// Event is a Kubernetes Event about a round's AgentTask or, without a Round, about the scope's own object.
type Event struct {
	Round           *Round
	Reason, Message string
	Warning         bool
}

// events tells of the pass's transitions, in their order.
func (p *pass) events() (events []Event) {
	for _, t := range p.transitions {
		if event, ok := eventOfCause(t); ok {
			events = append(events, event)
		}
		if event, ok := p.eventOfPhase(t); ok {
			events = append(events, event)
		}
	}
	return events
}

// eventOfCause returns the Event for what people should hear of whether or not a phase changes.
func eventOfCause(t roundTransition) (Event, bool) {
	event := Event{Round: t.round, Message: t.Detail, Warning: true}
	switch t.Cause {
	case statelog.AttemptFailed:
		event.Reason = v1alpha1.ReasonRetrying
		event.Message = fmt.Sprintf("attempt %d failed with %s; retry %d of %d starts in %s",
			t.Attempt, t.Detail, t.Backoff.Retry, t.Backoff.Of, t.Backoff.Wait)
	case statelog.Conflicted:
		event.Reason = v1alpha1.ReasonMergeConflict
	case statelog.Resumed:
		event.Reason = v1alpha1.ReasonResumed
		event.Message = fmt.Sprintf("%s; going on from the journal on %s", t.Loss, t.round.Attempt.Lease.Pod)
	case statelog.Retried:
		event.Reason, event.Warning = v1alpha1.ReasonRetrying, false
		event.Message = fmt.Sprintf("going on from where the work stopped, as request %s by %s asks", t.Request, t.By)
	case statelog.Rewound:
		event.Reason, event.Warning = v1alpha1.ReasonRewound, false
		event.Message = fmt.Sprintf("%s, as %s asks", t.Detail, t.By)
	case statelog.Applied, statelog.Answered, statelog.Told, statelog.TellRefused:
		return eventOfPerson(t)
	case statelog.RequestRefused:
		event.Reason = v1alpha1.ReasonRequestRefused
		event.Message = fmt.Sprintf("request %s: %s", t.Request, t.Detail)
	case statelog.WorkspaceReplaced:
		event.Reason = v1alpha1.ReasonWorkspaceReplaced
		event.Message = "the workspace's volume is gone, so the tasks that wrote to it run again"
	case statelog.WorkspaceMoved:
		event.Reason = v1alpha1.ReasonWorkspaceMoved
	case statelog.WorkspaceReleased:
		event.Reason, event.Warning = v1alpha1.ReasonWorkspaceReleased, false
	case statelog.WorkspaceKept:
		event.Reason = v1alpha1.ReasonWorkspaceKept
	default:
		return Event{}, false
	}
	return event, true
}

// eventOfPerson returns the Event that says who has done something. It leaves out what they wrote, which is in
// the history.
func eventOfPerson(t roundTransition) (Event, bool) {
	event := Event{}
	if t.hasObject {
		event.Round = t.round
	}
	switch t.Cause {
	case statelog.Applied:
		event.Reason, event.Message = v1alpha1.ReasonStartedBy, fmt.Sprintf("started by %s", t.By)
		return event, t.By.Name != ""
	case statelog.Answered:
		event.Reason, event.Message = v1alpha1.ReasonAnswered, fmt.Sprintf("answered by %s", t.By)
		if t.Answer.Outcome != "" {
			event.Message += " with " + t.Answer.Outcome
		}
	case statelog.Told:
		event.Reason = v1alpha1.ReasonTold
		event.Message = fmt.Sprintf("tell %d by %s is passed on to task %q", t.Tell.Number, t.By, t.round.ID)
	default:
		event.Reason, event.Warning = v1alpha1.ReasonRequestRefused, true
		event.Message = fmt.Sprintf("tell %d by %s: %s", t.Tell.Number, t.By, t.Detail)
	}
	return event, true
}

// eventOfPhase returns the Event for an object's new phase. Objects are born Pending, with no Event for that.
func (p *pass) eventOfPhase(t roundTransition) (Event, bool) {
	shown := cmp.Or(t.From, v1alpha1.Pending)
	if t.Cause == statelog.ObjectCreated {
		// The round has had its phase for a while, but there was no object to tell it of.
		shown = v1alpha1.Pending
	}
	if t.Phase == "" || t.Phase == shown {
		return Event{}, false
	}
	event := Event{Round: t.round, Reason: string(t.Phase), Message: explain(t.Status)}
	event.Warning = t.Phase == v1alpha1.Failed
	switch round := t.round; {
	case round == nil && t.Cause == statelog.Summed && p.Spec.Lone:
		event.Message = describe(p.current[statelog.LoneID], t.Status)
	case round == nil:
	case !t.hasObject || round.Retirement.Deleted:
		return Event{}, false
	case round.Applied():
		// A lone task's object shows the phase of its scope, which has its own transitions.
		return Event{}, false
	default:
		event.Message = describe(round, t.Status)
	}
	return event, true
}

// describe returns the message for a phase that a round has entered, with details that its status has in
// fields of their own.
func describe(round *Round, status statelog.Status) string {
	if status.Phase != round.Phase {
		return explain(status) // The round has moved on within the pass.
	}
	switch {
	case round.hasRunner():
		return fmt.Sprintf("attempt %d runs on %s", round.Attempt.Number, round.Attempt.Lease.Pod)
	case round.wait.kind == forBlockers:
		return "blocked by " + strings.Join(round.Open(), ", ")
	case round.completed() && round.Result.Outcome != "":
		return "completed with the outcome " + round.Result.Outcome
	case status.Message == "":
		return explain(round.Status)
	}
	return explain(status)
}
