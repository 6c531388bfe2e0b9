// Package past reads from the journal what the planner needs in order to tell where a scope's files were when.
package past

import (
	"context"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// Read gives each thing the id of its record as its position.
func Read(ctx context.Context, j *journal.Journal, scope string) (past plan.Past, err error) {
	_, stored, err := j.State(ctx, scope)
	if err != nil {
		return past, err
	}
	records, err := statelog.ReadAll(stored)
	if err != nil {
		return past, err
	}
	for i, record := range records {
		past.Records = append(past.Records, plan.PastRecord{Position: stored[i].ID, Record: record})
	}
	marks, err := j.Marks(ctx, scope)
	for _, mark := range marks {
		kind := plan.TurnEnded
		if mark.Checkpoint != "" {
			kind = plan.FilesSaved
		} else if mark.Begun != 0 {
			kind = plan.FilesNotSaved
		}
		past.Marks = append(past.Marks, plan.Mark{
			Kind: kind, Position: mark.ID, Run: mark.Run, Turn: mark.Turn, Checkpoint: mark.Checkpoint, Begun: mark.Begun,
			OnVolume: kind == plan.FilesSaved && !protocol.Stored(mark.Checkpoint),
		})
	}
	return past, err
}

// ReadWithWrites also reads what may have changed the files, which shows whether the store lacks any of that.
func ReadWithWrites(ctx context.Context, j *journal.Journal, scope string) (plan.Past, error) {
	past, err := Read(ctx, j, scope)
	if err != nil {
		return past, err
	}
	writes, err := j.Writes(ctx, scope)
	for _, write := range writes {
		mark := plan.Mark{Kind: plan.ToolStarted, Position: write.ID, Run: write.Run, Turn: write.Turn}
		if write.ByJob {
			mark.Kind = plan.JobChanged
		}
		past.Writes = append(past.Writes, mark)
	}
	return past, err
}
