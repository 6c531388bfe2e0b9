package plan

import (
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// External is a task of another scope that a lone task is blocked by.
type External struct {
	// Identity is the same for all rounds of that task, and Round counts them. It is 0 if the task is gone.
	Identity string
	Round    int32
	// Over is true once the task has ended or is skipped, and Passed if it has completed with its first outcome.
	Over, Passed bool
	Result       protocol.Result
	// Workflow is set if that task's workflow could rework it. The task then counts only once the workflow has
	// ended, and passes only if the workflow has completed. Verdict is the workflow's phase.
	Workflow string
	Verdict  v1alpha1.Phase
}

// Offer returns how a task stands for a lone task of another scope, whichever of its rounds that one names.
// The caller sets the Identity, and gives the name of this scope's object.
func (s *State) Offer(id, scopeName string) External {
	round := s.current[id]
	if round == nil {
		return External{Over: true, Result: protocol.Result{Event: v1alpha1.ReasonSuperseded}}
	}
	offer := External{Round: round.Number, Over: round.Phase.Ended(), Passed: round.passes(), Result: round.result()}
	if round.completed() {
		// The start of the output stands in if this scope is deleted before the other has read all of it.
		offer.Result.Output = round.Result.Output
	} else {
		offer.Result.Event = string(round.Phase)
	}
	if s.Spec.mayRework(s.declaredAncestor(round)) {
		offer.Workflow, offer.Verdict = scopeName, s.Scope.Phase
	}
	return offer
}

// mayRework reports whether a row leads to a task, or to one upstream of it.
func (s *Spec) mayRework(id string) bool {
	return slices.ContainsFunc(s.Transitions, func(row v1alpha1.Transition) bool {
		return s.downstream(string(row.To))[id]
	})
}

func (e External) awaitsVerdict() bool { return e.Workflow != "" && !e.Verdict.Ended() }

func (e External) lostVerdict() bool {
	return e.Workflow != "" && e.Verdict.Ended() && e.Verdict != v1alpha1.Completed
}

// explain says why a blocker of the given name does not let a lone task start.
func (e External) explain(name string) string {
	if e.Passed {
		verdict := strings.ToLower(string(e.Verdict))
		return fmt.Sprintf("AgentTask %q belongs to workflow %q, which has ended as %s", name, e.Workflow, verdict)
	}
	return fmt.Sprintf("AgentTask %q ended with %q", name, e.Result.Event)
}

// lookAtExternal is lookUpstream for a lone task.
func (p *pass) lookAtExternal(round *Round) (wait, skip) {
	var why wait
	for _, name := range round.Def.external {
		blocker, exists := p.world.External[name]
		switch {
		case !exists:
			why = wait{kind: forMissingBlocker, name: name}
		case blocker.awaitsVerdict() && blocker.Over:
			if why.kind != forMissingBlocker {
				why = wait{kind: forOtherWorkflow, name: blocker.Workflow}
			}
		case blocker.awaitsVerdict() || !blocker.Over:
			if why.kind == forNothing {
				why = wait{kind: forBlockers}
			}
		case !blocker.Passed || blocker.lostVerdict():
			return wait{}, skip{kind: barredByExternal, external: name}
		default:
			continue
		}
		round.openExternal = append(round.openExternal, name)
	}
	return why, skip{}
}

// noteExternalRounds keeps which round each blocker is in when a lone task starts.
func (p *pass) noteExternalRounds(round *Round) {
	if len(round.Def.external) == 0 || round.Lead.Seen != nil {
		return
	}
	seen := map[string]int32{}
	for _, blocker := range p.world.External {
		seen[blocker.Identity] = blocker.Round
	}
	round.Lead.Seen = &seen
}

// externalRedone reports whether another round stands for a blocker than when a lone task started. After a rewind
// that may be an earlier one. A blocker that was deleted and applied again is another task, and does not count.
func (p *pass) externalRedone(round *Round) bool {
	if round.Lead.Seen == nil {
		return false
	}
	for _, blocker := range p.world.External {
		seen, known := (*round.Lead.Seen)[blocker.Identity]
		if known && blocker.Round != 0 && blocker.Round != seen {
			return true
		}
	}
	return false
}
