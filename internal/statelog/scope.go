package statelog

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
)

// Scope is what is stored of a workflow or a lone task as a whole.
type Scope struct {
	// Phase changes only with a Transition.
	Phase v1alpha1.Phase `json:"phase,omitempty"`
	// Invalid is true while the scope has failed for its spec.
	Invalid bool      `json:"invalid,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	Clock   Clock     `json:"clock,omitzero"`
	Halt    Halt      `json:"halt,omitzero"`
	// Firings and Created are the last numbers given to a firing and to a created task.
	Firings int `json:"firings,omitempty"`
	Created int `json:"created,omitempty"`
	// Request is the last one acknowledged.
	Request   *v1alpha1.RequestStatus `json:"request,omitempty"`
	Workspace Workspace               `json:"workspace,omitzero"`
}

// Halt is an end from outside the graph. It stands until a retry, a rewind or an edit.
type Halt struct {
	Cause HaltCause `json:"cause"`
	// Message is for people.
	Message string `json:"message,omitempty"`
}

// HaltCause says why a scope was halted.
type HaltCause string

// The causes of a Halt.
const (
	HaltCancelled       HaltCause = "Cancelled"
	HaltTimeout         HaltCause = "Timeout"
	HaltWorkspaceLost   HaltCause = "WorkspaceLost"
	HaltWorkspaceFailed HaltCause = "WorkspaceFailed"
	HaltRestored        HaltCause = "Restored"
)

// Workspace follows the volume that holds the scope's files.
type Workspace struct {
	// UID is that of the PersistentVolumeClaim, and Gone is true once that has been deleted.
	UID  types.UID `json:"uid,omitempty"`
	Gone bool      `json:"gone,omitempty"`
	// Source identifies the claim name and the repository that the files came from.
	Source string `json:"source,omitempty"`
	// Preparing is true while a Pod of its own must restore Checkpoint, or with none clone the repository.
	Preparing  bool   `json:"preparing,omitempty"`
	Checkpoint string `json:"checkpoint,omitempty"`
	// Preparations counts those Pods, and names the last.
	Preparations int `json:"preparations,omitempty"`
}
