package jobplan

import (
	"fmt"
	"time"

	"belay.dev/belay/api/v1alpha1"
)

// This file answers the controller's questions about what to do for a job, and when.

const (
	// progressEvery is how often the status of a running job gets its newest output.
	progressEvery = 10 * time.Second
	// logTime is how long the Pod of an ended job is kept for its log.
	logTime = time.Hour
	// sidecarTime is how long instead, if a sidecar keeps the Pod running.
	sidecarTime = time.Minute
)

// NeedsPod reports whether the controller should try to get the job a Pod, given all else that it has seen.
func NeedsPod(state State, seen Observation, now time.Time) bool {
	s := &step{State: state, now: now}
	seen.stopIfDue(s)
	return s.Phase == v1alpha1.Pending && !s.Stopped() && seen.Pod == nil
}

// NextLook returns when the controller must look at a job again, even if nothing wakes it. It is zero for never.
func NextLook(s State, now time.Time) time.Time {
	switch {
	case s.Phase.Ended():
		return time.Time{}
	case s.Stopped():
		return s.givenUpAt()
	case s.Phase == v1alpha1.Pending:
		return now.Add(min(UsualStart, s.Deadline().Sub(now)))
	}
	return now.Add(min(progressEvery, s.Deadline().Sub(now)))
}

// ObjectDue returns when ObjectAwaited gives up on a job.
func ObjectDue(s State) time.Time { return s.Created.Add(startLimit) }

// KeepPod reports whether the job's Job and Pod are to stay, and if that is only for a while, until when.
func KeepPod(s State, seen Observation, now time.Time) (keep bool, until time.Time) {
	if !s.Phase.Ended() {
		// To delete the Pod is how a command is stopped. But a Pod sees to the timeout by itself, and may hold a
		// result from before it, which an outage has kept it from reporting.
		return !s.Stopped() || s.Stop.Cause == CauseTimedOut, time.Time{}
	}
	hasLog := seen.Pod != nil && (s.ExitCode != nil || seen.Pod.Exited)
	// A Pod that outlasted its task would keep the workspace's volume from expiring.
	if !hasLog || s.Phase == v1alpha1.Cancelled || seen.TaskEnded != "" {
		return false, time.Time{}
	}
	until = s.Ended.Add(sidecarTime)
	if seen.Pod.Finished {
		until = s.Ended.Add(logTime)
	}
	return now.Before(until), until
}

// Task is how the AgentTask stands whose agent has started a job.
type Task struct {
	Name              string
	Deleted, Orphaned bool
	Phase             v1alpha1.Phase
	RunID             string
}

// WhyEnded says why the task has no more use for the jobs of a run. It is empty while it has.
func (t Task) WhyEnded(run string) string {
	switch {
	case t.Deleted:
		return fmt.Sprintf("AgentTask %s was deleted", t.Name)
	case t.Orphaned:
		return fmt.Sprintf("AgentTask %s has lost its owner", t.Name)
	case t.Phase.Ended(), t.Phase == v1alpha1.Suspended:
		return fmt.Sprintf("AgentTask %s is %s", t.Name, t.Phase)
	case t.RunID != run, t.Phase == v1alpha1.Pending: // A task is Pending before a retry.
		return fmt.Sprintf("AgentTask %s has gone on to another attempt", t.Name)
	}
	return ""
}
