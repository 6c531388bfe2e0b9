package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// A fan-out's round needs no runner. It starts by reading its list and giving each item a task, and ends when those
// are over. This file has the fan-out's own round, and items.go has its items.

const (
	// maxItemsInAll bounds the items of all of a workflow's fan-outs.
	maxItemsInAll = 10_000
	// maxCopiedSize bounds what a fan-out's AgentTasks hold together, since each has a copy of the task and its agent.
	maxCopiedSize = 64 << 20
)

// tally counts a fan-out's items.
type tally struct {
	all, completed, failed int
	// underWay have started and not ended, and next are to start now.
	underWay, next int
}

// countItems gives the current round of each fan-out its tally.
func (p *pass) countItems() {
	if len(p.Spec.fanOuts) == 0 {
		return
	}
	for _, def := range p.Spec.fanOuts {
		p.current[def.ID].items = tally{}
	}
	for round := range p.currentRounds() {
		if !round.IsItem() {
			continue
		}
		count := &p.creator(round).items
		count.all++
		switch {
		case round.completed():
			count.completed++
		case round.failed():
			count.failed++
		case !round.isNew():
			count.underWay++
		}
	}
}

func (r *Round) hasTooManyFailures() bool { return r.items.failed > int(r.Def.forEach.MaxFailures) }

// startFanOuts starts those that are ready and have their list.
func (p *pass) startFanOuts() (changed bool) {
	for _, def := range p.Spec.fanOuts {
		round := p.current[def.ID]
		if !round.isReady() || round.UID == "" || !p.hasListText(def) {
			continue
		}
		list, err := p.readList(def)
		p.newAttempt(round)
		round.wait, round.items = wait{kind: forItems}, tally{all: len(list)}
		p.move(round, v1alpha1.Running, statelog.Transition{Cause: statelog.Started})
		if err != nil {
			p.end(round, statelog.Failed, Problem{v1alpha1.ReasonInvalidList, err.Error()})
		} else {
			p.assignItems(round, list)
		}
		// What has just happened may change the others' waits and their room.
		return true
	}
	return false
}

// hasListText reports whether the pass has all that there is to read for a list, and otherwise asks for it.
func (p *pass) hasListText(def *Definition) bool {
	source := p.current[string(def.forEach.Task)]
	if source == nil || !source.completed() {
		return true
	}
	_, known := p.wholeOutput(source)
	if !known && !slices.Contains(p.decision.WantedOutputs, source.Attempt.RunID) {
		p.decision.WantedOutputs = append(p.decision.WantedOutputs, source.Attempt.RunID)
	}
	return known
}

// wholeOutput returns the output of a round that has completed, if this pass has taken it or the world has it.
func (p *pass) wholeOutput(round *Round) (text string, known bool) {
	for _, output := range p.decision.Outputs {
		if output.Round == round && output.Created == nil {
			return output.Text, true
		}
	}
	text, known = p.world.Outputs[round.Attempt.RunID]
	return text, known
}

func (p *pass) readList(def *Definition) ([]string, error) {
	from := def.forEach
	name, text := fmt.Sprintf("the input %q", from.Input), string(p.Spec.Inputs[from.Input])
	advice := ""
	if source := p.current[string(from.Task)]; source != nil {
		if !source.completed() {
			return nil, fmt.Errorf("task %q has not completed, so there is no list", source.ID)
		}
		name = fmt.Sprintf("the output of task %q", source.ID)
		text, _ = p.wholeOutput(source)
		advice = "; a retry reads the same output, and a rewind to that task gets a new one"
	}
	list, err := ParseList(text, from.Path)
	if err != nil {
		return nil, fmt.Errorf("%s %w%s", name, err, advice)
	}
	return list, p.checkRoomFor(def, len(list))
}

