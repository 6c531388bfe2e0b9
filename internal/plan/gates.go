package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"belay.dev/belay/api/v1alpha1"
)

// This file keeps an edit from getting around approvers. A spec is compared with the one in use, which is in the
// journal, so what held when the work started holds for good. A gate is a person's task with approvers.

// CheckApprovers refuses a spec that would loosen the approvers of the one in use, or lead past them.
func (s *State) CheckApprovers(edited *Spec) error {
	was := s.Spec
	if edited == nil || edited == was || !was.HasApprovers() {
		return nil
	}
	fault := was.firstLoosening(edited)
	if fault == nil {
		return nil
	}
	return fmt.Errorf("%w, and no edit can get around approvers once the work has started; "+
		"undo the edit, or apply it under a new name", fault)
}

func (s *Spec) firstLoosening(edited *Spec) error {
	for _, def := range s.Order {
		if err := s.checkTaskKept(def, edited); err != nil {
			return err
		}
	}
	for _, name := range s.guardedAgents() {
		if err := checkAgentKept(s.Agents[name], edited.Agents[name]); err != nil {
			return fmt.Errorf("agent %q %w", name, err)
		}
	}
	return nil
}

var errLoosened = errors.New("admits more people than it did")

func (s *Spec) checkTaskKept(was *Definition, edited *Spec) error {
	if len(was.ApproverLists()) == 0 {
		return nil
	}
	var fault error
	switch now := edited.defs[was.ID]; {
	case now == nil:
		fault = errors.New("is gone")
	case !admitsNoMore(now.Approvers, was.Approvers):
		fault = errLoosened
	case was.Human && !now.Human:
		fault = errors.New("is no longer a person's")
	case was.Human:
		fault = s.checkGateKept(was, edited)
	case now.Agent == nil || now.Agent.Name != was.Agent.Name:
		fault = errors.New("has another agent")
	}
	if fault != nil {
		return fmt.Errorf("task %q %w", was.ID, fault)
	}
	return nil
}

// admitsNoMore reports whether all whom some approvers admit were admitted before. Nil ones admit everybody.
func admitsNoMore(now, was *v1alpha1.Approvers) bool {
	if was == nil || now == nil {
		return was == nil
	}
	return containsAll(was.Users, now.Users) && containsAll(was.Groups, now.Groups)
}

func containsAll(list, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(one string) bool { return !slices.Contains(list, one) })
}

