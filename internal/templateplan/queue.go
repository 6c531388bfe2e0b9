package templateplan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"belay.dev/belay/api/v1alpha1"
)

const defaultMaxQueued = 100

// ticket is the value of a queued run's annotation. It has the policy under which the run was made, so that
// the queue moves on whatever becomes of the template.
type ticket struct {
	Policy v1alpha1.ConcurrencyPolicy `json:"policy"`
	By     string                     `json:"by,omitempty"`
}

func enqueue(run *v1alpha1.AgentWorkflow, concurrency v1alpha1.Concurrency) {
	if cmp.Or(concurrency.Policy, v1alpha1.PolicyAllow) == v1alpha1.PolicyAllow {
		return
	}
	text, _ := json.Marshal(ticket{concurrency.Policy, concurrency.By}) // Nothing in it can fail to marshal.
	run.Annotations[v1alpha1.AnnotationQueued] = string(text)
}

// ticketOf returns a ticket with no policy, which counts as Queue, if the annotation cannot be read.
func ticketOf(run *v1alpha1.AgentWorkflow) (t ticket) {
	_ = json.Unmarshal([]byte(run.Annotations[v1alpha1.AnnotationQueued]), &t)
	return t
}

// HasTicket reports whether a run is held back until the manager gives it its turn.
func HasTicket(run *v1alpha1.AgentWorkflow) bool {
	return IsRun(run) && run.Annotations[v1alpha1.AnnotationQueued] != "" && run.Status.StartTime == nil
}

// Queued reports whether a run waits for its turn.
func Queued(run *v1alpha1.AgentWorkflow) bool {
	return HasTicket(run) && !run.Spec.Cancel && !run.Status.Phase.Ended()
}

// Active reports whether a run has had its turn and has not ended.
func Active(run *v1alpha1.AgentWorkflow) bool { return IsRun(run) && !HasTicket(run) && !Ended(run) }

// rivals returns the runs that have the same value as the given one of the input that its ticket names.
func rivals(run *v1alpha1.AgentWorkflow, others []*v1alpha1.AgentWorkflow) (found []*v1alpha1.AgentWorkflow) {
	by := ticketOf(run).By
	for _, other := range others {
		if by == "" || other.Spec.Inputs[by] == run.Spec.Inputs[by] {
			found = append(found, other)
		}
	}
	return found
}

// split returns the active runs, and the queued ones in their order.
func split(runs []*v1alpha1.AgentWorkflow) (active, queued []*v1alpha1.AgentWorkflow) {
	for _, run := range runs {
		switch {
		case Active(run):
			active = append(active, run)
		case Queued(run):
			queued = append(queued, run)
		}
	}
	slices.SortFunc(queued, byAge)
	return active, queued
}

// Refusal says why a trigger starts no run.
type Refusal struct{ Reason, Message string }

func (r *Refusal) Error() string { return r.Message }

// Admit says whether a new run may be created beside the template's others, and whether it must then wait.
func Admit(
	template *v1alpha1.AgentWorkflowTemplate, run *v1alpha1.AgentWorkflow, others []*v1alpha1.AgentWorkflow,
) (waits bool, refusal *Refusal) {
	if !HasTicket(run) {
		return false, nil
	}
	active, queued := split(others)
	ahead := rivals(run, slices.Concat(active, queued))
	concurrency := template.Spec.Concurrency
	isFull := len(queued) >= int(cmp.Or(concurrency.MaxQueued, defaultMaxQueued))
	switch {
	case len(ahead) == 0:
		return false, nil
	case concurrency.Policy == v1alpha1.PolicySkip:
		return false, &Refusal{v1alpha1.ReasonRunSkipped, skippedFor(ahead[0])}
	case concurrency.Policy == v1alpha1.PolicyQueue && isFull:
		return false, &Refusal{v1alpha1.ReasonQueueFull,
			fmt.Sprintf("the queue is full, with %d waiting; concurrency.maxQueued sets its length", len(queued))}
	}
	return true, nil
}

func skippedFor(rival *v1alpha1.AgentWorkflow) string {
	return fmt.Sprintf("run %s has not ended, and the concurrency policy is Skip", rival.Name)
}

// Move is a step of the queue: a run gets its turn, or is cancelled.
type Move struct {
	Run *v1alpha1.AgentWorkflow
	// Cancel says why the run is cancelled. It is empty for a run that gets its turn.
	Cancel string
}

// Moves returns the steps that the queue of a template's runs can take now.
func Moves(runs []*v1alpha1.AgentWorkflow) (moves []Move) {
	active, queued := split(runs)
	cancelled := map[string]bool{}
	cancel := func(run *v1alpha1.AgentWorkflow, why string) {
		if !run.Spec.Cancel && !cancelled[run.Name] {
			cancelled[run.Name] = true
			moves = append(moves, Move{run, why})
		}
	}

	// The newest run replaces first, so that one which is replaced in turn never starts.
	for i, run := range slices.Backward(queued) {
		if !cancelled[run.Name] && ticketOf(run).Policy == v1alpha1.PolicyReplace {
			for _, rival := range rivals(run, slices.Concat(active, queued[:i])) {
				// A retry can put a run back into the queue while a later one is active. It then waits for that.
				if byAge(rival, run) < 0 {
					cancel(rival, "replaced by run "+run.Name)
				}
			}
		}
	}

	// An active run stays ahead after it is cancelled, until it has ended.
	ahead := active
	for _, run := range queued {
		blockers := rivals(run, ahead)
		switch {
		case cancelled[run.Name]:
		case len(blockers) == 0:
			moves = append(moves, Move{Run: run})
			ahead = append(ahead, run)
		case ticketOf(run).Policy == v1alpha1.PolicySkip:
			// Two people have started runs at the same moment.
			cancel(run, skippedFor(blockers[0]))
		default:
			ahead = append(ahead, run)
		}
	}
	return moves
}
