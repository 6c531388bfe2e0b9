package statelog

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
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
	// StartedBy is the name of who has started the work, if that is known.
	StartedBy string `json:"startedBy,omitempty"`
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
	// InputFiles, if it is set, names the user's files that the Pod must put into the workspace instead.
	InputFiles string `json:"inputFiles,omitempty"`
	// Preparations counts those Pods, and names the last.
	Preparations int `json:"preparations,omitempty"`

	// Moves counts the claims that the files have left, and so numbers the present one. Kept are the numbers of
	// those that stay, because they have something that the store lacks.
	Moves int    `json:"moves,omitempty"`
	Kept  *[]int `json:"kept,omitempty"`
	// Move is the last one, until a task has used the new claim. IdleMoves counts those since a task last did.
	Move      Move `json:"move,omitzero"`
	IdleMoves int  `json:"idleMoves,omitempty"`
	// Lag is set once the store has been found to be behind the volume, until a task uses the volume again.
	Lag Lag `json:"lag,omitempty"`

	// An isolated workspace has no volume. Head is its files, and FirstHead the id of those that it began with.
	Head      Head   `json:"head,omitzero"`
	FirstHead string `json:"firstHead,omitempty"`
}

// KeptClaims returns a copy of Kept.
func (w Workspace) KeptClaims() []int {
	if w.Kept == nil {
		return nil
	}
	return slices.Clone(*w.Kept)
}

// HadVolume reports whether the present claim has been seen, and has not been given up for lost.
func (w Workspace) HadVolume() bool { return w.UID != "" && !w.Gone }

// Move says why the files have left a claim.
type Move struct {
	// Why is for people. Node is the one that was at fault, if one was.
	Why  string `json:"why"`
	Node string `json:"node,omitempty"`
	// EarlierNodes were at fault in the moves before this one, with no task using a claim in between.
	EarlierNodes *[]string `json:"earlierNodes,omitempty"`
	// Verified is true if the files were read back from the store, so that the old claim can go at once.
	Verified bool `json:"verified,omitempty"`
}

// FaultyNodes returns the nodes to keep away from. When a zone fails, the scheduler takes each of its nodes for
// sound, and would send the files from one to the other and back.
func (m Move) FaultyNodes() (nodes []string) {
	if m.EarlierNodes != nil {
		nodes = slices.Clone(*m.EarlierNodes)
	}
	if m.Node != "" {
		nodes = append(nodes, m.Node)
	}
	return nodes
}

// Lag says how far the store is behind a volume.
type Lag string

// The values of Lag.
const (
	// LagTurn means that it lacks only what a move may leave behind: the last turn of tasks that have not
	// finished, or checkpoints from before there was a store.
	LagTurn Lag = "turn"
	// LagWork means that it lacks more, so that the files cannot move.
	LagWork Lag = "work"
)

// LostFiles is what one run wrote and a move has left behind.
type LostFiles struct {
	Run string `json:"run"`
	protocol.LostFiles
}
