package podtracker

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/plan"
)

// idleTime is how long a runner that is not needed stays for tasks to come.
const idleTime = 30 * time.Second

// Needs is what a scope needs of its runners.
type Needs struct {
	// Busy are the runners that have a lease.
	Busy map[types.UID]bool
	// Pods is how many each pool should have at least, by its key.
	Pods map[string]int
	// MayIdle has the keys of the pools whose runners may stay for a while without being needed.
	MayIdle map[string]bool
}

// Sort returns the runners that are to be deleted, and how many of the others each pool has.
func (t *Tracker) Sort(now time.Time, runners []plan.Runner, needs Needs) (surplus []types.UID, have map[string]int) {
	// Busy Pods count first and then connected ones, so that it is the newest which are left over.
	rank := func(runner plan.Runner) int {
		switch {
		case needs.Busy[runner.UID]:
			return 0
		case runner.Connected:
			return 1
		}
		return 2
	}
	runners = slices.Clone(runners)
	slices.SortStableFunc(runners, func(a, b plan.Runner) int { return cmp.Compare(rank(a), rank(b)) })

	have = map[string]int{}
	for _, runner := range runners {
		wanted := have[runner.Pool] < needs.Pods[runner.Pool]
		switch {
		case !t.pods[runner.UID].stays(now, runner, wanted, needs):
			surplus = append(surplus, runner.UID)
		case !runner.HungUp:
			have[runner.Pool]++
		}
	}
	return surplus, have
}

func (p *Pod) stays(now time.Time, runner plan.Runner, wanted bool, needs Needs) bool {
	busy := needs.Busy[runner.UID]
	switch {
	case runner.HungUp && !busy:
		return false
	case runner.Loss.Exists():
		// One that failed at its start stands in for its successor for a while.
		return wanted && !runner.Connected && !p.Deleted && now.Sub(p.Ended) < CrashBackoff
	case busy || wanted:
		p.needed = now
		return true
	}
	return needs.MayIdle[runner.Pool] && now.Sub(p.needed) < idleTime
}
