package merge

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// changedRefs returns the refs that get a new value. The workspace stays on its branch, which moves to tip. No ref is
// deleted, and no commit of another task's is taken off a branch.
func (r *repository) changedRefs(tip string) (map[string]string, error) {
	changed := map[string]string{}
	if tip != r.head.commit {
		changed[cmp.Or(r.head.branch, "HEAD")] = tip
	}
	for _, name := range slices.Sorted(maps.Keys(r.own.refs)) {
		own, head := r.own.refs[name], r.head.refs[name]
		isCurrent := name == r.head.branch
		if own == r.base.refs[name] || own == head || isCurrent && own == r.own.commit {
			continue
		}
		moves, needed, err := r.compareRef(name, isCurrent)
		switch {
		case err != nil:
			return nil, err
		case moves && (head != "" || !r.isTaken(name, changed)):
			changed[name] = own
		case needed:
			changed[r.freeName(name, changed)] = own
		}
	}
	return changed, nil
}

// compareRef says whether a ref that the task has changed can move to the task's value. If not, needed says whether
// that value would otherwise be lost.
func (r *repository) compareRef(name string, isCurrent bool) (moves, needed bool, err error) {
	own, head := r.own.refs[name], r.head.refs[name]
	if isCurrent {
		// The task has committed on the workspace's branch, and has then gone on to another.
		arrives, err := r.isAncestor(own, cmp.Or(r.own.commit, own))
		return false, !arrives || r.own.commit == "", err
	}
	if head == r.base.refs[name] || strings.HasPrefix(name, "refs/remotes/") {
		return true, true, nil
	}
	if head == "" || !strings.HasPrefix(name, "refs/heads/") {
		return false, true, nil
	}
	ahead, err := r.isAncestor(head, own)
	if ahead || err != nil {
		return ahead, true, err
	}
	behind, err := r.isAncestor(own, head)
	return false, !behind, err
}

// isTaken reports whether a ref of that name exists, or one that keeps it from being made, as a does a/b.
func (r *repository) isTaken(name string, changed map[string]string) bool {
	others := slices.AppendSeq(slices.Collect(maps.Keys(changed)), maps.Keys(r.head.refs))
	return slices.ContainsFunc(append(others, r.head.branch), func(other string) bool {
		return strings.HasPrefix(other+"/", name+"/") || strings.HasPrefix(name, other+"/")
	})
}

var notPlain = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// freeName returns a name for the task's version of a ref, such as refs/heads/fix-coder for refs/heads/fix.
func (r *repository) freeName(name string, changed map[string]string) string {
	parts := strings.SplitN(name, "/", 3)
	parts[2] = strings.ReplaceAll(parts[2], "/", "-") + "-" + notPlain.ReplaceAllString(r.Task, "-")
	first := strings.Join(parts, "/")
	free := first
	for n := 2; r.isTaken(free, changed); n++ {
		free = fmt.Sprintf("%s-%d", first, n)
	}
	return free
}
