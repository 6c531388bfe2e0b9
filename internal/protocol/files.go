package protocol

// How a user reaches a scope's files. GET FilesPath + the scope's UID gives its Versions, or with the parameter task
// those of one AgentTask. The endpoints of StoreClient are under FilesPath + UID + "/store". HeaderToken holds a token
// of ReaderAudience for the ServiceAccount named FileUser in the scope's namespace.
const (
	FilesPath = "/v1/files/"
	FileUser  = "belay-files"
)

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
