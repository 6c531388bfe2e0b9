package loop

import (
	"context"
	"fmt"
	"strings"

	"belay.dev/belay/agent-runner/merge"
	"belay.dev/belay/internal/protocol"
)

// In an isolated workspace the files are a copy in the task's Pod. Only checkpoints outlast that Pod, other tasks'
// changes come in only with a conflict, and a job's only once it has ended.

// Copy is the files of a task in an isolated workspace.
type Copy interface {
	// Name differs from that under an earlier lease if the files have been fetched anew since.
	Name() string
	// HandIn adds the last checkpoint to a result.
	HandIn(context.Context, *protocol.Finish) error
	// Excerpts returns the lines of the assignment's conflict, in at most so many bytes.
	Excerpts(room int) string
	// Unresolved returns the paths that still have conflict markers.
	Unresolved(context.Context) ([]string, error)
	// Apply brings in the changes of a job that has ended.
	Apply(context.Context, protocol.Job) (merge.Applied, error)
}

// copyState is what a conversation's entries say of its copy.
type copyState struct {
	// UnsavedTurn is the turn whose calls may have written since the last checkpoint, or 0. UnsavedIn names that copy.
	UnsavedTurn int32  `json:"unsavedTurn,omitempty"`
	UnsavedIn   string `json:"unsavedIn,omitempty"`
	// Losses counts how often such writes were lost, and LostTurn is the turn of the last.
	Losses   int   `json:"losses,omitempty"`
	LostTurn int32 `json:"lostTurn,omitempty"`
	// ToldConflict is the ID of the last conflict that the model was told of.
	ToldConflict string `json:"toldConflict,omitempty"`
}

func (s *state) applyToCopy(entry protocol.Entry, n note) {
	c := &s.Copy
	if n.WritesIn != "" {
		c.UnsavedTurn, c.UnsavedIn = s.Turn, n.WritesIn
	}
	if n.Lost {
		c.Losses, c.LostTurn = c.Losses+1, c.UnsavedTurn
	}
	if entry.Kind == protocol.EntryCheckpoint {
		c.UnsavedTurn, c.UnsavedIn = 0, ""
	}
	if n.ToldConflict != "" {
		c.ToldConflict, s.Finish = n.ToldConflict, nil
	}
}

// copyName returns "" unless the task has a copy that is saved.
func (a *agent) copyName() string {
	if a.Copy == nil || a.Checkpoint == nil {
		return ""
	}
	return a.Copy.Name()
}

// noteLoss journals that writes have stayed behind in another Pod, so that the model is told even if this runner is
// killed too.
func (a *agent) noteLoss(ctx context.Context) error {
	if a.copyName() == "" {
		return nil
	}
	c := &a.state.Copy
	if c.UnsavedTurn != 0 && c.UnsavedIn != a.Copy.Name() {
		// With nothing else to write, a model call may be under way, which an entry that waits would hide.
		mayBeCalling := len(a.pending) == 0
		id, err := a.Checkpoint(ctx)
		if err != nil {
			return err
		}
		a.record(protocol.Entry{Kind: protocol.EntryCheckpoint, Text: id}, note{Lost: true})
		if mayBeCalling {
			if err := a.flush(ctx); err != nil {
				return err
			}
		}
	}
	if c.Losses > 0 {
		a.Assignment.LostFiles = &protocol.LostFiles{Move: c.Losses, Turn: c.LostTurn}
	}
	return nil
}

// saveCopy stores the files before the task may lose its lease for a wait, since it may go on in another Pod.
func (a *agent) saveCopy(ctx context.Context) error {
	if a.Copy == nil || !a.checkpointDue() {
		return nil
	}
	if err := a.checkpoint(ctx); err != nil {
		return err
	}
	return a.flush(ctx)
}

func (a *agent) handIn(ctx context.Context, finish *protocol.Finish) error {
	if a.Copy == nil || finish == nil {
		return nil
	}
	return a.Copy.HandIn(ctx, finish)
}

// startJobOnCopy records a job's start together with the files that it gets, so that a resume asks for the same.
func (a *agent) startJobOnCopy(ctx context.Context, call protocol.ToolCall) error {
	if err := a.flush(ctx); err != nil {
		return err
	}
	id, err := a.Checkpoint(ctx)
	if err != nil {
		return fmt.Errorf("the files for a background job could not be stored: %w", err)
	}
	a.start(call)
	a.record(protocol.Entry{Kind: protocol.EntryCheckpoint, Text: id}, note{})
	return nil
}

// applyJob brings in the changes of a job that has ended, and returns what the model is told of them. The checkpoint
// that it records is written together with that news, so the changes are neither lost nor applied twice.
func (a *agent) applyJob(ctx context.Context, job protocol.Job) (string, error) {
	const mostListed = 30
	switch {
	case a.Copy == nil || job.Base == "":
		return "", nil
	case job.Files == "":
		return "files: none of its changes have reached your workspace\n", nil
	}
	applied, err := a.Copy.Apply(ctx, job)
	if err != nil {
		return "", fmt.Errorf("bringing in the files of %s: %w", job.ID, err)
	}
	a.record(protocol.Entry{Kind: protocol.EntryCheckpoint, Text: applied.Files}, note{})
	if len(applied.Left) == 0 {
		return "files: its changes are in your workspace now\n", nil
	}
	return "files: its changes are in your workspace now, except at these paths, which you have changed too " +
		"and which stay as you have them: " + listed(applied.Left, mostListed) + "\n", nil
}

// listed names some of the paths.
func listed(paths []string, most int) string {
	const longest = 300
	var names []string
	for _, path := range paths[:min(len(paths), most)] {
		names = append(names, fmt.Sprintf("%q", protocol.Cut(path, longest)))
	}
	if len(paths) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(paths)-most)
	}
	return strings.Join(names, ", ")
}

// aboutFiles tells the model who else sees its files.
func (a *agent) aboutFiles() string {
	if a.Copy == nil {
		return "Other tasks may use its files, even while you work."
	}
	const own = "It is your own copy: other tasks, even those that you create, do not see your changes while you " +
		"work, and you do not see theirs."
	if a.Checkpoint == nil {
		return own
	}
	return own + " When you finish, your changes are merged with theirs. In a Git repository, what you leave " +
		"uncommitted is committed for you, and your HEAD is merged into the branch that you began on."
}

// aboutOtherWriters returns "" unless other tasks may change a shared workspace while this one runs.
func (a *agent) aboutOtherWriters() string {
	beside := a.Assignment.Beside
	if beside == nil || a.Survey == nil {
		return ""
	}
	names := escapeTags(strings.Join(beside.Tasks, ", "))
	if beside.More > 0 {
		names += fmt.Sprintf(" and %d more", beside.More)
	}
	return "These tasks may be changing the same files at the same time: " + names + ". Leave their changes alone. " +
		"They share any Git checkout with you, so do not switch branches, stash or reset, and commit only your own " +
		"files, by name."
}
