package v1alpha1

// Runners do not import this package, so internal/protocol repeats the reasons that they give.

// The reasons of a task whose model gave no usable result.
// +phase=Failed
const (
	// ReasonQuotaExhausted means that the provider has no credit or quota left for the key. No retry follows.
	ReasonQuotaExhausted = "QuotaExhausted"
	// ReasonUnauthorized means that the provider did not accept the key. No retry follows.
	ReasonUnauthorized = "Unauthorized"
	// ReasonModelRefused means that the model, or a content filter, refused to answer. No retry follows.
	ReasonModelRefused = "ModelRefused"
	// ReasonInvalidRequest means that the provider rejected the request for another cause, such as an unknown
	// model. No retry follows.
	ReasonInvalidRequest = "InvalidRequest"
	// ReasonOutputTruncated means that a reply was still cut off after recovery.continuations.
	ReasonOutputTruncated = "OutputTruncated"
	// ReasonEmptyOutput means that the model gave three empty replies in a row.
	ReasonEmptyOutput = "EmptyOutput"
	// ReasonContextOverflow means that the conversation is too long for the model, and compacting frees no more.
	ReasonContextOverflow = "ContextOverflow"
	// ReasonFinishNotCalled means that the task needs a call of Finish, and the model made none after three
	// corrections.
	ReasonFinishNotCalled = "FinishNotCalled"
	// ReasonMaxTurnsExceeded means that the agent has taken maxTurns turns.
	ReasonMaxTurnsExceeded = "MaxTurnsExceeded"
	// ReasonNoProgress means that the model kept making a call that failed in the same way, though it was told.
	ReasonNoProgress = "NoProgress"
	// ReasonAgentGaveUp means that the model has said that it cannot do the task. The message has its reason.
	ReasonAgentGaveUp = "AgentGaveUp"
)

// The reasons of a task that its runner has failed for another cause.
// +phase=Failed
const (
	// ReasonInvalidOutput means that a command's output does not meet the outputSchema. For a model, the outcome
	// or the output was still wrong after three corrections, or its tool calls kept coming as text.
	ReasonInvalidOutput = "InvalidOutput"
	// ReasonOutputTooLarge means that the output is over 1 MiB.
	ReasonOutputTooLarge = "OutputTooLarge"
	// ReasonCommandNotStarted means that the agent's image has no program that its command could start. No retry
	// follows.
	ReasonCommandNotStarted = "CommandNotStarted"
	// ReasonCommandFailed means that the agent's command exited with a code other than 0.
	ReasonCommandFailed = "CommandFailed"
	// ReasonMCPServerFailed means that an MCP server could not be started or reached, or lacks a tool that the agent
	// names.
	ReasonMCPServerFailed = "MCPServerFailed"
	// ReasonGatewayRefused means that the gateway refused a write or a call, as when the journal takes no more.
	ReasonGatewayRefused = "GatewayRefused"
	// ReasonRunnerError means that the runner met a fault of its own or of the workspace, which the message names.
	ReasonRunnerError = "RunnerError"
)

// The reasons of a push task that has failed.
// +phase=Failed
const (
	// ReasonNothingToPush means that the files are as they were cloned, but for those that Git ignores. No retry follows.
	ReasonNothingToPush = "NothingToPush"
	// ReasonCIChanged means that files which define CI jobs have changed, and push.allowCIChanges is not set. Nothing
	// was pushed, and no retry follows.
	ReasonCIChanged = "CIChanged"
	// ReasonBranchChanged means that the branch has a commit of someone else's, which the push would overwrite. The
	// branch stays as it is, and no retry follows.
	ReasonBranchChanged = "BranchChanged"
	// ReasonPushFailed means that the files could not be made into a commit, or that the server did not take it.
	ReasonPushFailed = "PushFailed"
	// ReasonPullRequestFailed means that the branch is pushed, and that the forge did not open a pull request for it.
	ReasonPullRequestFailed = "PullRequestFailed"
)

// The reasons of a task that kept losing its Pod. One loss only causes the Event ReasonResumed, whose message has
// the reason. See also ReasonDeleted and ReasonLeaseExpired.
// +phase=Failed
const (
	// ReasonOOMKilled means that the Pod ran out of memory.
	ReasonOOMKilled = "OOMKilled"
	// ReasonEvicted means that the Pod was evicted or preempted, as for its use of the disk or by a drain.
	ReasonEvicted = "Evicted"
	// ReasonTerminated means that the runner got SIGTERM, from its node or from one of the Pod's own programs.
	ReasonTerminated = "Terminated"
	// ReasonError means that the runner, or an init container, exited with a code other than 0.
	ReasonError = "Error"
)

// The reasons of the Events of a runner's recoveries.
// +event=Warning
const (
	// ReasonModelBackoff means that a call failed, and is made again after a wait.
	ReasonModelBackoff = "ModelBackoff"
	// ReasonModelFallback means that the model failed all its tries, and its fallback takes over.
	ReasonModelFallback = "ModelFallback"
	// ReasonOutputEscalated means that a reply was cut off, and the turn runs again with a higher cap.
	ReasonOutputEscalated = "OutputEscalated"
	// ReasonOutputContinued means that a reply was cut off, and the model is asked for the rest.
	ReasonOutputContinued = "OutputContinued"
	// ReasonOutputCapLowered means that the provider refused the cap on output, which is lowered.
	ReasonOutputCapLowered = "OutputCapLowered"
	// ReasonOutputRejected means that a reply was empty or its result was wrong, and the model is asked again.
	ReasonOutputRejected = "OutputRejected"
	// ReasonContextFull means that the provider refused a request as too long.
	ReasonContextFull = "ContextFull"
	// ReasonContextCompacted means that older turns were replaced by a summary or an excerpt.
	ReasonContextCompacted = "ContextCompacted"
	// ReasonRequestAdapted means that the server wants requests in another form, which is used from then on.
	ReasonRequestAdapted = "RequestAdapted"
	// ReasonToolInterrupted means that a runner was lost in a tool call. The call is not run again, and the model is
	// told that its outcome is unknown.
	ReasonToolInterrupted = "ToolInterrupted"
	// ReasonCheckpointFailed means that the workspace could not be saved. The task goes on, but no rewind can go
	// back to that turn.
	ReasonCheckpointFailed = "CheckpointFailed"
	// ReasonFilesLost means that the files of a turn or of a background job are gone, because the workspace has
	// moved or an isolated task has lost its Pod. The model is told which.
	ReasonFilesLost = "FilesLost"
	// ReasonMediaDropped means that images or PDFs were taken out of the conversation, because they were too many,
	// the provider refused them, or the store could not give them back. The model is told.
	ReasonMediaDropped = "MediaDropped"
	// ReasonSkillInvalid means that a skill cannot be used, so the model is not told of it. The task goes on.
	ReasonSkillInvalid = "SkillInvalid"
)

// The reasons of an AgentModel. It may also have ReasonInvalidSpec, and it has the problem of its fallback.
// +condition=Ready is False
const (
	// ReasonUsable means that the model and its fallbacks have all that a call needs.
	// +condition=Ready is True
	ReasonUsable = "Usable"
	// ReasonModelMissing means that the fallback does not exist.
	ReasonModelMissing = "ModelMissing"
	// ReasonSecretMissing means that a Secret which the model or a webhook names does not exist, or has no value for the key.
	ReasonSecretMissing = "SecretMissing"
	// ReasonProviderRefused means that the provider refused the key, the account or the model's name. It ends with
	// the next call that succeeds, or with a change of the spec or of a Secret.
	ReasonProviderRefused = "ProviderRefused"
)
