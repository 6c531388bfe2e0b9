// Package notify tells people and programs outside the cluster what has become of a workflow.
//
// Messages turns a decision of the planner into messages, which the controller commits together with it. A Sender
// then delivers each at least once from the journal's queue.
//
// A message is made only of Kubernetes names and of Belay's own words. No output, question or error goes into it,
// since a model or a webhook's payload may have written those.
package notify

import (
	"crypto/rand"
	"slices"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/statelog"
)

var defaultPhases = []v1alpha1.Phase{v1alpha1.Failed, v1alpha1.WaitingInput}

// news is one thing that has happened to a workflow or a lone task.
type news struct {
	about  journal.Object
	at     time.Time
	phase  v1alpha1.Phase
	reason string
	// task is the name of the AgentTask that asks or has failed, if one does.
	task     string
	question *v1alpha1.Question
	// model is the name of the AgentModel whose budget is spent, unless the budget is the workflow's own.
	model string
}

// Messages returns those that a decision calls for. The state is the one after the decision.
func Messages(
	targets []v1alpha1.Notify, about journal.Object, state *plan.State, records []statelog.Record, now time.Time,
) (messages []journal.Notification) {
	if len(targets) == 0 {
		return nil
	}
	for _, n := range slices.Concat(questions(state, records), spentBudget(state, records), end(state, records)) {
		n.about, n.at = about, now
		for _, target := range targets {
			if wants(target, n.phase) {
				id := "msg_" + rand.Text()
				body := n.body(target.Format)
				messages = append(messages, journal.Notification{ID: id, About: about, To: target, Body: body, Created: now})
			}
		}
	}
	return messages
}

func wants(target v1alpha1.Notify, phase v1alpha1.Phase) bool {
	if len(target.Phases) == 0 {
		return slices.Contains(defaultPhases, phase)
	}
	return slices.Contains(target.Phases, phase)
}

// questions returns those that have just been put and are still open. They count whatever the workflow's own phase is,
// because that stays Running while any other task runs.
func questions(state *plan.State, records []statelog.Record) (all []news) {
	putsQuestion := func(t statelog.Transition) bool { return t.Question != nil }
	for _, record := range records {
		if record.Round == nil || !slices.ContainsFunc(record.Transitions, putsQuestion) {
			continue
		}
		round := state.Round(record.Round.Key)
		if round.Questions.Open != nil && !round.Phase.Ended() {
			all = append(all, news{phase: v1alpha1.WaitingInput, reason: v1alpha1.ReasonWaitingForAnswer,
				task: round.Name, question: round.Questions.Open})
		}
	}
	return all
}

// spentBudget has news when the first task comes to wait for the budget, and none for those that join it.
func spentBudget(state *plan.State, records []statelog.Record) []news {
	beginsToWait := func(t statelog.Transition) bool {
		return t.ChangesPhase() && t.Phase == v1alpha1.WaitingInput && t.Reason == v1alpha1.ReasonBudgetExceeded
	}
	began := map[statelog.Key]bool{}
	var model string
	for _, record := range records {
		if record.Round != nil && slices.ContainsFunc(record.Transitions, beginsToWait) {
			began[record.Round.Key] = true
			model = state.Round(record.Round.Key).SpentModel()
		}
	}
	waitedBefore := func(round *plan.Round) bool {
		return round.Phase == v1alpha1.WaitingInput && round.Status.Reason == v1alpha1.ReasonBudgetExceeded &&
			!began[round.Key]
	}
	if len(began) == 0 || slices.ContainsFunc(state.Rounds, waitedBefore) {
		return nil
	}
	return []news{{phase: v1alpha1.WaitingInput, reason: v1alpha1.ReasonBudgetExceeded, model: model}}
}

// end has news if the workflow or lone task has just ended.
func end(state *plan.State, records []statelog.Record) []news {
	hasEnded := func(record statelog.Record) bool {
		return record.Scope != nil && slices.ContainsFunc(record.Transitions, statelog.Transition.ChangesPhase)
	}
	if !state.Status.Phase.Ended() || !slices.ContainsFunc(records, hasEnded) {
		return nil
	}
	n := news{phase: state.Status.Phase}
	if n.phase == v1alpha1.Completed && state.Status.Reason == v1alpha1.ReasonItemsFailed {
		n.reason = v1alpha1.ReasonItemsFailed
	}
	if n.phase != v1alpha1.Failed {
		return []news{n}
	}
	n.reason = state.Status.Reason
	if _, known := failures[n.reason]; !known {
		// A lone task has the reason that its runner gave, and an agent's shell can make one up.
		n.reason = v1alpha1.ReasonTaskFailed
	}
	if n.reason == v1alpha1.ReasonTaskFailed {
		n.task = failedTask(state)
	}
	return []news{n}
}

// failedTask returns the name of the first AgentTask that has failed and still stands for its task, or "".
// An item's failure counts only through its fan-out.
func failedTask(state *plan.State) string {
	for _, round := range state.Rounds {
		if round.Phase == v1alpha1.Failed && !round.Retirement.Retired && !round.IsItem() {
			return round.Name
		}
	}
	return ""
}
