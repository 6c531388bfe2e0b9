package plan

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// An item is a task that a fan-out has created. It outlives the fan-out's round, so that the next round can keep
// its result. It keeps its ID for as long as its content stays the same.

// assignItems gives each item of a list a task, and retires the tasks of items that the list no longer has.
func (p *pass) assignItems(fanOut *Round, list []string) {
	known, count := p.knownItems(fanOut)
	listed := taskSet{}
	for i, value := range list {
		content := contentOf(value)
		var id string
		if ids := known[content]; len(ids) > 0 {
			id, known[content] = ids[0], ids[1:]
		} else {
			count++
			id = itemID(fanOut.ID, count)
		}
		listed[id] = true
		p.assignItem(fanOut, id, statelog.Item{Position: i + 1, Value: value})
	}
	p.dropItemsOf(fanOut, func(item *Round) bool { return !listed[item.ID] })
}

// knownItems returns the IDs of all the items that a fan-out has ever had, by their content, and how many they are.
func (p *pass) knownItems(fanOut *Round) (ids map[string][]string, count int) {
	ids = map[string][]string{}
	for _, round := range p.Rounds {
		if round.IsItem() && round.Number == 1 && round.Created.By == fanOut.ID {
			content := contentOf(round.Created.Item.Value)
			ids[content] = append(ids[content], round.ID)
			count++
		}
	}
	return ids, count
}

// itemID returns an ID that no declared task can have, and that fits in a label.
func itemID(fanOut string, number int) string {
	id := fmt.Sprintf("%s.%d", fanOut, number)
	if len(id) <= validation.DNS1123LabelMaxLength {
		return id
	}
	const kept = 28
	return fmt.Sprintf("%s%s.%d", fanOut[:kept], digest(fanOut), number)
}

// assignItem leaves an item's round as it is unless that has failed.
func (p *pass) assignItem(fanOut *Round, id string, item statelog.Item) {
	round := p.current[id]
	switch {
	case round == nil:
		round = p.addRound(id)
		round.Created = &statelog.Creation{By: fanOut.ID, Released: true, Item: &item}
		round.Lead.Previous = p.lastResultBefore(round)
		p.redefine(round)
	case round.failed():
		round = p.goOn(round)
		p.retryChildren(round)
	}
	if round.Created.Item.Position != item.Position {
		item.Value = round.Created.Item.Value
		round.amend(func(created *statelog.Creation) { created.Item = &item })
	}
}

// lastResultBefore returns the last of a task's earlier rounds that gave a result which was not undone.
func (p *pass) lastResultBefore(round *Round) statelog.Key {
	for number := round.Number - 1; number > 0; number-- {
		earlier := p.byKey[statelog.Key{ID: round.ID, Number: number}]
		if earlier.Event() != "" && !earlier.Retirement.Abandoned {
			return earlier.Key
		}
	}
	return statelog.Key{}
}

// dropItems has the fan-outs among some tasks run all their items again when they are renewed.
func (p *pass) dropItems(tasks taskSet) {
	for _, def := range p.Spec.fanOuts {
		if round := p.current[def.ID]; round != nil && tasks[def.ID] {
			p.dropItemsOf(round, func(*Round) bool { return true })
		}
	}
}

// dropItemsOf retires those of a fan-out's items that meet a condition.
func (p *pass) dropItemsOf(fanOut *Round, condition func(item *Round) bool) {
	for _, item := range p.children(fanOut) {
		if item.IsItem() && condition(item) {
			item.Retirement.Deleted = item.isNew()
			p.abandonChildren(item)
			p.retire(item)
		}
	}
}

