package jobplan

import (
	"cmp"
	"fmt"
	"time"

	"belay.dev/belay/api/v1alpha1"
)

// Observation is what the controller has seen of a job in the cluster.
type Observation struct {
	// Phase is the one that the job had when the controller looked. If its Pod has started the job since, the
	// rest is out of date.
	Phase v1alpha1.Phase
	// Cancel is spec.cancel.
	Cancel bool
	// Orphaned is the message for an agent's job that has lost its owner.
	Orphaned string
	// TaskEnded is the message for a job whose agent has no more use for it.
	TaskEnded string
	// Pod is nil if the job has none. HadPod is true if Kubernetes counts one that has failed or gone.
	Pod    *Pod
	HadPod bool
	// Launch is nil unless the controller has just tried to get the job a Pod.
	Launch *Launch
}

// Pod is how a job's Pod stands.
type Pod struct {
	Name    string
	Created time.Time
	// Waiting says why its program has not started, and Ended why its work is over. Each is nil if that is not so.
	Waiting, Ended *PodProblem
	// Exited is true once the program is known to be dead, and Finished once all the Pod's containers are.
	Exited, Finished bool
	// GatewayURL is where it asks for its command.
	GatewayURL string
}

// PodProblem is what Kubernetes says of a Pod.
type PodProblem struct{ Reason, Message string }

// Launch is the outcome of a try at creating the job's Job or its Pod.
type Launch struct {
	Obstacle Obstacle
	Message  string
}

// Obstacle is what keeps a job from getting a Pod.
type Obstacle int

// The obstacles. A job waits for all but the last two to pass.
const (
	NoObstacle Obstacle = iota
	// MissingObject is a PersistentVolumeClaim or a Secret that does not exist.
	MissingObject
	// NameTaken is a Job of somebody else's.
	NameTaken
	// PodQuota is a ResourceQuota that has no room for the Pod.
	PodQuota
	// RefusedForNow is any other refusal of the API server's that time may mend.
	RefusedForNow
	Refused
	InvalidSpec
)

func (o Observation) apply(s *step) {
	if s.Phase != o.Phase {
		return
	}
	o.stopIfDue(s)
	switch {
	case s.Stopped() && s.Phase == v1alpha1.Running:
		s.Dead = s.Dead || o.Pod == nil || o.Pod.Exited || !s.now.Before(s.givenUpAt())
	case s.Stopped() || s.Phase != v1alpha1.Pending:
	case o.Pod != nil:
		s.WaitsForQuota = false
		o.Pod.explainWait(s)
	case o.Launch != nil:
		o.Launch.explainWait(s)
	}
}

// stopIfDue stops a job that is to end other than by its command's exit.
func (o Observation) stopIfDue(s *step) {
	running := s.Phase == v1alpha1.Running
	limit := min(s.Timeout, startLimit)
	switch {
	case o.Cancel:
		s.stop(cancelled(v1alpha1.JobReasonCancelled, "spec.cancel is set"), CauseUnwanted)
	case o.Orphaned != "":
		s.stop(cancelled(v1alpha1.ReasonOrphaned, o.Orphaned), CauseUnwanted)
	case o.TaskEnded != "":
		s.stop(cancelled(v1alpha1.JobReasonTaskEnded, o.TaskEnded), CauseUnwanted)
	case o.Pod != nil && o.Pod.Ended != nil:
		message := cmp.Or(o.Pod.Ended.Message, "Pod "+o.Pod.Name+" exited and reported nothing")
		s.stop(failed(o.Pod.Ended.Reason, message), CausePodLost)
	case running && o.Pod == nil:
		s.stop(failed(v1alpha1.JobReasonDeleted, "Pod "+s.Process.PodName+" was deleted"), CausePodLost)
	case running && !s.now.Before(s.Deadline()):
		s.stopAtTimeout()
	case running:
	case s.now.Sub(s.Created) >= limit:
		reason := s.Reason
		if reason == "" || reason == v1alpha1.JobReasonStarting {
			reason = v1alpha1.JobReasonStartTimeout
		}
		message := fmt.Sprintf("the command did not start within %s: %s", limit, cmp.Or(s.Message, "it had no Pod"))
		s.stop(failed(reason, message), CauseNotStarted)
	case o.Pod == nil && o.HadPod:
		s.stop(failed(v1alpha1.JobReasonDeleted, "the job's Pod was deleted before the command started"), CausePodLost)
	}
}

// wait gives a Pending job its reason.
func (s *step) wait(reason, message string) { s.Reason, s.Message = reason, message }

func (p *Pod) explainWait(s *step) {
	age := s.now.Sub(p.Created)
	switch {
	case p.Waiting == nil && age > silenceLimit:
		s.wait(v1alpha1.JobReasonGatewayUnreachable,
			fmt.Sprintf("Pod %s runs but has not reached %s; see its log, and any NetworkPolicy", p.Name, p.GatewayURL))
	case p.Waiting == nil, p.Waiting.Reason == v1alpha1.JobReasonStarting && age < UsualStart:
		s.wait("", "")
	case p.Waiting.Reason == v1alpha1.JobReasonInvalidImageName:
		s.stop(failed(p.Waiting.Reason, p.Waiting.Message), CauseNotStarted)
	default:
		s.wait(p.Waiting.Reason, p.Waiting.Message)
	}
}

func (l *Launch) explainWait(s *step) {
	switch l.Obstacle {
	case NoObstacle:
		s.wait("", "")
	case MissingObject:
		s.wait(v1alpha1.JobReasonNotFound, l.Message)
	case NameTaken:
		// At first the Job is most likely the job's own, which the cache does not show yet.
		if s.now.Sub(s.Created) >= UsualStart {
			s.wait(v1alpha1.JobReasonNameTaken, l.Message)
		}
	case PodQuota:
		s.WaitsForQuota = true
		s.wait(v1alpha1.JobReasonPodRefused, l.Message)
	case RefusedForNow:
		s.wait(v1alpha1.JobReasonPodRefused, l.Message)
	case Refused:
		s.stop(failed(v1alpha1.JobReasonPodRefused, l.Message), CauseNotStarted)
	case InvalidSpec:
		s.stop(failed(v1alpha1.JobReasonInvalidSpec, l.Message), CauseNotStarted)
	}
}
