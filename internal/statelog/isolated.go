package statelog

import (
	"time"

	"belay.dev/belay/internal/protocol"
)

// Head is the files of an isolated workspace at one time.
type Head struct {
	// ID names them in the store. It is empty for an empty folder.
	ID string `json:"id,omitempty"`
	// Number grows with each change of the head, a rewind's too.
	Number int `json:"number,omitempty"`
}

// Copy is a round's part in an isolated workspace.
type Copy struct {
	// Taken is true once the round has files of its own. They stem from Base.
	Taken bool `json:"taken,omitempty"`
	Base  Head `json:"base,omitzero"`
	// The files are those of the last checkpoint of Runs, which has the newest run first, or else those of Start.
	Start string    `json:"start,omitempty"`
	Runs  *[]string `json:"runs,omitempty"`

	// Conflict is the last one that the agent was sent back to resolve, and Conflicts counts them.
	Conflict  *protocol.Conflict `json:"conflict,omitempty"`
	Conflicts int32              `json:"conflicts,omitempty"`
	// Refused is true if the round has failed for a conflict.
	Refused bool `json:"refused,omitempty"`

	// Handed are the files that came with the round's result, if it has changed any.
	Handed string `json:"handed,omitempty"`
	// Repository is true if they need a merge even where the head has not moved.
	Repository bool  `json:"repository,omitempty"`
	Merge      Merge `json:"merge,omitzero"`

	// Head is what the round has completed with. For a person's task it is set when the question is put.
	Head Head `json:"head,omitzero"`
}

// Merge is the wait of a round's files to get into the head.
type Merge struct {
	// Due is true once the round waits for nothing else.
	Due bool `json:"due,omitempty"`
	// Since is when its turn came. Into is the head that its lease was given.
	Since time.Time `json:"since,omitzero"`
	Into  Head      `json:"into,omitzero"`
}

// Files returns the ids of the files that a record of an isolated workspace relies on. Some may be empty.
func (r Record) Files() []string {
	switch {
	case r.Scope != nil:
		return []string{r.Scope.Workspace.Head.ID, r.Scope.Workspace.FirstHead}
	case r.Round != nil:
		return []string{r.Round.Copy.Start, r.Round.Copy.Handed}
	}
	return nil
}
