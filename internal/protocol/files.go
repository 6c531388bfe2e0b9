package protocol

// How a user reaches a scope's files. GET FilesPath + the scope's UID gives its Versions, or with the parameter task
// those of one AgentTask. The endpoints of StoreClient are under FilesPath + UID + "/store". HeaderToken holds a token
// of ReaderAudience for the ServiceAccount named FileUser in the scope's namespace.
const (
	FilesPath = "/v1/files/"
	FileUser  = "belay-files"
)

// ParamHandedTo names an AgentTask in place of the parameter task. The Versions are then from before all work, and
// from the end of that task's blockers.
const ParamHandedTo = "handedTo"

// EvidenceUser is the ServiceAccount whose token reads a scope's history and files while it waits for an answer.
const EvidenceUser = "belay-evidence"

// Versions names the stored files from before and after the work of a scope or a task. An id is empty if the store
// does not have those files.
type Versions struct {
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
	// BeganEmpty is true if Before is empty because there were no files.
	BeganEmpty bool `json:"beganEmpty,omitempty"`
	// Behind says, for people, why After may lack the last changes.
	Behind string `json:"behind,omitempty"`
	// Mixed is true if other tasks may have changed files between the two.
	Mixed bool `json:"mixed,omitempty"`
}
