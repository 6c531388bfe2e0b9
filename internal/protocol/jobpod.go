package protocol

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	// LabelJob is, on a job's Pod, the UID of its BackgroundJob.
	LabelJob = "belay.dev/job"
	// JobTail is how much of a job's output an agent can see, and JobOutput how much is kept in the end.
	JobTail   = 32 << 10
	JobOutput = 256 << 10
	// MaxCommand bounds a shell command, in bytes. Linux allows one argument 128 KiB.
	MaxCommand = 100000
	// MaxCommandTime bounds the timeout that a model may ask for.
	MaxCommandTime = 24 * time.Hour
	// RecordJob is a Record of a JobChange.
	RecordJob = "job"
)

// JobChange is a job's transition. Only the first has the Command.
type JobChange struct {
	Phase string `json:"phase"`
	// Cause is one of package jobplan's. Records of format 2 have none.
	Cause    string `json:"cause,omitempty"`
	Command  string `json:"command,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Message  string `json:"message,omitempty"`
	ExitCode *int32 `json:"exitCode,omitempty"`
}

// JobBegin asks for the right to run the calling Pod's job. Only the first to ask gets it.
type JobBegin struct {
	// Key is random, and tells the process that asks from any other, even in the same Pod.
	Key string `json:"key"`
}

// JobGrant is the reply to a JobBegin.
type JobGrant struct {
	Command string `json:"command"`
	// Timeout is what is left of the job's.
	Timeout time.Duration `json:"timeout"`
	// Files is set for a job in an isolated workspace, and names the checkpoint that it gets a copy of. Exclude has
	// the patterns of the paths that checkpoints leave out.
	Files   string   `json:"files,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
}

// JobReport is how a running job stands.
type JobReport struct {
	Key string `json:"key"`
	// Output is the end of the output so far, and Dropped the number of bytes before it.
	Output  string `json:"output"`
	Dropped int64  `json:"dropped,omitempty"`
	// Over is true once all of the command's processes are dead. With none of the fields below, it
	// was killed because its Pod was told to stop.
	Over     bool   `json:"over,omitempty"`
	ExitCode *int32 `json:"exitCode,omitempty"`
	// OOMKilled goes with an ExitCode, and is true if the kernel killed a process for memory.
	OOMKilled bool `json:"oomKilled,omitempty"`
	TimedOut  bool `json:"timedOut,omitempty"`
	// Error says why the command could not be started.
	Error string `json:"error,omitempty"`
	// Files is the checkpoint of a job's copy, once the job is Over.
	Files string `json:"files,omitempty"`
}

// BeginJob returns a RefusedError if the job is another's to run, or is not to be run any more.
func (c *Client) BeginJob(ctx context.Context, begin JobBegin) (JobGrant, error) {
	return Post[JobGrant](ctx, c, "/v1/job/claim", begin)
}

// ReportJob returns once the report is on disk.
func (c *Client) ReportJob(ctx context.Context, report JobReport) error {
	_, err := Post[struct{}](ctx, c, "/v1/job/report", report)
	return err
}

// Tail returns at most limit bytes from the end of text, starting on a whole character.
func Tail(text string, limit int) string {
	start := max(0, len(text)-limit)
	for start > 0 && start < len(text) && !utf8.RuneStart(text[start]) {
		start++
	}
	return text[start:]
}

// CheckCommand says what keeps a shell from running a command.
func CheckCommand(command string) error {
	switch {
	case strings.TrimSpace(command) == "":
		return errors.New("the command is empty")
	case strings.Contains(command, "\x00"):
		return errors.New("the command has a NUL character, which no shell takes")
	case len(command) > MaxCommand:
		return fmt.Errorf("the command is longer than %d bytes; write it to a file and run that", MaxCommand)
	}
	return nil
}
