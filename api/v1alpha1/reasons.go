package v1alpha1

// The reasons of a task that waits. Its workflow shows the reason of one such task.
// +phase=Pending, Running
const (
	// ReasonBlocked means that a blocker, or a task upstream of one, has not ended.
	// +phase=Blocked
	ReasonBlocked = "Blocked"
	// ReasonBlockerMissing means that a lone task's blocker does not exist yet.
	// +phase=Blocked
	ReasonBlockerMissing = "BlockerMissing"
	// ReasonWaitingForWorkflow means that a lone task's blocker belongs to a workflow that may still rework it.
	// +phase=Blocked
	ReasonWaitingForWorkflow = "WaitingForWorkflow"
	// ReasonOnDemand means that no transition has led to an on-demand task yet.
	// +phase=Blocked
	ReasonOnDemand = "OnDemand"
	// ReasonFinally means that a finally task waits for all other tasks to stop. On the workflow it means that they
	// have, and that its finally tasks run.
	// +phase=Blocked; Running on the workflow
	ReasonFinally = "Finally"
	// ReasonWaitingForList means that a task with forEach has yet to read its list.
	// +phase=Pending
	ReasonWaitingForList = "WaitingForList"
	// ReasonWaitingForItems means that not all items of a task with forEach have ended.
	// +phase=Running
	ReasonWaitingForItems = "WaitingForItems"
	// ReasonPlanning means that the agent which created the task is still planning.
	// +phase=Pending
	ReasonPlanning = "Planning"
	// ReasonCreatingTask means that the task's AgentTask is about to be created.
	ReasonCreatingTask = "CreatingTask"
	// ReasonCreateFailed means that the API server refuses to create the task's AgentTask.
	ReasonCreateFailed = "CreateFailed"
	// ReasonWaitingForSlot means that as many tasks run as parallelism allows.
	ReasonWaitingForSlot = "WaitingForSlot"
	// ReasonWaitingForRunner means that a runner Pod is starting, or busy.
	ReasonWaitingForRunner = "WaitingForRunner"
	// ReasonModelUnavailable means that the agent's AgentModel, or its Secret or its prices, is missing.
	// A task fails with it when the model and its fallbacks have failed all their tries.
	// +phase=Pending, Running, Failed
	ReasonModelUnavailable = "ModelUnavailable"
	// ReasonPreparingWorkspace means that the repository is being cloned, a checkpoint is being restored, or the
	// workspace is moving to a new volume.
	ReasonPreparingWorkspace = "PreparingWorkspace"
	// ReasonWorkspaceUnavailable means that the workspace's volume is missing, is not bound, or is on a node that
	// it cannot leave.
	ReasonWorkspaceUnavailable = "WorkspaceUnavailable"
	// ReasonPodRefused means that the API server refuses to create a Pod, for a quota or a policy.
	ReasonPodRefused = "PodRefused"
	// ReasonPodNotStarting means that the kubelet cannot set a Pod up.
	ReasonPodNotStarting = "PodNotStarting"
	// ReasonPodFailed means that a Pod ended before it had taken any work.
	ReasonPodFailed = "PodFailed"
	// ReasonGatewayUnreachable means that a Pod runs but has not called the manager.
	ReasonGatewayUnreachable = "GatewayUnreachable"
	// ReasonRetrying means that an attempt has failed, and the next has yet to start. It is also the Event for
	// that, and for a retry that was asked for.
	// +phase=Pending
	ReasonRetrying = "Retrying"
	// ReasonWaitingForAnswer means that a person is to answer status.question.
	// +phase=WaitingInput
	ReasonWaitingForAnswer = "WaitingForAnswer"
	// ReasonPolicyMissing means that the task has approvers, and takes no answer until the admission policy
	// belay-names is in force.
	// +phase=WaitingInput
	ReasonPolicyMissing = "PolicyMissing"
	// ReasonBudgetExceeded means that the budget of the workflow or of an AgentModel is spent. Work goes on when it
	// is raised, or when the AgentModel's next period begins. A finally task fails with it if it is a command, or if
	// the workflow has been cancelled or has timed out.
	// +phase=WaitingInput, Failed
	ReasonBudgetExceeded = "BudgetExceeded"
	// ReasonSuspended means that spec.suspend is set.
	// +phase=Suspended
	ReasonSuspended = "Suspended"
	// ReasonClaimed means that another task's agent does this task in its own conversation.
	// +phase=Running
	ReasonClaimed = "Claimed"
	// ReasonWaitingForOutput means that the agent waits for another task with TaskOutput.
	// +phase=Running
	ReasonWaitingForOutput = "WaitingForOutput"
	// ReasonWaitingForJobs means that the agent has answered, and background jobs that it started have not ended.
	// +phase=Running
	ReasonWaitingForJobs = "WaitingForJobs"
	// ReasonWaitingForTasks means that the agent has finished, and tasks that it created have not.
	// +phase=Running
	ReasonWaitingForTasks = "WaitingForTasks"
	// ReasonMerging means that the task has finished, and its files are yet to be merged into an isolated workspace.
	// +phase=Running
	ReasonMerging = "Merging"
	// ReasonStoreFull means that the store has no room for the files of a task in an isolated workspace. The task
	// fails with it after a day.
	// +phase=Running, Failed
	ReasonStoreFull = "StoreFull"
	// ReasonStoreUnavailable means that the store cannot take the files of a task in an isolated workspace, as when
	// its bucket is down. The task fails with it after a day.
	// +phase=Running, Failed
	ReasonStoreUnavailable = "StoreUnavailable"
)

