package jobplan

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

const (
	// DefaultTimeout is that of a job that sets none.
	DefaultTimeout = time.Hour
	// startLimit bounds the wait for a job's object and its Pod.
	startLimit = 10 * time.Minute
	// UsualStart is how long a Pod may take to start before status says more than that the job waits.
	UsualStart = 2 * time.Second
	// silenceLimit is how long a running Pod may fail to reach the gateway, as during a restart of the manager.
	silenceLimit = 30 * time.Second
	// stopLimit is how long a Pod has to report after it was told to stop. Its node may be gone.
	stopLimit = protocol.PodGrace
)

// State is all that the rules know of a job.
type State struct {
	Status
	// Timeout counts from Created.
	Timeout                 time.Duration
	Created, Started, Ended time.Time
	// WaitsForQuota is true from when a quota refuses the job's Pod until it has one. Kubernetes is slow to try
	// again, so the room that is made for the Pod must stay free until then.
	WaitsForQuota bool

	// Process is the one that has started the job.
	Process Process
	// Stop is zero unless the job has been stopped.
	Stop Stop
	Dead bool

	ExitCode *int32
	// Output is the end of the output, and Dropped the number of bytes before it.
	Output  string
	Dropped int64
	// Files is the checkpoint that a job in an isolated workspace has ended with.
	Files string
}

// Status is a phase and why the job is in it. Message is only for people to read.
type Status struct {
	Phase           v1alpha1.Phase
	Reason, Message string
}

// Process is one run of the program in a job's Pod.
type Process struct {
	Pod     types.UID
	PodName string
	// Key is random, and tells the process from any other in the same Pod.
	Key string
}

// Stop is how a job will end once it is dead, unless its command turns out to have exited.
type Stop struct {
	Status
	Cause Cause
	At    time.Time
}

// Deadline is when the job times out.
func (s State) Deadline() time.Time { return s.Created.Add(s.Timeout) }

// Stopped reports whether it has been decided how the job will end.
func (s State) Stopped() bool { return !s.Stop.At.IsZero() }

// RunBy reports whether the job was started by this very process.
func (s State) RunBy(process Process) bool { return s.Process.Key != "" && s.Process == process }

// givenUpAt returns when a stopped job counts as dead without its Pod's word.
func (s State) givenUpAt() time.Time {
	if s.Stop.Cause == CauseTimedOut {
		return s.Stop.At.Add(silenceLimit)
	}
	return s.Stop.At.Add(stopLimit)
}

func pending(reason, message string) Status   { return Status{v1alpha1.Pending, reason, message} }
func failed(reason, message string) Status    { return Status{v1alpha1.Failed, reason, message} }
func cancelled(reason, message string) Status { return Status{v1alpha1.Cancelled, reason, message} }
