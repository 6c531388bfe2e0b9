package statelog

import (
	"time"

	"belay.dev/belay/api/v1alpha1"
)

// Transition is one thing that happened to a round or to a scope.
type Transition struct {
	// Number counts a scope's transitions from 1, and is their order. Time is only for people to read.
	Number int64     `json:"n"`
	Time   time.Time `json:"at"`
	Cause  Cause     `json:"cause"`
	// From is the phase before, which is empty for what is new. Status has the phase after.
	From v1alpha1.Phase `json:"from,omitempty"`
	Status

	// Attempt and RunID are those of the round's last attempt, if it has had one.
	Attempt int32  `json:"attempt,omitempty"`
	RunID   string `json:"runID,omitempty"`
	// Question is set where one is put, Answer where one is taken, and Row where one is followed.
	Question *v1alpha1.Question   `json:"question,omitempty"`
	Answer   *v1alpha1.Answer     `json:"answer,omitempty"`
	Row      *v1alpha1.Transition `json:"row,omitempty"`
	// Backoff is set where an attempt has failed and another will follow.
	Backoff Backoff `json:"backoff,omitzero"`
	// Loss is set where a runner is lost, and where the attempt resumes after that.
	Loss Loss `json:"loss,omitzero"`
	// Request is the id of the retry or rewind that was carried out or refused.
	Request string `json:"request,omitempty"`
	// By is set where a person has started the work, answered, told a task something, or made a request.
	By *Actor `json:"by,omitempty"`
	// Tell is set where one is passed on or refused.
	Tell *Tell `json:"tell,omitempty"`
	// Detail says, for people, why an attempt failed, or what a request did.
	Detail string `json:"detail,omitempty"`
}

// Tell is what a person has said to a task. Number is that of its annotation.
type Tell struct {
	Number int32  `json:"number"`
	Text   string `json:"text,omitempty"`
}

// Backoff says which retry comes next, of how many, and after how long.
type Backoff struct {
	Retry int32         `json:"retry"`
	Of    int32         `json:"of"`
	Wait  time.Duration `json:"wait"`
}

// Status is a phase with its explanation. Reason and Message are for people, and steer nothing.
type Status struct {
	Phase   v1alpha1.Phase `json:"phase,omitempty"`
	Reason  string         `json:"reason,omitempty"`
	Message string         `json:"message,omitempty"`
}

// Cause says why a Transition happened.
type Cause string

// What happens to a round that has not ended.
const (
	// Waiting means that what the round waits for has changed, and its phase with it.
	Waiting Cause = "Waiting"
	// Skipped means that the round is not to run as things stand. It may yet come back.
	Skipped Cause = "Skipped"
	// Started means that an attempt has begun.
	Started Cause = "Started"
	// Leased means that a runner goes on with the attempt after a wait, and Resumed after a lost runner.
	Leased  Cause = "Leased"
	Resumed Cause = "Resumed"
	// RunnerLost means that the attempt's runner has died or fallen silent.
	RunnerLost Cause = "RunnerLost"
	// Asked means that the agent has put a question, and Answered that a person's answer was taken.
	Asked    Cause = "Asked"
	Answered Cause = "Answered"
	// Told means that a person has said something to the round's agent.
	Told Cause = "Told"
	// Unclaimed means that the agent which had claimed the task has left it to the runners.
	Unclaimed Cause = "Unclaimed"
	// AttemptFailed means that the attempt has failed, and another will follow.
	AttemptFailed Cause = "AttemptFailed"
	// Finished means that the round has its result, which is final unless its files cannot be merged.
	Finished Cause = "Finished"
	// Conflicted means that the result is taken back, so that the agent can resolve a conflict in another attempt.
	Conflicted Cause = "Conflicted"
)

// How a round ends.
const (
	// Completed means that it has a result, and that the tasks which it created have one.
	Completed Cause = "Completed"
	// Failed and TimedOut mean that its last attempt has.
	Failed   Cause = "Failed"
	TimedOut Cause = "TimedOut"
	// Cancelled means that a person has cancelled this very task, and Stopped that an agent has.
	Cancelled Cause = "Cancelled"
	Stopped   Cause = "Stopped"
	// Interrupted means that its scope or its creator has ended. It goes on in a new round if that is undone.
	Interrupted Cause = "Interrupted"
	// Superseded means that a new round has taken its place, or that its task is gone.
	Superseded Cause = "Superseded"
)

// What else happens to a round.
const (
	// ObjectCreated means that the round has got its AgentTask.
	ObjectCreated Cause = "ObjectCreated"
	// Routed means that the round's end has taken a row of the workflow's transitions.
	Routed Cause = "Routed"
)

// What happens to a scope.
const (
	// Applied means that its first valid spec has come into use, and Edited that a later one has.
	Applied Cause = "Applied"
	Edited  Cause = "Edited"
	// Summed means that its rounds add up to another phase.
	Summed Cause = "Summed"
	// Invalid means that it has failed for its spec.
	Invalid Cause = "Invalid"
	// Retried and Rewound mean that a request was carried out, and RequestRefused that it was not.
	Retried        Cause = "Retried"
	Rewound        Cause = "Rewound"
	RequestRefused Cause = "RequestRefused"
	// TellRefused means that what a person has said could not be passed on.
	TellRefused Cause = "TellRefused"
	// WorkspaceReplaced means that the work goes on with a new volume, since the old one is gone.
	WorkspaceReplaced Cause = "WorkspaceReplaced"
	// WorkspaceMoved means that the files go from the store to a new volume, and WorkspaceReleased that they will if
	// the work goes on. WorkspaceKept means that they stay on their volume, since the store lacks some.
	WorkspaceMoved    Cause = "WorkspaceMoved"
	WorkspaceReleased Cause = "WorkspaceReleased"
	WorkspaceKept     Cause = "WorkspaceKept"
)

// EndsRound reports whether the cause gives a round its last phase.
func (c Cause) EndsRound() bool {
	switch c {
	case Completed, Failed, TimedOut, Cancelled, Stopped, Interrupted, Superseded:
		return true
	}
	return false
}

// ChangesPhase reports whether the phase after is another than the one before.
func (t Transition) ChangesPhase() bool { return t.From != t.Phase }
