package merge

import (
	"context"
	"io"
	"io/fs"
	"path"
	"slices"

	"belay.dev/belay/internal/snapshot"
)

// The functions of this file run in a task's Pod, and need no git.

// Applied is what has become of a background job's changes.
type Applied struct {
	// Files are the task's, with the job's changes to the paths that the task has not touched.
	Files string
	// Left are the paths that both have changed. They are as the task has them.
	Left []string
}

// Apply stores a task's files with the changes of a job, which began with base and ended with job.
func Apply(ctx context.Context, repo *snapshot.Repository, base, task, job string) (Applied, error) {
	t := newTrees(ctx, repo, map[snapshot.ID][]snapshot.Entry{})
	defer t.writer.Close()
	roots, err := t.rootsOf(base, task, job)
	if err != nil {
		return Applied{}, err
	}
	policy := &taskWins{trees: t}
	root, err := threeWay{t, policy}.folder("", roots)
	if err != nil {
		return Applied{}, err
	}
	files, err := t.writer.Commit(root)
	slices.Sort(policy.left)
	return Applied{Files: files, Left: policy.left}, err
}

// taskWins is the policy for a job's changes. The task's files are the head, and the job's the own side.
type taskWins struct {
	*trees
	left []string
}

// gitFolder takes a Git folder whole or not at all. Its index alone does not count, since git status writes that.
func (w *taskWins) gitFolder(at string, s sides) (snapshot.Entry, error) {
	if same(s.base, s.head) {
		return s.own, nil
	}
	byJob, err := w.differs(s.base, s.own, "index")
	if err != nil || !byJob {
		return s.head, err
	}
	byTask, err := w.differs(s.base, s.head, "index")
	if err != nil || !byTask {
		return s.own, err
	}
	return w.settle(at, s)
}

func (w *taskWins) comesWhole(string, sides) (bool, error) { return false, nil }

func (w *taskWins) settle(at string, s sides) (snapshot.Entry, error) {
	w.left = append(w.left, at)
	return s.head, nil
}

// Work is how a task's files differ from those that it began with.
type Work struct {
	// Changed is false if they differ by no more than times and a repository's index.
	Changed bool
	// InRepository is true if some of the changes are in a Git repository.
	InRepository bool
	// Unresolved has the paths that still have a merge's conflict markers, or a version that it has put aside.
	Unresolved []string
}

// Inspect compares a task's files with their base. It looks for what is unresolved only after a conflict.
func Inspect(ctx context.Context, repo *snapshot.Repository, base, own string, afterConflict bool) (Work, error) {
	t := newTrees(ctx, repo, map[snapshot.ID][]snapshot.Entry{})
	defer t.writer.Close()
	var work Work
	roots, err := t.rootsOf(base, "", own)
	if err != nil {
		return work, err
	}
	looked := map[string]bool{}
	err = snapshot.Diff(ctx, t, roots.base, roots.own, func(change snapshot.Change) error {
		if path.Base(change.Path) == "index" && path.Base(path.Dir(change.Path)) == dotGit || isLeftOut(change) {
			return nil
		}
		work.Changed = true
		for dir := change.Path; !work.InRepository && !looked[dir]; dir = path.Dir(dir) {
			looked[dir] = true
			git, err := t.find(roots.own, path.Join(dir, dotGit))
			if err != nil {
				return err
			}
			work.InRepository = !absent(git) || path.Base(dir) == dotGit
		}
		if !afterConflict || change.After == nil {
			return nil
		}
		unresolved, err := t.isUnresolved(*change.After)
		if unresolved {
			work.Unresolved = append(work.Unresolved, change.Path)
			return fs.SkipDir
		}
		return err
	})
	return work, err
}

// isLeftOut reports whether a change is only that an excluded path has come or gone.
func isLeftOut(change snapshot.Change) bool {
	unknown := func(e *snapshot.Entry) bool { return e == nil || e.Kind == snapshot.Skipped }
	return unknown(change.Before) && unknown(change.After)
}

func (t *trees) isUnresolved(e snapshot.Entry) (bool, error) {
	// A merged text has all three versions of its conflicts.
	if isAside(e.Name) || !isFile(e) || e.Size() > 4*maxText {
		return isAside(e.Name), nil
	}
	text, err := io.ReadAll(t.open(e))
	return hasMarkers(text), err
}
