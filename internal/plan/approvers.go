package plan

import (
	"fmt"
	"slices"

	"belay.dev/belay/api/v1alpha1"
)

// ApproverLists returns the task's approvers and its agent's, where those are set. An answer must satisfy each.
func (d *Definition) ApproverLists() (lists []v1alpha1.Approvers) {
	if d == nil {
		return nil
	}
	if d.Approvers != nil {
		lists = append(lists, *d.Approvers)
	}
	if d.Agent != nil && d.Agent.Approvers != nil {
		lists = append(lists, *d.Agent.Approvers)
	}
	return lists
}

// isGate reports whether the task is a person's, and has approvers.
func (d *Definition) isGate() bool { return d.Human && d.Approvers != nil }

// HasApprovers reports whether any task or agent has approvers. A nil Spec has none.
func (s *Spec) HasApprovers() bool {
	if s == nil {
		return false
	}
	ofTask := func(task v1alpha1.WorkflowTask) bool { return task.Approvers != nil }
	ofAgent := func(agent v1alpha1.NamedAgent) bool { return agent.Approvers != nil }
	return slices.ContainsFunc(s.Tasks, ofTask) || slices.ContainsFunc(s.Spec.Agents, ofAgent)
}

// objectionOfApprovers says why the approvers of a round keep out the answer on its AgentTask, or returns "".
func (p *pass) objectionOfApprovers(round *Round) string {
	const longest = 200
	person := p.answerer(round)
	refusing := v1alpha1.FirstToRefuse(round.Def.ApproverLists(), person)
	if refusing == nil {
		return ""
	}
	approvers := OneLine(refusing.String(), longest)
	if person.Name == "" {
		return fmt.Sprintf("spec.answer is unnamed, and must come through kubectl belay from one of: %s", approvers)
	}
	return fmt.Sprintf("spec.answer is from %s, who is not one of: %s", OneLine(person.Name, longest), approvers)
}

// explainAnswerWait says what a round asks, or why no answer could count.
func (p *pass) explainAnswerWait(round *Round) Problem {
	if p.world.Names.Policy == PolicyMissing && len(round.Def.ApproverLists()) > 0 {
		return Problem{v1alpha1.ReasonPolicyMissing, "it has approvers, and takes no answer while nothing checks names; " +
			"install the ValidatingAdmissionPolicy " + v1alpha1.NamesPolicy + " and its binding"}
	}
	return Problem{v1alpha1.ReasonWaitingForAnswer, p.explainQuestion(round)}
}
