package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"belay.dev/belay/api/v1alpha1"
)

// taskSet holds the IDs of tasks.
type taskSet map[string]bool

// downstream returns the given declared tasks and all that are blocked by them, however indirectly.
func (s *Spec) downstream(ids ...string) taskSet {
	set := taskSet{}
	for queue := slices.Clone(ids); len(queue) > 0; queue = queue[1:] {
		id := queue[0]
		if !set[id] && s.defs[id] != nil {
			set[id] = true
			queue = append(queue, s.defs[id].blocks...)
		}
	}
	return set
}

// closure returns the given tasks, all downstream of them, and all that more adds to those, until nothing is new.
func (s *Spec) closure(ids []string, more func(taskSet) []string) taskSet {
	set := s.downstream(ids...)
	for size := 0; size < len(set); {
		size = len(set)
		set = s.downstream(slices.AppendSeq(more(set), maps.Keys(set))...)
	}
	return set
}

// reviews reports whether a task judges the work of another: it comes after that one, and has outcomes to
// choose from or a row that leads back to it.
func (s *Spec) reviews(reviewer, author string) bool {
	if !s.downstream(author)[reviewer] {
		return false
	}
	leadsBack := func(row v1alpha1.Transition) bool {
		return row.From == reviewer && s.downstream(string(row.To))[author]
	}
	return len(s.defs[reviewer].Outcomes) > 0 || slices.ContainsFunc(s.Transitions, leadsBack)
}

// sortTopologically returns the nodes that can be reached from ids, each after those that it waits for and
// otherwise in the given order. If it meets a cycle, it returns that, with its first node repeated at the end.
func sortTopologically(ids []string, waitsFor func(string) []string) (order, cycle []string) {
	done, onPath := map[string]bool{}, map[string]bool{}
	var path []string
	var visit func(string)
	visit = func(id string) {
		switch {
		case done[id] || cycle != nil:
		case onPath[id]:
			cycle = append(slices.Clone(path[slices.Index(path, id):]), id)
		default:
			onPath[id] = true
			path = append(path, id)
			for _, next := range waitsFor(id) {
				visit(next)
			}
			path = path[:len(path)-1]
			done[id] = true
			order = append(order, id)
		}
	}
	for _, id := range ids {
		visit(id)
	}
	return order, cycle
}

// CheckCycle returns an error that spells out a cycle among the tasks that the named one waits for.
func CheckCycle(name string, waitsFor func(string) []string) error {
	if _, cycle := sortTopologically([]string{name}, waitsFor); cycle != nil {
		return cycleError(cycle)
	}
	return nil
}

func cycleError(cycle []string) error {
	return fmt.Errorf("blockedBy forms a cycle: %s", strings.Join(cycle, " -> "))
}
