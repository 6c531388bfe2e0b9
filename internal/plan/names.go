package plan

import (
	"maps"
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// Names are those that people's acts on the workflow or lone task are signed with.
type Names struct {
	Start, Cancel, Request string
	// Policy says whether the API server checks names. Unless it does, anybody could have written any of them.
	Policy Policy
}

// Policy is what the controller has found out about the admission policy.
type Policy int

// The values of Policy.
const (
	PolicyUnknown Policy = iota
	PolicyInForce
	PolicyMissing
)

// NamesToCheck returns the names and signatures that the next pass may act on. Whenever they change, the controller
// must find out anew whether the policy is in force.
func (s *State) NamesToCheck(world World) (names []string) {
	add := func(applies bool, name string) {
		if applies && name != "" {
			names = append(names, name)
		}
	}
	add(s.Spec == nil, world.Names.Start)
	add(world.Cancel && !s.Scope.Phase.Ended(), world.Names.Cancel)
	add(s.isPending(world.Request), world.Names.Request)
	for _, tell := range world.Tells {
		add(true, tell.By)
	}
	for round := range s.currentRounds() {
		if round.hasEnded() {
			continue
		}
		object, _ := world.Object(round.Key)
		add(true, object.CancelledBy)
		add(round.Questions.Open != nil && object.Signature != round.Questions.Void, object.Signature)
	}
	return names
}

// actor returns whom an act with a name on it is recorded under.
func (p *pass) actor(name string) *statelog.Actor {
	if p.world.Names.Policy != PolicyInForce {
		return &statelog.Actor{}
	}
	return &statelog.Actor{Name: name}
}

// answerer returns who has given the answer on a round's AgentTask.
func (p *pass) answerer(round *Round) v1alpha1.Person {
	object := p.object(round)
	// An answer without a question's number could be put back for a later question, and its signature would fit again.
	if object.Answer.Question == 0 || object.Signature == round.Questions.Void || p.world.Names.Policy != PolicyInForce {
		return v1alpha1.Person{}
	}
	return v1alpha1.Signer(object.Signature, v1alpha1.ActOfAnswer(object.UID, round.Attempt.RunID, *object.Answer))
}

// voidUncheckedSignatures keeps a signature that was written without the policy from counting once that is installed.
func (p *pass) voidUncheckedSignatures() {
	if p.world.Names.Policy != PolicyMissing {
		return
	}
	for round := range p.currentRounds() {
		if round.Questions.Open != nil {
			round.Questions.Void = p.object(round).Signature
		}
	}
}

// noteAnswer keeps who has answered a round's last question, and whether that was an approval.
func (s *State) noteAnswer(round *Round, t statelog.Transition) {
	if t.By == nil {
		return
	}
	round.AnsweredBy = t.By.Name
	outcomes := round.lastQuestion.Outcomes
	if t.By.Name != "" && len(outcomes) > 0 && t.Answer.Outcome == outcomes[0] {
		s.approvedBy[t.By.Name] = true
	}
}

// ApprovedBy returns the names of all who have approved a tool call, or given a person's task its first outcome.
func (s *State) ApprovedBy() []string { return slices.Sorted(maps.Keys(s.approvedBy)) }

// People returns what status shows of who has done what.
func (s *State) People() v1alpha1.People {
	const shown = 32
	return v1alpha1.People{StartedBy: s.Scope.StartedBy, Tells: s.tells[max(len(s.tells)-shown, 0):]}
}