// The reasons of a task that was skipped or cancelled.
// +phase=Skipped
const (
	// ReasonBlockerFailed marks a Skipped task that was needed, and so counts as stalled.
	ReasonBlockerFailed = "BlockerFailed"
	// ReasonBranchNotTaken means that a blocker's transition led elsewhere.
	ReasonBranchNotTaken = "BranchNotTaken"
	// ReasonBlockersSkipped means that all of the task's blockers were skipped.
	ReasonBlockersSkipped = "BlockersSkipped"
	// ReasonNotNeeded means that no transition can lead to an on-demand task any more.
	ReasonNotNeeded = "NotNeeded"
	// ReasonEndedByTransition means that a transition with an end has ended the workflow.
	// +phase=Skipped, Cancelled; Completed or Failed on the workflow
	ReasonEndedByTransition = "EndedByTransition"
	// ReasonCreatorEnded means that the task which created this one has failed or was cancelled.
	// +phase=Cancelled
	ReasonCreatorEnded = "CreatorEnded"
	// ReasonSuperseded means that a transition, an edit or a rewind has replaced the round.
	// +phase=Skipped, Cancelled
	ReasonSuperseded = "Superseded"
	// ReasonStopped means that an agent has stopped the task with TaskStop.
	// +phase=Cancelled
	ReasonStopped = "Stopped"
	// ReasonCancelled means that spec.cancel is set.
	// +phase=Cancelled
	ReasonCancelled = "Cancelled"
)

// The reasons of a task that the manager has failed.
// +phase=Failed
const (
	// ReasonTimeout means that an attempt, or the workflow, took longer than its timeout.
	ReasonTimeout = "Timeout"
	// ReasonStartTimeout means that the work could not start in time. The message has the cause.
	ReasonStartTimeout = "StartTimeout"
	// ReasonRetryLimitExceeded means that every attempt has failed.
	ReasonRetryLimitExceeded = "RetryLimitExceeded"
	// ReasonInvalidOutcome means that the agent ended with an outcome that the task does not declare.
	ReasonInvalidOutcome = "InvalidOutcome"
	// ReasonCreatedTaskFailed means that a task which the agent created did not complete.
	ReasonCreatedTaskFailed = "CreatedTaskFailed"
	// ReasonMergeConflict means that the task's changes to an isolated workspace conflict with those of other tasks.
	// It is also the Event for a conflict that the agent is asked to resolve.
	ReasonMergeConflict = "MergeConflict"
	// ReasonMergeFailed means that the task's files could not be merged into an isolated workspace, for another cause
	// than a conflict.
	ReasonMergeFailed = "MergeFailed"
	// ReasonInvalidList means that forEach has found no JSON list, or one that is past a limit.
	ReasonInvalidList = "InvalidList"
	// ReasonTooManyFailures means that more items have failed than forEach.maxFailures allows.
	// +phase=Failed; Cancelled on the items that had not started
	ReasonTooManyFailures = "TooManyFailures"
	// ReasonDependencyCycle means that an edit has made a created task wait for itself.
	ReasonDependencyCycle = "DependencyCycle"
	// ReasonLeaseExpired means that the task's runners kept falling silent.
	ReasonLeaseExpired = "LeaseExpired"
	// ReasonDeleted means that the task's runner Pods kept being deleted.
	ReasonDeleted = "Deleted"
	// ReasonFailed stands in where a runner gave no usable reason.
	ReasonFailed = "Failed"
)

