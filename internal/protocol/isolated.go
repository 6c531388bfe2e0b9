package protocol

// In an isolated workspace each task works on a copy of its own, and the journal holds one head. All files are named
// by their ids in the store, where "" stands for an empty folder.

// Copy says which files a task's own copy must have when its lease begins.
type Copy struct {
	// Base is the head that the copy stems from. What differs from it is the task's work.
	Base string `json:"base,omitempty"`
	// Files are the copy's last checkpoint, or else what it began with.
	Files string `json:"files,omitempty"`
	// Conflict is set for an attempt that goes on with a conversation in order to resolve one.
	Conflict *Conflict `json:"conflict,omitempty"`
	// EarlierRuns have worked on the copy before this run, the last one first. The gateway looks for Files in them.
	EarlierRuns []string `json:"earlierRuns,omitempty"`
}

// Conflict is what a merge could not settle.
type Conflict struct {
	// ID differs for each conflict of a conversation, so a runner can tell the model of each once.
	ID string `json:"id,omitempty"`
	// Paths has at most MaxConflictPaths of those in conflict, and More counts the others.
	Paths []string `json:"paths"`
	More  int      `json:"more,omitempty"`
	// Report is for the model to read. It has at most MaxConflictReport bytes.
	Report string `json:"report,omitempty"`
}

// The limits of a Conflict.
const (
	MaxConflictPaths  = 20
	MaxConflictReport = 8 << 10
)

// Merge is the work of a lease whose Pod merges a task's files into a head that has moved since the task began.
type Merge struct {
	Base  string `json:"base,omitempty"`
	Head  string `json:"head,omitempty"`
	Files string `json:"files"`
}

// Merged ends the lease of a Merge. It is asked under MergedKey.
type Merged struct {
	// Files are the new head. With a Conflict they are the copy in which the task can resolve it: all of the head, and
	// all of the task's work.
	Files    string    `json:"files,omitempty"`
	Conflict *Conflict `json:"conflict,omitempty"`
	// Failure says why the files cannot be merged at all.
	Failure string `json:"failure,omitempty"`
}

// MergedKey returns the key of the Request with which a lease ends its Merge.
func MergedKey(lease string) string { return "merged/" + lease }

// StoreWait says, for the task's status and its clock, that the runner cannot go on until the store takes its files.
type StoreWait struct {
	// Message is the store's refusal. With none, the wait is over.
	Message string `json:"message,omitempty"`
	// Full is true if the refusal had StatusStoreFull.
	Full bool `json:"full,omitempty"`
}
