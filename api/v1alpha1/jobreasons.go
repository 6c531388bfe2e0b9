package v1alpha1

// The reasons of a BackgroundJob. It may also have ReasonRestored or ReasonOrphaned, or the reason that
// Kubernetes gives for its Pod, such as Unschedulable, ImagePullBackOff or Evicted.

// The reasons of a job that waits. One that has not started in time fails with the reason that it last had.
// +phase=Pending
const (
	// JobReasonStarting is a Pod that is slow to start, with nothing known to be wrong.
	JobReasonStarting = "Starting"
	// JobReasonNotFound is a missing PersistentVolumeClaim or Secret.
	JobReasonNotFound = "NotFound"
	// JobReasonNameTaken means that a Job which is not Belay's has the name.
	JobReasonNameTaken = "NameTaken"
	// JobReasonPodRefused means that the API server refuses the Job or its Pod. A full quota or a missing
	// ServiceAccount is waited for, and anything else fails the job.
	JobReasonPodRefused = "PodRefused"
	// JobReasonGatewayUnreachable is a Pod that runs but has not asked for its command.
	JobReasonGatewayUnreachable = "GatewayUnreachable"
)

// The reasons of a job that has failed. It may also have ReasonRestored, or the reason for which its Pod was lost.
// +phase=Failed
const (
	// JobReasonError is an exit code other than 0.
	JobReasonError = "Error"
	// JobReasonOOMKilled means that the command ran out of memory.
	JobReasonOOMKilled = "OOMKilled"
	// JobReasonTimeout means that the command was killed at the job's timeout.
	JobReasonTimeout = "Timeout"
	// JobReasonStartTimeout means that the command did not start in time, for no known cause.
	JobReasonStartTimeout = "StartTimeout"
	// JobReasonStartFailed means that the Pod could not start a shell.
	JobReasonStartFailed = "StartFailed"
	// JobReasonInvalidSpec means that no Pod can be made from the settings, or no shell takes the command.
	JobReasonInvalidSpec = "InvalidSpec"
	// JobReasonInvalidImageName means that the image's name cannot be parsed.
	JobReasonInvalidImageName = "InvalidImageName"
	// JobReasonRefused means that the API server has refused the BackgroundJob that an agent asked for.
	JobReasonRefused = "Refused"
	// JobReasonNodeLost means that the node with the workspace's volume was lost, or takes no more Pods.
	JobReasonNodeLost = "NodeLost"
	// JobReasonJournalLost means that the journal does not know a job that may have run.
	JobReasonJournalLost = "JournalLost"
)

// The reasons of a job that was cancelled. It may also have ReasonOrphaned.
// +phase=Cancelled
const (
	// JobReasonCancelled means that spec.cancel is set.
	JobReasonCancelled = "Cancelled"
	// JobReasonStopped means that its agent called TaskStop.
	JobReasonStopped = "Stopped"
	// JobReasonTaskEnded means that its task has ended, is suspended or has gone on to another attempt.
	JobReasonTaskEnded = "TaskEnded"
	// JobReasonDeleted means that the BackgroundJob was deleted. A job whose Pod is deleted fails with this reason.
	JobReasonDeleted = "Deleted"
)
