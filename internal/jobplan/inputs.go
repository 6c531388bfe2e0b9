package jobplan

import (
	"fmt"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// Create is a new job that an agent has asked for.
type Create struct{ Timeout time.Duration }

func (c Create) apply(s *step) {
	s.Timeout, s.Created = c.Timeout, s.now
	s.become(pending("", ""), CauseCreated)
}

// Find is a BackgroundJob that the journal does not know. It is run only if nothing suggests that it has run before.
type Find struct {
	Timeout time.Duration
	Status  v1alpha1.BackgroundJobStatus
	// OfAgent is true for an agent's job, which is always journaled before its object is created.
	OfAgent bool
	// Orphaned and Restored are the messages for a job that has lost its owner, and for a copy of an earlier one.
	Orphaned, Restored string
}

func (f Find) apply(s *step) {
	s.Timeout, s.Created = f.Timeout, s.now
	if f.Status.StartTime != nil {
		s.Started = f.Status.StartTime.Time
	}
	switch {
	case f.Status.Phase.Ended():
		s.become(Status{f.Status.Phase, f.Status.Reason, f.Status.Message}, CauseFound)
		s.ExitCode, s.Output = f.Status.ExitCode, f.Status.Output
		if f.Status.CompletionTime != nil {
			s.Ended = f.Status.CompletionTime.Time
		}
	case f.Orphaned != "":
		s.become(cancelled(v1alpha1.ReasonOrphaned, f.Orphaned), CauseFound)
	case f.OfAgent || f.Status.ObservedGeneration > 0:
		const message = "the journal does not know this job, which may have run; to run it again, create another"
		s.become(failed(v1alpha1.JobReasonJournalLost, message), CauseFound)
	case f.Restored != "":
		s.become(failed(v1alpha1.ReasonRestored, f.Restored), CauseFound)
	default:
		s.become(pending("", ""), CauseCreated)
	}
}

// Start is a process that asks for the command. Only the first gets it, whatever Kubernetes starts.
type Start struct{ Process Process }

func (in Start) apply(s *step) {
	if s.Phase == v1alpha1.Pending {
		s.Process = in.Process
		s.become(Status{Phase: v1alpha1.Running}, CauseStarted)
	}
}

// PodReport is what a process says of the command. It counts only from the one that has started the job.
type PodReport struct {
	Process Process
	protocol.JobReport
}

func (r PodReport) apply(s *step) {
	if !s.RunBy(r.Process) || s.Dead {
		return
	}
	s.Output, s.Dropped, s.Dead = r.Output, r.Dropped, r.Over
	s.Files = r.Files
	switch {
	case !r.Over:
	case r.ExitCode != nil:
		s.ExitCode = r.ExitCode
		s.become(exitStatus(*r.ExitCode, r.OOMKilled), CauseExited)
	case r.TimedOut:
		s.stopAtTimeout()
	case r.Error != "":
		message := "the shell did not start: " + protocol.Cut(r.Error, 512)
		s.stop(failed(v1alpha1.JobReasonStartFailed, message), CauseNotStarted)
	}
	// Otherwise its Pod was told to stop. If that was not Belay's doing, an Observation will say whose.
}

func exitStatus(code int32, oomKilled bool) Status {
	switch {
	case code == 0:
		return Status{Phase: v1alpha1.Completed}
	case oomKilled:
		return failed(v1alpha1.JobReasonOOMKilled, "the command ran out of memory: raise resources.limits.memory")
	}
	return failed(v1alpha1.JobReasonError, fmt.Sprintf("the command exited with code %d", code))
}

// StopByAgent is the agent's call of TaskStop.
type StopByAgent struct{}

func (StopByAgent) apply(s *step) {
	s.stop(cancelled(v1alpha1.JobReasonStopped, "its agent stopped it"), CauseUnwanted)
}

// ObjectRefused is the API server's final refusal to create the BackgroundJob of an agent's job.
type ObjectRefused struct{ Message string }

func (in ObjectRefused) apply(s *step) {
	s.stop(failed(v1alpha1.JobReasonRefused, protocol.Cut(in.Message, 1024)), CauseNotStarted)
}

// ObjectAwaited is an agent's job whose BackgroundJob has not been created yet. Its runner keeps asking for
// that, also through an outage of the API server.
type ObjectAwaited struct{ Name string }

func (in ObjectAwaited) apply(s *step) {
	if s.now.Sub(s.Created) >= startLimit {
		message := fmt.Sprintf("the command did not start: BackgroundJob %s could not be created within %s",
			in.Name, startLimit)
		s.stop(failed(v1alpha1.JobReasonStartTimeout, message), CauseNotStarted)
	}
}

// ObjectDeleted is a job whose BackgroundJob has gone.
type ObjectDeleted struct{ Name string }

func (in ObjectDeleted) apply(s *step) {
	s.stop(cancelled(v1alpha1.JobReasonDeleted, "BackgroundJob "+in.Name+" was deleted"), CauseUnwanted)
	s.Dead = true // The garbage collector takes its Pod.
}
