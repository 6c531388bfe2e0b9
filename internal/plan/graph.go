package plan

import (
	"fmt"
	"slices"
	"strings"
)

// sortTopologically returns the nodes that can be reached from ids, each after those that it waits
// for and otherwise in the given order; or else a cycle, with its first node repeated at the end.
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
			onPath[id], path = true, append(path, id)
			for _, next := range waitsFor(id) {
				visit(next)
			}
			done[id], path = true, path[:len(path)-1]
			order = append(order, id)
		}
	}
	for _, id := range ids {
		visit(id)
	}
	return order, cycle
}

// CheckCycle returns an error that spells out a cycle among the tasks that name waits for.
func CheckCycle(name string, waitsFor func(string) []string) error {
	if _, cycle := sortTopologically([]string{name}, waitsFor); cycle != nil {
		return cycleError(cycle)
	}
	return nil
}

func cycleError(cycle []string) error {
	return fmt.Errorf("blockedBy forms a cycle: %s", strings.Join(cycle, " -> "))
}
