package protocol

import "time"

// LastSaveTime is how long a runner that is told to stop may take to save the files, once its programs have ended.
const LastSaveTime = PodGrace - StopGrace - time.Second

// LostFiles says what a conversation wrote that the workspace no longer has. The workspace has moved to a new
// volume, which was filled from the last checkpoint.
type LostFiles struct {
	// Move is the number of that move. It only grows, so a runner can tell the model of each loss once.
	Move int `json:"move"`
	// Turn is the one whose tool calls' writes are lost, or 0 if no turn's are.
	Turn int32 `json:"turn,omitempty"`
	// Jobs is true if writes of the conversation's background jobs are lost.
	Jobs bool `json:"jobs,omitempty"`
}