// The reasons of a workflow or lone task as a whole.
// +phase=Failed
const (
	// ReasonInvalidSpec means that the spec cannot work.
	ReasonInvalidSpec = "InvalidSpec"
	// ReasonTaskFailed means that the latest round of a task has failed.
	ReasonTaskFailed = "TaskFailed"
	// ReasonTaskCancelled means that a task was cancelled by itself.
	ReasonTaskCancelled = "TaskCancelled"
	// ReasonUnhandledOutcome means that a task ended with an outcome for which there is no transition.
	ReasonUnhandledOutcome = "UnhandledOutcome"
	// ReasonLoopLimitExceeded means that a transition has been taken as often as its limit allows.
	ReasonLoopLimitExceeded = "LoopLimitExceeded"
	// ReasonFinallyFailed means that the work has completed, and a finally task has not.
	ReasonFinallyFailed = "FinallyFailed"
	// ReasonItemsFailed means that items have failed, but no more than forEach.maxFailures allows. Their task has it
	// too, and a retry runs them again.
	// +phase=Completed
	ReasonItemsFailed = "ItemsFailed"
	// ReasonWorkspaceLost means that the workspace's volume was deleted, and the store lacks files that are needed.
	ReasonWorkspaceLost = "WorkspaceLost"
	// ReasonWorkspaceFailed means that the clone or the restore has failed in a way that waiting cannot mend.
	ReasonWorkspaceFailed = "WorkspaceFailed"
	// ReasonJournalUnavailable means that the journal cannot be read or written for now.
	// +phase=Unchanged
	ReasonJournalUnavailable = "JournalUnavailable"
	// ReasonJournalLost means that the journal lacks work which status shows as done.
	ReasonJournalLost = "JournalLost"
	// ReasonArchiveUnavailable means that conversations which are needed cannot be fetched from the archive.
	// +phase=Pending
	ReasonArchiveUnavailable = "ArchiveUnavailable"
	// ReasonInternalError means that the manager has met a fault of its own, and leaves the work as it is.
	// +phase=Unchanged
	ReasonInternalError = "InternalError"
)

// The reasons of the manager's Events that are not a change of phase. ReasonRetrying is one too.
// +event=Warning
const (
	// ReasonResumed means that a runner was lost, and another goes on from the journal.
	ReasonResumed = "Resumed"
	// ReasonRewound means that a rewind was carried out.
	// +event=Normal
	ReasonRewound = "Rewound"
	// ReasonStartedBy names who has started the work, if that is known.
	// +event=Normal
	ReasonStartedBy = "StartedBy"
	// ReasonAnswered means that a person's answer was taken.
	// +event=Normal
	ReasonAnswered = "Answered"
	// ReasonTold means that a person has told the task something.
	// +event=Normal
	ReasonTold = "Told"
	// ReasonRequestRefused means that a retry, a rewind or a tell could not be carried out.
	ReasonRequestRefused = "RequestRefused"
	// ReasonWorkspaceReplaced means that the volume was gone, so the tasks that wrote to it run again.
	ReasonWorkspaceReplaced = "WorkspaceReplaced"
	// ReasonWorkspaceMoved means that the work goes on with a new volume, which is filled from the store.
	ReasonWorkspaceMoved = "WorkspaceMoved"
	// ReasonWorkspaceReleased means that the volume's retention has run out. The store has its files.
	// +event=Normal
	ReasonWorkspaceReleased = "WorkspaceReleased"
	// ReasonWorkspaceKept means that the files stay on their volume, since the store lacks some of them.
	ReasonWorkspaceKept = "WorkspaceKept"
)

// The reason of a push task that has completed, and of its workflow.
// +phase=Completed
const (
	// ReasonPushed means that the work is on a branch. The message has the commit, the branch and the pull request.
	ReasonPushed = "Pushed"
)
