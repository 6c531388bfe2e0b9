package journal

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"slices"

	"belay.dev/belay/internal/protocol"
)

// Mark is a point in a run that a rewind goes by: a try at saving the workspace's files, or else the end of a turn.
type Mark struct {
	// ID is that of the record.
	ID  int64
	Run string
	// Turn is the number of turns that were over.
	Turn int32
	// Begun is set for a try at saving the files. It is the id of the last record that the run wrote before that.
	// Checkpoint is the id of the files, unless the try has failed.
	Begun      int64
	Checkpoint string
}

// selectSaves gives each entry that may end a try at saving the files, and the id and kind of the run's entry before.
const selectSaves = `SELECT c.id, c.run, c.turn, c.data, coalesce(p.id, c.id), coalesce(p.kind, '')
	FROM records c LEFT JOIN records p ON p.run = c.run AND p.seq > 0 AND p.seq = c.seq - 1
	WHERE c.scope = $1 AND c.kind IN ('checkpoint', 'recovery')`

const selectTurnEnds = `SELECT max(id), run, turn FROM records WHERE scope = $1 AND seq > 0 GROUP BY run, turn`

// Marks returns those of a scope, in the journal's order. A checkpoint that was imported has its id in the store.
func (j *Journal) Marks(ctx context.Context, scope string) ([]Mark, error) {
	var marks []Mark
	t := j.read(ctx)
	imports := t.imports(scope)
	t.each(func(rows *sql.Rows) error {
		var mark Mark
		var data sql.RawBytes
		var before protocol.EntryKind
		if err := rows.Scan(&mark.ID, &mark.Run, &mark.Turn, &data, &mark.Begun, &before); err != nil {
			return err
		}
		var entry protocol.Entry
		err := json.Unmarshal(data, &entry)
		// A runner journals an entry before it begins to save the files. A command agent of format 2 did not, and of
		// its checkpoints only the end is known.
		unannounced := before == protocol.EntryCheckpoint || before == protocol.EntryLog
		if unannounced && !protocol.Stored(entry.Text) {
			mark.Begun = mark.ID
		}
		switch {
		case entry.Kind == protocol.EntryCheckpoint:
			mark.Checkpoint = cmp.Or(imports[entry.Text], entry.Text)
			marks = append(marks, mark)
		case entry.Reason == protocol.ReasonCheckpointFailed:
			marks = append(marks, mark)
		}
		return err
	}, selectSaves, scope)
	t.each(func(rows *sql.Rows) error {
		var mark Mark
		err := rows.Scan(&mark.ID, &mark.Run, &mark.Turn)
		marks = append(marks, mark)
		return err
	}, selectTurnEnds, scope)
	slices.SortStableFunc(marks, func(a, b Mark) int { return cmp.Compare(a.ID, b.ID) })
	return marks, t.err
}

// LastCheckpoint returns the id of the last checkpoint of the first of some runs that has any, or "".
func (j *Journal) LastCheckpoint(ctx context.Context, runs []string) (string, error) {
	const query = `SELECT data FROM records WHERE run = $1 AND kind = 'checkpoint' ORDER BY id DESC LIMIT 1`
	t := j.read(ctx)
	for _, run := range runs {
		if entries := decoded[protocol.Entry](t, query, run); len(entries) > 0 {
			return entries[0].Text, t.err
		}
	}
	return "", t.err
}
