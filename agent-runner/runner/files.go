package runner

import (
	"context"

	"belay.dev/belay/agent-runner/loop"
	"belay.dev/belay/internal/protocol"
)

// taskFiles is how a task's files leave its Pod.
type taskFiles struct {
	// save is nil for a task whose files are not saved.
	save func(context.Context) (id string, err error)
	// The others are nil in a shared workspace.
	trySave func(context.Context) (id string, err error)
	copy    loop.Copy
	handIn  func(context.Context, *protocol.Finish) error
}

// openFiles fetches the task's copy, if it has one.
func (r *runner) openFiles(ctx context.Context, session protocol.Session, a protocol.Assignment) (taskFiles, error) {
	var files taskFiles
	files.save = func(ctx context.Context) (string, error) {
		return r.checkpoints.Save(ctx, session.Store(), a.Exclude)
	}
	if a.Copy != nil {
		own, err := r.folder.Open(ctx, session, a)
		if err != nil {
			return files, err
		}
		files = taskFiles{save: own.Save, trySave: own.TrySave, copy: own, handIn: own.HandIn}
	}
	if !a.Checkpoints {
		files.save, files.trySave = nil, nil
	}
	return files, nil
}
