// Package statelog declares how the state machine is stored in the journal, and sent to the plugin.
//
// Everything here is a format that users have on disk. A field may be added. One that is renamed,
// removed or given a new meaning needs a new Format, and a conversion such as the one in format2.go.
//
// A scope's log is the list of its records of the kind "state". Each pass of the controller appends one
// commit to it, which has a Record for each thing that changed: the spec, a round, or the scope itself.
// A Record holds the thing's new value, which is what the planner goes on from, and the Transitions that
// led there, which are what Events, the history, traces and the page tell of.
package statelog

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/tidwall/gjson"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// Format is that of the records which this version writes.
const Format = 3

// Record is the data of one journal record. Exactly one of Spec, Round and Scope is set.
type Record struct {
	Format int `json:"format"`
	// Commit counts the scope's commits from 1. It is the log's logical time.
	Commit int64 `json:"commit"`

	Spec  *Spec  `json:"spec,omitempty"`
	Round *Round `json:"task,omitempty"`
	Scope *Scope `json:"root,omitempty"`

	Transitions []Transition `json:"transitions,omitempty"`
}

// Spec is a scope's spec. A lone task is stored as a workflow of one task, whose name is LoneID.
type Spec struct {
	v1alpha1.AgentWorkflowSpec
	Lone bool `json:"lone,omitempty"`
	// External are the AgentTasks that a lone task is blocked by.
	External []string `json:"external,omitempty"`
}

// LoneID is the ID of a lone task in its own scope.
const LoneID = "main"

// Reader decodes the records of one scope, or of one of its AgentTasks, whatever their format.
// It must be given them in order and from the first. Its zero value is ready for use.
type Reader struct {
	old format2Reader
	// descriptions has the last one of each round of a created task.
	descriptions map[Key]string
}

// Read returns a record of the kind "state" in the present format.
func (r *Reader) Read(stored protocol.Record) (Record, error) {
	var record Record
	var err error
	switch format := gjson.GetBytes(stored.Data, "format").Int(); format {
	case 0:
		record, err = r.old.read(stored)
	case Format:
		err = json.Unmarshal(stored.Data, &record)
	default:
		err = fmt.Errorf("it has format %d, and this program knows formats up to %d; run a newer one", format, Format)
	}
	if err != nil {
		return Record{}, fmt.Errorf("record %d of the journal cannot be read: %w", stored.ID, err)
	}
	if record.Round != nil && record.Round.Created != nil {
		r.fillInDescription(record.Round)
	}
	return record, nil
}

func (r *Reader) fillInDescription(round *Round) {
	if r.descriptions == nil {
		r.descriptions = map[Key]string{}
	}
	round.Created.Description = cmp.Or(round.Created.Description, r.descriptions[round.Key])
	r.descriptions[round.Key] = round.Created.Description
}

// ReadAll returns the records of the kind "state" among those of a scope.
func ReadAll(stored []protocol.Record) ([]Record, error) {
	var reader Reader
	records := make([]Record, 0, len(stored))
	for _, one := range stored {
		if one.Kind != protocol.RecordState {
			continue
		}
		record, err := reader.Read(one)
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}
