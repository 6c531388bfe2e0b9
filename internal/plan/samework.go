package plan

import (
	"maps"

	"belay.dev/belay/api/v1alpha1"
)

// SameWork reports whether two specs ask for the same results. They may differ in what only steers the work, such as
// budgets, timeouts and limits. A nil Spec is the same as no other.
func SameWork(a, b *Spec) bool {
	if a == nil || b == nil {
		return false
	}
	sameTask := func(x, y *Definition) bool { return x.hash == y.hash }
	sameTarget := func(x, y v1alpha1.Transition) bool { return x.To == y.To && x.End == y.End }
	return maps.EqualFunc(a.defs, b.defs, sameTask) && maps.EqualFunc(a.rows, b.rows, sameTarget) &&
		workspaceSource(a) == workspaceSource(b)
}