// checkRoomFor refuses items that would make the workflow too large for the manager or for the API server.
func (p *pass) checkRoomFor(def *Definition, items int) error {
	inAll := items
	for _, other := range p.Spec.fanOuts {
		if other != def {
			inAll += p.current[other.ID].items.all
		}
	}
	switch {
	case inAll > maxItemsInAll:
		return fmt.Errorf("the workflow would have %d items in all, and the limit is %d", inAll, maxItemsInAll)
	case items*def.size > maxCopiedSize:
		return fmt.Errorf("%d copies of the task and its agent would take more than %d MiB; "+
			"put long text in an input or a file", items, maxCopiedSize>>20)
	case p.LogSize > maxLogSize:
		return errors.New("the workflow's record of its tasks has reached its limit; apply it under a new name")
	}
	return nil
}

// endFanOuts ends those whose items are over.
func (p *pass) endFanOuts() (changed bool) {
	for _, def := range p.Spec.fanOuts {
		round := p.current[def.ID]
		count := round.items
		noneToStart := round.hasTooManyFailures() || count.completed+count.failed == count.all
		if round.Stage == working && count.underWay == 0 && noneToStart {
			p.endFanOut(round)
			changed = true
		}
	}
	return changed
}

func (p *pass) endFanOut(round *Round) {
	items := p.itemsInOrder(round)
	if results := p.itemResults(items); len(results) > 0 {
		p.decision.Outputs = append(p.decision.Outputs, Output{Round: round, Created: results})
	}
	failed := slices.DeleteFunc(slices.Clone(items), func(item *Round) bool { return !item.failed() })
	if round.hasTooManyFailures() {
		message := fmt.Sprintf("%d of %d items failed, and maxFailures is %d; %s: %s", len(failed), len(items),
			round.Def.forEach.MaxFailures, failed[0].ID, explain(failed[0].EndStatus()))
		p.end(round, statelog.Failed, Problem{v1alpha1.ReasonTooManyFailures, message})
		return
	}

	var remark Problem
	output := fmt.Sprintf("%d of %d items completed.", len(items)-len(failed), len(items))
	if len(failed) > 0 {
		remark = Problem{v1alpha1.ReasonItemsFailed, fmt.Sprintf("%d of %d items failed", len(failed), len(items))}
		output += " Failed: " + joinIDs(failed) + "."
	}
	p.keepResult(round, lastOutcome(round.Def.Outcomes, items), output)
	p.end(round, statelog.Completed, remark)
}

func joinIDs(rounds []*Round) string {
	ids := make([]string, len(rounds))
	for i, round := range rounds {
		ids[i] = round.ID
	}
	return strings.Join(ids, ", ")
}

// lastOutcome returns a fan-out's own outcome: of those that its items picked, the last in the task's list.
// So one rejection among many approvals is a rejection.
func lastOutcome(outcomes []string, items []*Round) string {
	if len(outcomes) == 0 {
		return ""
	}
	last := 0
	for _, item := range items {
		if item.completed() {
			last = max(last, slices.Index(outcomes, item.Result.Outcome))
		}
	}
	return outcomes[last]
}

func (p *pass) itemsInOrder(fanOut *Round) []*Round {
	items := p.children(fanOut)
	slices.SortFunc(items, func(a, b *Round) int { return cmp.Compare(a.Created.Item.Position, b.Created.Item.Position) })
	return items
}

// itemResults returns how the items have ended, each followed by the tasks that its agent created.
func (p *pass) itemResults(items []*Round) (results []protocol.Result) {
	for _, item := range items {
		if !item.hasEnded() {
			continue
		}
		result := item.result()
		result.Subject, result.Item = "", item.Created.Item.Value
		result.Event = cmp.Or(result.Event, v1alpha1.EventFailed)
		results = append(results, result)
		for _, created := range p.createdResults(item) {
			created.Task = item.ID + "/" + created.Task
			results = append(results, created)
		}
	}
	return results
}

// completedWithFailures returns the fan-outs that have completed though some of their items have not.
func (p *pass) completedWithFailures() (rounds []*Round) {
	for _, def := range p.Spec.fanOuts {
		round := p.current[def.ID]
		isMissing := func(item *Round) bool { return !item.completed() }
		if round.completed() && slices.ContainsFunc(p.children(round), isMissing) {
			rounds = append(rounds, round)
		}
	}
	return rounds
}
