package protocol

// These are all the reasons that a runner gives. Each repeats the constant of the same name in api/v1alpha1, where it
// is explained, because that package would bring Kubernetes into the runner. A test holds the two together.

// The reasons of a Fail.
const (
	ReasonQuotaExhausted    = "QuotaExhausted"
	ReasonUnauthorized      = "Unauthorized"
	ReasonModelRefused      = "ModelRefused"
	ReasonInvalidRequest    = "InvalidRequest"
	ReasonModelUnavailable  = "ModelUnavailable"
	ReasonOutputTruncated   = "OutputTruncated"
	ReasonEmptyOutput       = "EmptyOutput"
	ReasonContextOverflow   = "ContextOverflow"
	ReasonFinishNotCalled   = "FinishNotCalled"
	ReasonMaxTurnsExceeded  = "MaxTurnsExceeded"
	ReasonNoProgress        = "NoProgress"
	ReasonAgentGaveUp       = "AgentGaveUp"
	ReasonInvalidOutcome    = "InvalidOutcome"
	ReasonInvalidOutput     = "InvalidOutput"
	ReasonOutputTooLarge    = "OutputTooLarge"
	ReasonCommandNotStarted = "CommandNotStarted"
	ReasonCommandFailed     = "CommandFailed"
	ReasonMergeConflict     = "MergeConflict"
	ReasonMCPServerFailed   = "MCPServerFailed"
	ReasonGatewayRefused    = "GatewayRefused"
	ReasonRunnerError       = "RunnerError"
)

// The reasons of a push task's Fail.
const (
	ReasonNothingToPush     = "NothingToPush"
	ReasonCIChanged         = "CIChanged"
	ReasonBranchChanged     = "BranchChanged"
	ReasonPushFailed        = "PushFailed"
	ReasonPullRequestFailed = "PullRequestFailed"
)

// The losses of a runner that a tool call may have caused. Too many of them are the reason of a Fail.
const (
	ReasonOOMKilled    = "OOMKilled"
	ReasonEvicted      = "Evicted"
	ReasonTerminated   = "Terminated"
	ReasonError        = "Error"
	ReasonLeaseExpired = "LeaseExpired"
)

// The reasons of an EntryRecovery.
const (
	ReasonModelBackoff     = "ModelBackoff"
	ReasonModelFallback    = "ModelFallback"
	ReasonOutputEscalated  = "OutputEscalated"
	ReasonOutputContinued  = "OutputContinued"
	ReasonOutputCapLowered = "OutputCapLowered"
	ReasonOutputRejected   = "OutputRejected"
	ReasonContextFull      = "ContextFull"
	ReasonContextCompacted = "ContextCompacted"
	ReasonRequestAdapted   = "RequestAdapted"
	ReasonToolInterrupted  = "ToolInterrupted"
	ReasonCheckpointFailed = "CheckpointFailed"
	ReasonFilesLost        = "FilesLost"
	ReasonMediaDropped     = "MediaDropped"
	ReasonSkillInvalid     = "SkillInvalid"
)
