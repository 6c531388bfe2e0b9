package jobplan

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// Cause is the kind of thing that changes a job's phase. Causes are stored, so their values never change.
type Cause string

// The causes.
const (
	// CauseCreated is a new job.
	CauseCreated Cause = "created"
	// CauseFound is an object that the journal does not know and that may have run before.
	CauseFound Cause = "found"
	// CauseStarted is a process that has been given the command.
	CauseStarted Cause = "started"
	// CauseExited is the command's own exit.
	CauseExited Cause = "exited"
	// CauseTimedOut is a command that ran until the job's timeout.
	CauseTimedOut Cause = "timedOut"
	// CauseNotStarted is a command that cannot start, or has not in time.
	CauseNotStarted Cause = "notStarted"
	// CausePodLost is a Pod that has ended or gone without a report.
	CausePodLost Cause = "podLost"
	// CauseUnwanted is a job that a person, its agent or its task has no more use for.
	CauseUnwanted Cause = "unwanted"
)

// Transition is one change of phase.
type Transition struct {
	From, To v1alpha1.Phase
	Cause    Cause
}

// unknown is the phase of a job before the journal has it.
const unknown v1alpha1.Phase = ""

// transitions are all that a job can make. None leaves an end, and none leads back to Pending, so a command
// never runs twice.
var transitions = []Transition{
	{unknown, v1alpha1.Pending, CauseCreated},
	{unknown, v1alpha1.Completed, CauseFound},
	{unknown, v1alpha1.Failed, CauseFound},
	{unknown, v1alpha1.Cancelled, CauseFound},

	{v1alpha1.Pending, v1alpha1.Running, CauseStarted},
	{v1alpha1.Pending, v1alpha1.Failed, CauseNotStarted},
	{v1alpha1.Pending, v1alpha1.Failed, CausePodLost},
	{v1alpha1.Pending, v1alpha1.Cancelled, CauseUnwanted},

	{v1alpha1.Running, v1alpha1.Completed, CauseExited},
	{v1alpha1.Running, v1alpha1.Failed, CauseExited},
	{v1alpha1.Running, v1alpha1.Failed, CauseTimedOut},
	{v1alpha1.Running, v1alpha1.Failed, CauseNotStarted},
	{v1alpha1.Running, v1alpha1.Failed, CausePodLost},
	{v1alpha1.Running, v1alpha1.Cancelled, CauseUnwanted},
}

// ErrTransition refuses a step that the table of transitions does not have.
var ErrTransition = errors.New("a job cannot make this transition")

// Input is something that has happened to a job.
type Input interface{ apply(*step) }

// Result is what one step has made of a job.
type Result struct {
	State State
	// Transition is nil if the phase is as it was.
	Transition *Transition
	// FinalOutput is all the output that is kept. It is set in one step only: that in which no more can come.
	FinalOutput *string
}

// step is one call of Step.
type step struct {
	State
	now        time.Time
	transition *Transition
	err        error
}

// Step applies an input to a job. The zero State is a job that is yet to be created. An input that does not fit
// the job's phase, as when it comes late or twice, changes nothing.
func Step(was State, input Input, now time.Time) (Result, error) {
	if was.Phase.Ended() {
		return Result{State: was}, nil
	}
	s := &step{State: was, now: now}
	input.apply(s)
	nothingRuns := s.Phase == v1alpha1.Pending || s.Phase == v1alpha1.Running && s.Dead
	if s.Stopped() && nothingRuns {
		s.become(s.Stop.Status, s.Stop.Cause)
	}
	if s.err != nil {
		return Result{State: was}, s.err
	}

	result := Result{Transition: s.transition}
	if was.Phase != unknown && !was.Dead && (s.Dead || s.Phase.Ended()) {
		result.FinalOutput = new(s.wholeOutput())
	}
	tail := protocol.Tail(s.Output, protocol.JobTail)
	s.Dropped += int64(len(s.Output) - len(tail))
	s.Output = tail
	result.State = s.State
	return result, nil
}

// become is the only function that changes a job's phase.
func (s *step) become(status Status, cause Cause) {
	transition := Transition{s.Phase, status.Phase, cause}
	if !slices.Contains(transitions, transition) {
		s.err = fmt.Errorf("%w: from %q to %q, as %s", ErrTransition, transition.From, transition.To, cause)
		return
	}
	s.Status, s.transition = status, &transition
	s.WaitsForQuota = false
	switch {
	case status.Phase == v1alpha1.Running:
		s.Started = s.now
	case status.Phase.Ended():
		s.Ended = s.now
	}
}

// stop decides how the job will end. The first decision stands.
func (s *step) stop(status Status, cause Cause) {
	if !s.Stopped() {
		s.Stop = Stop{status, cause, s.now}
	}
}

func (s *step) stopAtTimeout() {
	message := fmt.Sprintf("the command was killed at its timeout of %s", s.Timeout)
	s.stop(failed(v1alpha1.JobReasonTimeout, message), CauseTimedOut)
}

func (s *step) wholeOutput() string {
	if s.Dropped == 0 {
		return s.Output
	}
	return fmt.Sprintf("[the first %d bytes are left out]\n%s", s.Dropped, s.Output)
}
