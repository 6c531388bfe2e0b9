package merge

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// commitOwnWork commits what the task has left uncommitted, and so ends a merge that it has left in progress.
func (r *repository) commitOwnWork() error {
	own := &r.own
	if absent(own.folder) {
		return nil
	}
	merging, err := r.text(own.folder, "MERGE_HEAD")
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(strings.Fields(merging), func(id string) bool { return !objectID.MatchString(id) })
	known, err := r.trackedByTask(others)
	if err != nil {
		return err
	}
	tree, err := r.treeOf(r.roots.own, known)
	if err != nil || tree == own.tree && len(others) == 0 {
		return err
	}
	title := "Commit the work of task " + r.Task
	if len(others) > 0 {
		title = r.mergeTitle()
	}
	own.commit, err = r.commit(tree, append([]string{own.commit}, others...), title)
	own.tree = tree
	if own.branch != "" {
		own.refs[own.branch] = own.commit
	}
	return err
}

// trackedByTask goes by the task's index, so that "git add --force" and "git rm --cached" count without a commit. An
// index with conflicts has no tree. What is tracked is then what HEAD has, or the commit that is being merged.
func (r *repository) trackedByTask(merging []string) (tracked, error) {
	known := tracked{r.own.tree, r.own.tree, r.own.tree}
	before, baseErr := r.find(r.base.folder, "index")
	index, ownErr := r.find(r.own.folder, "index")
	if err := errors.Join(baseErr, ownErr); err != nil || !isFile(index) || same(before, index) {
		return known, err
	}
	local := filepath.Join(r.scratch, "index")
	if err := r.fetch(index, local); err != nil {
		return known, err
	}
	out, err := r.git(call{args: []string{"write-tree"}, env: []string{"GIT_INDEX_FILE=" + local},
		accepts: func(int) bool { return true }})
	switch {
	case err != nil:
	case out.code == 0:
		known.own = strings.TrimSpace(out.text)
	case len(merging) > 0:
		out, err = r.git(call{args: []string{"rev-parse", merging[0] + "^{tree}"}})
		known.base, known.own = "", strings.TrimSpace(out.text)
	}
	return known, err
}

func (r *repository) mergeTitle() string { return "Merge the work of task " + r.Task }

// author is the one that git has by default in a task's Pod.
const author = "Belay agent <agent@belay.invalid>"

// commit makes a commit. The tree "" is the empty one, and the parent "" is none.
func (r *repository) commit(tree string, parents []string, title string) (string, error) {
	tree, err := r.orEmptyTree(tree)
	if err != nil {
		return "", err
	}
	text := []byte("tree " + tree + "\n")
	for _, parent := range parents {
		if parent != "" {
			text = fmt.Appendf(text, "parent %s\n", parent)
		}
	}
	message := strings.TrimSpace(strings.ReplaceAll(title+"\n\n"+r.Subject, "\x00", ""))
	text = fmt.Appendf(text, "author %[1]s %[2]d +0000\ncommitter %[1]s %[2]d +0000\n", author, r.now.Unix())
	return r.pool.addBytes("commit", fmt.Appendf(text, "\n%s\n", message))
}

func (r *repository) isAncestor(older, newer string) (bool, error) {
	out, err := r.git(call{args: []string{"merge-base", "--is-ancestor", older, newer}, accepts: foundOrNot})
	return err == nil && out.code == 0, err
}
