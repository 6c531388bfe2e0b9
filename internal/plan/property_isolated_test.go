package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// change is what one turn of one run has written to a path.
type change struct {
	task, run string
	turn      int32
	path      int
}

// changes are files: all that has been written to them.
type changes map[change]bool

// coders plays the runners and the merges of an isolated workflow, on files that show where each change has gone.
type coders struct {
	*sim
	t     *rapid.T
	store map[string]changes
	// written has all changes, and turns the last turn of each run.
	written []change
	turns   map[string]int32
}

func (c *coders) put(files changes) string {
	id := fmt.Sprint("tree", len(c.store))
	c.store[id] = files
	return id
}

// conversation returns a round's runs, each with the first turn that is left out of it.
func conversation(round *plan.Round) []protocol.Origin {
	return append([]protocol.Origin{{RunID: round.Attempt.RunID}}, round.Lead.From.Chain()...)
}

// expectOwnChanges checks that files have all that a round's conversation has written, and nothing that a rewind took
// out of it.
func (c *coders) expectOwnChanges(round *plan.Round, files changes) {
	for _, point := range conversation(round) {
		for _, one := range c.written {
			if one.run == point.RunID {
				isKept := point.Turn == 0 || one.turn < point.Turn
				c.Expect(files[one]).To(Equal(isKept), "%+v in the files of %s", one, round.Name)
			}
		}
	}
}

// open does what a runner does first, and returns its files.
func (c *coders) open(round *plan.Round) changes {
	own, run := c.copyOf(round.ID), round.Attempt.RunID
	c.expectOwnChanges(round, c.store[own.Files])
	if _, begun := c.turns[run]; !begun {
		c.turns[run] = c.inheritedTurn(round)
		c.save(round.ID, c.turns[run], own.Files)
	}
	return c.store[own.Files]
}

func (c *coders) inheritedTurn(round *plan.Round) int32 {
	for _, point := range round.Lead.From.Chain() {
		last, begun := c.turns[point.RunID]
		if begun && point.Turn != 0 {
			return min(last, point.Turn-1)
		} else if begun {
			return last
		}
	}
	return 0
}

func (c *coders) write(round *plan.Round) {
	files, run := changes{}, round.Attempt.RunID
	maps.Copy(files, c.open(round))
	c.turns[run]++
	one := change{round.ID, run, c.turns[run], rapid.IntRange(0, 2).Draw(c.t, "path")}
	files[one] = true
	c.written = append(c.written, one)
	c.save(round.ID, one.turn, c.put(files))
}

func (c *coders) finish(round *plan.Round) {
	c.open(round)
	finish := protocol.Finish{Files: c.copyOf(round.ID).Files, Repository: rapid.Bool().Draw(c.t, "repository")}
	c.ask(round.ID, protocol.Request{Finish: &finish})
}

// merge applies to the head what the task has added and removed. Both sides must not have changed one path.
func (c *coders) merge(round *plan.Round) {
	merge := c.assignment(round.ID).Merge
	base, head, own := c.store[merge.Base], c.store[merge.Head], c.store[merge.Files]
	files, moved := changes{}, map[int]bool{}
	for one := range head {
		if own[one] || !base[one] {
			files[one] = true
		}
		moved[one.path] = moved[one.path] || !base[one]
	}
	var result protocol.Merged
	for one := range own {
		c.Expect(head[one] || one.task == round.ID).To(BeTrue(), "%s has %+v, which was undone", round.Name, one)
		if base[one] {
			continue
		}
		files[one] = true
		if moved[one.path] {
			result.Conflict = &protocol.Conflict{Paths: []string{fmt.Sprint(one.path)}}
		}
	}
	result.Files = c.put(files)
	c.ask(round.ID, protocol.Request{Key: protocol.MergedKey(round.Attempt.Lease.ID), Merged: &result})
}

func (c *coders) leased() []*plan.Round {
	return slices.DeleteFunc(slices.Clone(c.state.Rounds), func(r *plan.Round) bool { return r.Attempt.Lease.ID == "" })
}

// work takes a step of a round that has a lease. With mayBreak, that may be a failure or the loss of its Pod.
func (c *coders) work(round *plan.Round, mayBreak bool) {
	step := rapid.SampledFrom([]string{"write", "write", "write", "finish", "finish", "kill", "fail"}).Draw(c.t, "step")
	merge := c.assignment(round.ID).Merge
	switch {
	case mayBreak && step == "kill":
		c.replaceRunner(round.ID)
	case merge != nil && merge.Head != c.head():
		c.merged(round.ID, protocol.Merged{Files: "stale"})
	case merge != nil:
		c.merge(round)
	case !mayBreak || step == "finish":
		c.finish(round)
	case step == "write":
		c.write(round)
	default:
		c.ask(round.ID, protocol.Request{Fail: &protocol.Fail{Reason: "Broken", Transient: rapid.Bool().Draw(c.t, "transient")}})
	}
}

func (c *coders) step() {
	leased := c.leased()
	switch n := rapid.IntRange(0, 14).Draw(c.t, "who"); {
	case n < 11 && len(leased) > 0:
		c.work(leased[n%len(leased)], true)
	case n == 11:
		c.world.Cancel = true
		c.settle()
		c.world.Cancel = false
	case n%2 == 0:
		c.wait(time.Minute)
		c.request(v1alpha1.ActionRetry, "", 0)
	default:
		task := rapid.SampledFrom(c.state.Spec.Order).Draw(c.t, "target")
		c.request(v1alpha1.ActionRewind, task.ID, rapid.Int32Range(0, 3).Draw(c.t, "turn"))
	}
}

// expectHead checks that the head has the work of each task that has completed, and of no other.
func (c *coders) expectHead() {
	head, known := c.store[c.head()]
	c.Expect(known).To(BeTrue(), "the head is %q", c.head())
	completed, merges := map[string]bool{}, 0
	for _, round := range c.state.Rounds {
		if round.End.Cause == statelog.Completed && !round.Retirement.Abandoned {
			completed[round.ID] = true
			c.expectOwnChanges(round, head)
		}
		if round.Attempt.Lease.Pod == "merge" {
			merges++
		}
	}
	c.Expect(merges).To(BeNumerically("<=", 1))
	for one := range head {
		c.Expect(completed[one.task]).To(BeTrue(), "the head has %+v", one)
	}
}

var _ = It("Random work in an isolated workspace, with kills, failures, cancels and rewinds, loses no change", func() {
	rapid.Check(GinkgoTB(), func(t *rapid.T) {
		c := &coders{t: t, store: map[string]changes{"first": {}}, turns: map[string]int32{}}
		c.sim = startIsolated(NewGomega(func(message string, _ ...int) { t.Fatal(message) }), `
tasks:
- {name: a, agent: coder, retries: 1}
- {name: b, agent: coder}
- {name: c, agent: script, retries: 1}
- {name: d, agent: coder, blockedBy: [a]}`)
		for range rapid.IntRange(15, 40).Draw(t, "steps") {
			c.step()
			c.expectHead()
		}

		for tries := 0; c.state.Scope.Phase != v1alpha1.Completed; tries++ {
			c.Expect(tries).To(BeNumerically("<", 60), "the workflow must come to an end: %s", c.phases())
			if leased := c.leased(); len(leased) > 0 {
				c.work(leased[0], false)
			} else {
				c.wait(time.Minute)
				c.request(v1alpha1.ActionRetry, "", 0)
			}
			c.expectHead()
		}
	})
})