// guardedAgents returns the names of the agents whose questions approvers answer.
func (s *Spec) guardedAgents() []string {
	names := map[string]bool{}
	for name, agent := range s.Agents {
		if agent.Approvers != nil {
			names[name] = true
		}
	}
	for _, def := range s.Order {
		if def.Approvers == nil || def.Agent == nil {
			continue
		}
		for _, name := range team(def.Agent, s.Agents) {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func checkAgentKept(was, now *Agent) error {
	switch {
	case now == nil:
		return errors.New("is gone")
	case !admitsNoMore(now.Approvers, was.Approvers):
		return errLoosened
	case !containsAll(now.RequireApproval, was.RequireApproval):
		return errors.New("requires approval for fewer tools")
	}
	return nil
}

// checkGateKept refuses an edit after which a task behind a gate could run without the gate's first outcome.
func (s *Spec) checkGateKept(was *Definition, edited *Spec) error {
	now := edited.defs[was.ID]
	switch {
	case now.Outcomes[0] != was.Outcomes[0]:
		return errors.New("has another first outcome")
	case now.list() != was.list():
		return errors.New("has another forEach")
	case edited.hasEmptyList(now) && !s.hasEmptyList(was):
		return errors.New("has an empty list")
	case now.forEach != nil && now.forEach.MaxFailures > was.forEach.MaxFailures:
		return errors.New("lets more of its items go unapproved")
	case now.Finally != was.Finally:
		return errors.New("has another finally")
	case now.Timeout != "" && (was.Timeout == "" || now.Timeout.Or(0) < was.Timeout.Or(0)):
		return errors.New("times out sooner")
	case edited.skippable()[was.ID] && !s.skippable()[was.ID]:
		return errors.New("could be skipped as not needed")
	}
	if id := s.firstFreed(was.ID, edited); id != "" {
		return fmt.Errorf("no longer holds back task %q", id)
	}
	before := s.waysPast(was.ID)
	for _, row := range edited.Transitions {
		for _, way := range edited.waysOf(row, was.ID) {
			if !before[way] {
				return fmt.Errorf("could be passed by the transition from %q on %q", row.From, row.Event)
			}
		}
	}
	return nil
}

// hasEmptyList reports whether a task's forEach is over an input that has no items.
func (s *Spec) hasEmptyList(def *Definition) bool {
	if def.forEach == nil || def.forEach.Input == "" {
		return false
	}
	list, err := ParseList(string(s.Inputs[def.forEach.Input]), def.forEach.Path)
	return err == nil && len(list) == 0
}

// skippable returns the tasks that can be left out with no failure, so that those after them run without them.
func (s *Spec) skippable() taskSet {
	set := taskSet{}
	for _, def := range s.Order {
		isNeeded := func(id string) bool { return !set[id] }
		allBlockers := len(def.BlockedBy) > 0 && !slices.ContainsFunc(def.BlockedBy, isNeeded)
		set[def.ID] = def.OnDemand || allBlockers || def.forEach != nil && set[string(def.forEach.Task)]
	}
	return set
}

// firstFreed returns a task that a gate has held back and no longer does, or "". A task that is new while one
// behind the gate is gone counts as that one under another name.
func (s *Spec) firstFreed(gate string, edited *Spec) (id string) {
	wasBehind, isBehind := s.heldBack(gate), edited.heldBack(gate)
	oneIsGone := slices.ContainsFunc(s.Order, func(def *Definition) bool {
		return wasBehind[def.ID] && edited.defs[def.ID] == nil
	})
	for _, def := range edited.Order {
		mustBeBehind := wasBehind[def.ID] || oneIsGone && s.defs[def.ID] == nil
		if mustBeBehind && !isBehind[def.ID] {
			return def.ID
		}
	}
	return ""
}

// heldBack returns a gate and the tasks that wait for it to pass. A finally task runs however the work has ended.
func (s *Spec) heldBack(gate string) taskSet {
	set := s.downstream(gate)
	if !s.defs[gate].Finally {
		maps.DeleteFunc(set, func(id string, _ bool) bool { return s.defs[id].Finally })
	}
	return set
}

// wayPast is a row that lets a task behind a gate run, or the workflow complete, without asking the gate again.
type wayPast struct {
	row rowKey
	// task is empty for the end of the workflow.
	task string
}

func (s *Spec) waysPast(gate string) map[wayPast]bool {
	ways := map[wayPast]bool{}
	for _, row := range s.Transitions {
		for _, way := range s.waysOf(row, gate) {
			ways[way] = true
		}
	}
	return ways
}

// waysOf returns the ways past a gate that a row opens.
//
// Say that approve and prepare both block deploy. A row from approve on rejected to prepare has deploy run, since
// that follows from the row. A row to a task upstream of approve does not, since approve is then asked again.
func (s *Spec) waysOf(row v1alpha1.Transition, gate string) (ways []wayPast) {
	key, behind := rowKey{row.From, row.Event}, s.heldBack(gate)
	hasPassed := behind[row.From] && (row.From != gate || row.Event == s.defs[gate].Outcomes[0])
	if hasPassed {
		return nil
	}
	if row.End == string(v1alpha1.Completed) {
		return []wayPast{{row: key}}
	}
	renewed := s.downstream(string(row.To))
	if renewed[gate] {
		return nil
	}
	if s.branchesOff(row, gate) {
		ways = append(ways, wayPast{row: key})
	}
	for id := range renewed {
		if behind[id] {
			ways = append(ways, wayPast{key, id})
		}
	}
	return ways
}

// branchesOff reports whether a row takes the place of a gate's approval, with no failure that would fail the workflow.
func (s *Spec) branchesOff(row v1alpha1.Transition, gate string) bool {
	isFailure := row.Event == v1alpha1.EventFailed || row.Event == v1alpha1.EventTimeout
	if row.To == "" || isFailure || s.defs[gate].Finally {
		return false
	}
	return row.From == AnyTask || s.downstream(row.From)[gate]
}
