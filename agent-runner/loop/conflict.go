package loop

import (
	"context"
	"fmt"

	"belay.dev/belay/internal/protocol"
)

// A task whose changes conflict with those of others has its result taken back. It goes on with its conversation, in
// a copy that has both sides' changes, and hands that in.

const tagConflict = "merge_conflict"

const (
	conflictPrompt = "The task has not ended. Other tasks have changed the workspace while you worked, and some of " +
		"their changes conflict with yours. Your copy now has all of theirs and all of yours. These paths need you:"
	resolvePrompt = "Between conflict markers, their version comes first, then the one that you both began with, " +
		"then yours. Read each of these files again and resolve it so that both their work and yours are kept, with " +
		"no marker left. In a Git repository this is a merge in progress, which is committed for you. " +
		"Then give the task's whole result again."
)

// conflict returns nil unless the attempt is there to resolve one.
func (a *agent) conflict() *protocol.Conflict {
	if a.Copy == nil {
		return nil
	}
	return a.Assignment.Copy.Conflict
}

func (a *agent) conflictIsUntold() bool {
	conflict := a.conflict()
	return conflict != nil && conflict.ID != a.state.Copy.ToldConflict && len(a.state.Open) == 0
}

func (a *agent) tellConflict() {
	conflict := a.conflict()
	report := conflict.Report
	if conflict.More > 0 {
		report += fmt.Sprintf("- and %d more: in a repository git status lists them, and otherwise search for "+
			"\"other-tasks\" in files and their names\n", conflict.More)
	}
	if a.ShowsFiles {
		report += "\n" + a.Copy.Excerpts(a.notesRoom())
	}
	if a.Memory != nil {
		report = a.Memory.Secrets.Values().String(report)
	}
	text := conflictPrompt + "\n" + frame(tagConflict, report) + "\n" + resolvePrompt
	a.say(text, note{ToldConflict: conflict.ID, Finding: a.fromElsewhere(text)})
}

// mustCheckResolved reports whether the model has given a result after a conflict, whose files nobody has looked at.
func (a *agent) mustCheckResolved() bool {
	s := &a.state
	return a.conflict() != nil && s.hasResult() && len(s.Jobs) == 0 && a.checkedTurn != s.Turn
}

// checkResolved sends a result back while conflict markers are left, since they would reach all later tasks.
func (a *agent) checkResolved(ctx context.Context) error {
	const mostListed = 10
	if err := a.flush(ctx); err != nil {
		return err
	}
	paths, err := a.Copy.Unresolved(ctx)
	if err != nil {
		return err
	}
	a.checkedTurn = a.state.Turn
	if len(paths) == 0 {
		return nil
	}
	cause := fmt.Errorf("the conflict is not resolved in %s", listed(paths, mostListed))
	n := a.reject(protocol.ReasonMergeConflict, cause)
	n.ToldConflict = a.conflict().ID
	a.say(escapeTags(fmt.Sprintf("The task has not ended: %v. Take out the conflict markers, delete the versions "+
		"that were put aside, and give the result again.", cause)), n)
	return nil
}