// defineItem returns an item's definition, or nil if its task is no fan-out any more.
func (s *State) defineItem(round *Round) *Definition {
	const shownLength = 80
	fanOut := s.Spec.defs[round.Created.By]
	if fanOut == nil || fanOut.Kind != statelog.KindFanOut {
		return nil
	}
	def := &Definition{Work: fanOut.Work, ID: round.ID, Kind: statelog.KindAgent, Agent: fanOut.Agent,
		Finally: fanOut.Finally, hash: fanOut.itemHash}
	text := protocol.ItemText(round.Created.Item.Value)
	shown := OneLine(text, shownLength)
	def.Subject = shown
	if fanOut.Subject != "" {
		def.Subject = OneLine(fanOut.Subject+": "+shown, maxSubject)
	}
	if fanOut.ActiveForm != "" {
		def.ActiveForm = OneLine(fanOut.ActiveForm+": "+shown, maxSubject)
	}
	if def.Human {
		def.Kind = statelog.KindPerson
	}
	return def
}

// question returns what a person's task asks. The item comes first, since status may cut the end off.
func (r *Round) question() string {
	if !r.IsItem() {
		return r.Def.Description
	}
	return protocol.ItemText(r.Created.Item.Value) + "\n\n" + r.Def.Description
}

// lookAtFanOut is lookUpstream for an item.
func (p *pass) lookAtFanOut(item *Round) (wait, skip) {
	fanOut := p.creator(item)
	p.assess(fanOut)
	switch {
	case fanOut.isOver():
		return wait{}, skip{kind: creatorEnded, by: fanOut}
	case fanOut.isNew():
		return wait{kind: forFanOut}, skip{}
	case fanOut.hasTooManyFailures():
		return wait{}, skip{kind: tooManyFailures, by: fanOut}
	}
	return wait{}, skip{}
}

// takeTurn reports whether the fan-out's parallelism has room for a new item, and keeps that room for it.
func (p *pass) takeTurn(item *Round) bool {
	fanOut := p.creator(item)
	if fanOut.items.underWay+fanOut.items.next >= p.itemParallelism(fanOut) {
		return false
	}
	fanOut.items.next++
	return true
}

func (p *pass) itemParallelism(fanOut *Round) int {
	return min(cmp.Or(int(fanOut.Def.forEach.Parallelism), maxItems), p.parallelism())
}

// hashItems gives each fan-out the hash of all that would make the result of an item stale, other than the item
// itself. That is the task's own definition, the other inputs, and the definitions of all that leads to its other
// blockers. The list and the task that gives it are left out, so that a changed list keeps the results it can.
func (s *Spec) hashItems() {
	if len(s.fanOuts) == 0 {
		return
	}
	withUpstream := map[string]string{}
	hashAll := func(def *Definition, except string) string {
		hashes := []string{def.hashWithoutInputs}
		for _, id := range sorted(def.BlockedBy) {
			if id != except {
				hashes = append(hashes, withUpstream[id])
			}
		}
		return digest(hashes)
	}
	for _, def := range s.Order {
		withUpstream[def.ID] = hashAll(def, "") + digest(def.list())
	}
	for _, def := range s.fanOuts {
		def.itemHash = digest([]string{hashAll(def, string(def.forEach.Task)), digest(s.inputsBesideList(def))})
	}
}

// inputsBesideList returns the workflow's inputs, without the one that holds a fan-out's list.
func (s *Spec) inputsBesideList(def *Definition) map[string]string {
	inputs := map[string]string{}
	for name, value := range s.Inputs {
		if def.forEach == nil || name != def.forEach.Input {
			inputs[name] = string(value)
		}
	}
	return inputs
}

// itemUpstream returns the results that an item is handed: those of its fan-out's blockers, but not the whole list.
func (s *State) itemUpstream(item *Round) (results []protocol.Result) {
	fanOut := s.creator(item)
	isSource := func(blocker *Round) bool { return blocker.ID == string(fanOut.Def.forEach.Task) }
	for _, blocker := range slices.DeleteFunc(s.Blockers(fanOut), isSource) {
		if fanOut.isNew() && blocker.Event() == "" {
			// The item goes on while a changed list has the blocker run again.
			blocker = s.byKey[blocker.Lead.Previous]
		}
		if blocker != nil && blocker.Event() != "" {
			results = append(results, blocker.result())
		}
	}
	return results
}
