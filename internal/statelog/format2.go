package statelog

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// The types in this file are the records of format 2, which hold values and no transitions. They are
// converted as they are read, and stay in the journal as they were written. So a conversion can lose
// nothing, and it serves backups and archives too.

type format2Record struct {
	Spec *Spec        `json:"spec"`
	Root *format2Root `json:"root"`
	Task *format2Task `json:"task"`
}

type format2Root struct {
	Status
	Started   time.Time               `json:"started"`
	Ended     time.Time               `json:"ended"`
	Clock     Clock                   `json:"clock"`
	Halt      Status                  `json:"halt"`
	Firings   int                     `json:"firings"`
	Created   int                     `json:"created"`
	Request   *v1alpha1.RequestStatus `json:"request"`
	Workspace Workspace               `json:"workspace"`
}

type format2Task struct {
	Key
	Status
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
	Hash string    `json:"hash"`

	Born      time.Time `json:"born"`
	Started   time.Time `json:"started"`
	Ended     time.Time `json:"ended"`
	Retired   time.Time `json:"retired"`
	Abandoned bool      `json:"abandoned"`
	Deleted   bool      `json:"deleted"`

	Attempt  int32     `json:"attempt"`
	RunID    string    `json:"runID"`
	Retries  int32     `json:"retries"`
	RetryAt  time.Time `json:"retryAt"`
	Clock    Clock     `json:"clock"`
	From     *Origin   `json:"from"`
	Lease    Lease     `json:"lease"`
	Leases   int32     `json:"leases"`
	Losses   int32     `json:"losses"`
	Progress int64     `json:"progress"`
	Loss     string    `json:"loss"`
	Stuck    time.Time `json:"stuck"`

	Question  *v1alpha1.Question `json:"question"`
	Questions int32              `json:"questions"`
	Answer    *v1alpha1.Answer   `json:"answer"`
	WaitUntil time.Time          `json:"waitUntil"`

	Finished bool   `json:"finished"`
	Outcome  string `json:"outcome"`
	// Output is why the last attempt failed, unless the round has Finished.
	Output      string `json:"output"`
	TimedOut    bool   `json:"timedOut"`
	Interrupted bool   `json:"interrupted"`

	Passed   bool              `json:"passed"`
	Fired    *format2Firing    `json:"fired"`
	Forgiven bool              `json:"forgiven"`
	Lead     *format2Lead      `json:"lead"`
	Unneeded bool              `json:"unneeded"`
	Previous Key               `json:"previous"`
	Seen     *map[string]int32 `json:"seen"`

	Created   *format2Creation `json:"created"`
	Released  time.Time        `json:"releasedAt"`
	ClaimedBy string           `json:"claimedBy"`
}

type format2Firing struct {
	v1alpha1.Transition
	Number int       `json:"number"`
	At     time.Time `json:"at"`
}

type format2Lead struct {
	At      time.Time `json:"at"`
	SentBy  []Key     `json:"sentBy"`
	Excused []int     `json:"excused"`
}

type format2Creation struct {
	By      string `json:"by"`
	Request string `json:"request"`
	Depth   int32  `json:"depth"`
	protocol.TaskCreate
	BlockedBy []string    `json:"blockedBy"`
	Added     []time.Time `json:"added"`
}

func (old *format2Root) scope() *Scope {
	// The reasons of the three halts that format 2 knows are spelled as their causes are.
	halt := Halt{Cause: HaltCause(old.Halt.Reason), Message: old.Halt.Message}
	return &Scope{
		Phase: old.Phase, Started: old.Started, Ended: old.Ended, Clock: old.Clock, Halt: halt,
		Invalid: old.Reason == v1alpha1.ReasonInvalidSpec,
		Firings: old.Firings, Created: old.Created, Request: old.Request, Workspace: old.Workspace,
	}
}

// round converts all that can be told from one record. The reader adds what needs the earlier ones.
func (old *format2Task) round() *Round {
	round := &Round{
		Key: old.Key, Hash: old.Hash, Name: old.Name, UID: old.UID, Stage: old.stage(), Phase: old.Phase,
		Lead: Lead{Unneeded: old.Unneeded, Previous: old.Previous, From: old.From, Seen: old.Seen},
		Attempt: Attempt{
			Number: old.Attempt, RunID: old.RunID, Started: old.Started, Clock: old.Clock, Stuck: old.Stuck,
			Lease: old.Lease, Leases: old.Leases, ClaimedBy: old.ClaimedBy,
			Held:   Held{Until: old.WaitUntil},
			Losses: Losses{Count: old.Losses, Progress: old.Progress, Last: old.loss()},
			Retry:  Retry{Count: old.Retries, At: old.RetryAt},
		},
		Questions:  Questions{Count: old.Questions, Open: old.Question, Seen: old.Answer},
		Route:      Route{Passed: old.Passed, Uncounted: old.Forgiven},
		Retirement: Retirement{Retired: !old.Retired.IsZero(), Abandoned: old.Abandoned, Deleted: old.Deleted},
	}
	if old.Finished {
		round.Result = Result{Given: true, Outcome: old.Outcome, Output: old.Output}
	} else {
		round.Attempt.Retry.After = old.Output
	}
	if round.Stage == StageEnded {
		round.End = End{Cause: old.endCause(), Time: old.Ended, Reason: old.Reason, Message: old.Message}
	}
	if old.Lead != nil {
		round.Lead.Rows = &RowsTaken{SentBy: old.Lead.SentBy, Firings: old.Lead.Excused}
	}
	if c := old.Created; c != nil {
		round.Created = &Creation{By: c.By, Request: c.Request, Depth: c.Depth, TaskCreate: c.TaskCreate,
			BlockedBy: c.BlockedBy, Released: !old.Released.IsZero()}
	}
	return round
}

// loss takes apart the sentence that format 2 stored, which is the one that Loss.String makes.
func (old *format2Task) loss() Loss {
	pod, cause, _ := strings.Cut(strings.TrimPrefix(old.Loss, "runner "), " was lost (")
	return Loss{Pod: pod, Cause: strings.TrimSuffix(cause, ")")}
}

func (old *format2Task) stage() Stage {
	switch {
	case !old.Ended.IsZero():
		return StageEnded
	case old.Finished:
		return StageFinished
	case !old.RetryAt.IsZero():
		return StageBackingOff
	case !old.Started.IsZero():
		return StageWorking
	}
	return StageNew
}

// endCause can trust the reason of a round that did not fail, since no runner chose it.
func (old *format2Task) endCause() Cause {
	switch {
	case old.Phase == v1alpha1.Completed:
		return Completed
	case old.Phase == v1alpha1.Failed && old.TimedOut:
		return TimedOut
	case old.Phase == v1alpha1.Failed:
		return Failed
	case old.Interrupted:
		return Interrupted
	case old.Reason == v1alpha1.ReasonStopped:
		return Stopped
	case old.Reason == v1alpha1.ReasonSuperseded:
		return Superseded
	}
	return Cancelled
}

// times returns the times in the record that were read off the clock of the pass that set them.
func (old *format2Task) times() []time.Time {
	times := []time.Time{old.Born, old.Started, old.Ended, old.Retired, old.Clock.Since, old.Stuck, old.Released}
	if old.Fired != nil {
		times = append(times, old.Fired.At)
	}
	if old.Lead != nil {
		times = append(times, old.Lead.At)
	}
	if old.Created != nil {
		times = append(times, old.Created.Added...)
	}
	return times
}
