package protocol

import "time"

// KeyEnd is the key of the Request that ends an attempt.
const KeyEnd = "end"

// ApprovalSuffix ends the key of each Request for an Approval.
const ApprovalSuffix = "/approval"

// Request is something that a runner asks of the controller. Exactly one field besides Key and Model is set.
type Request struct {
	// Key names the request within its run. Asking again under a key gets the first reply.
	Key string `json:"key"`

	Finish     *Finish     `json:"finish,omitempty"`
	Fail       *Fail       `json:"fail,omitempty"`
	AskUser    *AskUser    `json:"askUser,omitempty"`
	Pushing    *Pushing    `json:"pushing,omitempty"`
	Approval   *ToolCall   `json:"approval,omitempty"`
	TaskCreate *TaskCreate `json:"taskCreate,omitempty"`
	TaskList   *TaskList   `json:"taskList,omitempty"`
	TaskGet    *TaskGet    `json:"taskGet,omitempty"`
	TaskUpdate *TaskUpdate `json:"taskUpdate,omitempty"`
	TaskOutput *TaskOutput `json:"taskOutput,omitempty"`
	TaskStop   *TaskStop   `json:"taskStop,omitempty"`
	Waiting    *Waiting    `json:"waiting,omitempty"`
	StoreWait  *StoreWait  `json:"storeWait,omitempty"`
	Merged     *Merged     `json:"merged,omitempty"`
	// Budget is asked by the gateway for a call that found the budget spent.
	Budget bool `json:"budget,omitempty"`
	// Model goes with Budget, and names the AgentModel that the call is for.
	Model string `json:"model,omitempty"`
}

// Reply answers a Request with the text of a tool result. For an Approval, IsError means rejected.
type Reply struct {
	Text    string `json:"text"`
	IsError bool   `json:"isError,omitempty"`
	// OutputOf is the run whose output the gateway adds to Text.
	OutputOf string `json:"outputOf,omitempty"`
	// FailedRun is a run that failed. The gateway adds what it printed to Text.
	FailedRun string `json:"failedRun,omitempty"`
}

// Finish ends the attempt with a result.
type Finish struct {
	Outcome string `json:"outcome,omitempty"`
	Output  string `json:"output"`
	// Files are what a task hands in from its Copy. They are empty if it has changed nothing.
	Files string `json:"files,omitempty"`
	// Repository is true if the task has changed a Git repository, so that its files need a merge whatever the head.
	Repository bool `json:"repository,omitempty"`
	// Heard is the Number of the last Told that the result takes into account.
	Heard int64 `json:"heard,omitempty"`
}

// Fail ends the attempt with a failure. Reason is one of those in reasons.go.
type Fail struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Final is true when another attempt would fail alike: no money, a bad key, a refusal.
	Final bool `json:"final,omitempty"`
	// Transient is true when the conversation is sound and the provider was not. Another attempt
	// then goes on from it instead of starting again.
	Transient bool `json:"transient,omitempty"`
}

// Waiting names the background jobs that the agent waits for, for its status. With none, the wait is over.
type Waiting struct {
	Jobs []string `json:"jobs,omitempty"`
}

// The types below are the arguments of the tools of the same names.

// AskUser puts a question to a person.
type AskUser struct {
	Question string `json:"question"`
}

// TaskCreate adds a task.
type TaskCreate struct {
	Subject     string `json:"subject"`
	Description string `json:"description"`
	ActiveForm  string `json:"activeForm,omitempty"`
	Agent       string `json:"agent,omitempty"`
}

// TaskList lists the tasks.
type TaskList struct{}

// TaskGet reads one task.
type TaskGet struct {
	TaskID string `json:"taskId"`
}

// TaskUpdate changes a task that an agent created.
type TaskUpdate struct {
	TaskID       string   `json:"taskId"`
	Owner        *string  `json:"owner,omitempty"`
	Status       string   `json:"status,omitempty"`
	AddBlockedBy []string `json:"addBlockedBy,omitempty"`
	AddBlocks    []string `json:"addBlocks,omitempty"`
	Subject      string   `json:"subject,omitempty"`
	Description  string   `json:"description,omitempty"`
	ActiveForm   string   `json:"activeForm,omitempty"`
	Output       string   `json:"output,omitempty"`
}

// TaskOutput reads a task's output, or waits for it. For a job's id the runner uses Session.Jobs.
type TaskOutput struct {
	TaskID string `json:"task_id"`
	// Block defaults to true.
	Block *bool `json:"block,omitempty"`
	// Timeout is in milliseconds. For a task it defaults to none: the caller's own timeout bounds it.
	Timeout int64 `json:"timeout,omitempty"`
	// Offset is the byte of the output to read from.
	Offset int `json:"offset,omitempty"`
	// Limit is the most bytes that the runner has room for, or 0. It is no argument of the model's.
	Limit int `json:"limit,omitempty"`
}

// TaskStop cancels a task that an agent created.
type TaskStop struct {
	TaskID string `json:"task_id"`
}

// StartJob runs a command in a BackgroundJob. Starting an ID again starts nothing.
type StartJob struct {
	// ID is bg_0001 for a conversation's first job, and so on.
	ID      string        `json:"id"`
	Command string        `json:"command"`
	Timeout time.Duration `json:"timeout,omitempty"`
	// Files is set in an isolated workspace, and names the checkpoint that the job gets a copy of.
	Files string `json:"files,omitempty"`
}

// JobQuery asks how jobs stand.
type JobQuery struct {
	IDs []string `json:"ids"`
	// Wait holds the reply until one of the jobs has ended, for at most Heartbeat.
	Wait bool `json:"wait,omitempty"`
	// Stop kills the jobs first.
	Stop bool `json:"stop,omitempty"`
}

// Job is how a background command stands. One that this run did not start has ended as Cancelled.
type Job struct {
	ID string `json:"id"`
	// Phase is Pending, Running, Completed, Failed or Cancelled.
	Phase    string `json:"phase"`
	Ended    bool   `json:"ended,omitempty"`
	ExitCode *int32 `json:"exitCode,omitempty"`
	// Message says why the job waits, or ended without an exit code.
	Message string `json:"message,omitempty"`
	// Output is the end of the output so far, and Dropped the number of bytes before it.
	Output  string `json:"output"`
	Dropped int64  `json:"dropped,omitempty"`
	// Base is the checkpoint that a job with a copy has begun with. Files is the one that it has ended with, if any.
	Base  string `json:"base,omitempty"`
	Files string `json:"files,omitempty"`
}
