package journal

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/jobplan"
)

// storedJob is the JSON in the column jobs.data, and so in backups and archives. Its keys may never change.
// Format 2 wrote them with a capital first letter, which encoding/json reads alike.
type storedJob struct {
	Run     string        `json:"run"`
	ID      string        `json:"id"`
	Scope   string        `json:"scope"`
	Object  Object        `json:"object"`
	Owner   Object        `json:"owner,omitzero"`
	Command string        `json:"command"`
	Timeout time.Duration `json:"timeout"`

	storedStatus
	Created       time.Time `json:"created"`
	Started       time.Time `json:"started,omitzero"`
	Ended         time.Time `json:"ended,omitzero"`
	WaitsForQuota bool      `json:"waitsForQuota,omitempty"`

	Pod     types.UID `json:"pod,omitempty"`
	PodName string    `json:"podName,omitempty"`
	Key     string    `json:"key,omitempty"`

	Stop      storedStatus  `json:"stop,omitzero"`
	StopCause jobplan.Cause `json:"stopCause,omitempty"`
	Stopping  time.Time     `json:"stopping,omitzero"`
	Dead      bool          `json:"dead,omitempty"`

	ExitCode *int32 `json:"exitCode,omitempty"`
	Output   string `json:"output,omitempty"`
	Dropped  int64  `json:"dropped,omitempty"`

	Base    string `json:"base,omitempty"`
	Exclude string `json:"exclude,omitempty"`
	Files   string `json:"files,omitempty"`

	Changes   int64          `json:"changes"`
	Seen      int64          `json:"seen"`
	Announced v1alpha1.Phase `json:"announced,omitempty"`
}

type storedStatus struct {
	Phase   v1alpha1.Phase `json:"phase"`
	Reason  string         `json:"reason,omitempty"`
	Message string         `json:"message,omitempty"`
}

func (job Job) stored() storedJob {
	return storedJob{
		Run: job.Run, ID: job.ID, Scope: job.Scope, Object: job.Object, Owner: job.Owner,
		Command: job.Command, Timeout: job.Timeout,
		storedStatus: storedStatus(job.Status), WaitsForQuota: job.WaitsForQuota,
		Created: job.Created, Started: job.Started, Ended: job.Ended,
		Pod: job.Process.Pod, PodName: job.Process.PodName, Key: job.Process.Key,
		Stop: storedStatus(job.Stop.Status), StopCause: job.Stop.Cause, Stopping: job.Stop.At, Dead: job.Dead,
		ExitCode: job.ExitCode, Output: job.Output, Dropped: job.Dropped,
		Base: job.Base, Exclude: job.Exclude, Files: job.Files,
		Changes: job.Changes, Seen: job.Seen, Announced: job.Announced,
	}
}

func (s storedJob) job() Job {
	return Job{
		Run: s.Run, ID: s.ID, Scope: s.Scope, Object: s.Object, Owner: s.Owner, Command: s.Command,
		Status: jobplan.Status(s.storedStatus), WaitsForQuota: s.WaitsForQuota,
		Timeout: s.Timeout, Created: s.Created, Started: s.Started, Ended: s.Ended,
		Process: jobplan.Process{Pod: s.Pod, PodName: s.PodName, Key: s.Key},
		Stop:    jobplan.Stop{Status: jobplan.Status(s.Stop), Cause: s.stopCause(), At: s.Stopping},
		Dead:    s.Dead, ExitCode: s.ExitCode, Output: s.Output, Dropped: s.Dropped,
		Base: s.Base, Exclude: s.Exclude, Files: s.Files,
		Changes: s.Changes, Seen: s.Seen, Announced: s.Announced,
	}
}

// stopCause works out the cause where format 2 stored none. It matters only to a job that is still running.
func (s storedJob) stopCause() jobplan.Cause {
	switch {
	case s.StopCause != "" || s.Stopping.IsZero():
		return s.StopCause
	case s.Stop.Phase == v1alpha1.Cancelled:
		return jobplan.CauseUnwanted
	case s.Stop.Reason == v1alpha1.JobReasonTimeout:
		return jobplan.CauseTimedOut
	}
	return jobplan.CausePodLost
}
