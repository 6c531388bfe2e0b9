package plan

import (
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// maxQuestion is how much of a question status holds.
const maxQuestion = 16 << 10

// startHumans puts the question of each human task that is ready. It takes no slot.
func (p *pass) startHumans() (changed bool) {
	for _, t := range p.live() {
		if !t.Def.Human || t.ended() {
			continue
		}
		if t.ready && t.UID != "" {
			// A lone task may be applied with its answer. Any other answer was given to something else.
			early := p.w.Lone && t.Questions == 0
			p.begin(t)
			p.ask(t, t.Def.Description, t.Def.Outcomes)
			if early {
				t.Answer = nil
			}
			if answer := p.takeAnswer(t); answer != nil {
				p.finish(t, answer.Outcome, answer.Text)
			}
			changed = true
		}
		t.Clock.run(t.Question != nil && !p.suspended(t), p.now)
		p.overdue(t)
	}
	return changed
}

func (p *pass) ask(t *Task, text string, outcomes []string) {
	if len(text) > maxQuestion {
		const more = "\n[cut; \"kubectl belay logs\" shows all of it]"
		text = protocol.Cut(text, maxQuestion-len(more)) + more
	}
	t.Questions++
	t.Question = &v1alpha1.Question{ID: t.Questions, Text: text, Outcomes: outcomes}
	t.Answer = p.object(t).Answer
	p.park(t)
}

// takeAnswer closes the open question if the AgentTask has an answer to it.
func (p *pass) takeAnswer(t *Task) *v1alpha1.Answer {
	answer := p.object(t).Answer
	if answer == nil || p.objection(t) != "" {
		return nil
	}
	t.Question, t.Answer = nil, answer
	return answer
}

// objection says why the AgentTask's answer does not answer the open question.
func (p *pass) objection(t *Task) string {
	answer, q := p.object(t).Answer, t.Question
	switch {
	case answer == nil:
		return ""
	case answer.Question != q.ID && (answer.Question != 0 || t.Answer != nil && *answer == *t.Answer):
		return fmt.Sprintf("spec.answer is not for this question, number %d", q.ID)
	case len(q.Outcomes) > 0 && !slices.Contains(q.Outcomes, answer.Outcome):
		return fmt.Sprintf("spec.answer.outcome is %q, and must be one of %s", answer.Outcome, strings.Join(q.Outcomes, ", "))
	case len(q.Outcomes) == 0 && strings.TrimSpace(answer.Text) == "":
		return "spec.answer.text is empty"
	}
	return ""
}

func (p *pass) asking(t *Task) Standing {
	message := OneLine(t.Question.Text, 200)
	if objection := p.objection(t); objection != "" {
		message += " (" + objection + ")"
	}
	return Standing{v1alpha1.WaitingInput, "WaitingForAnswer", message}
}

// consult serves AskUser and an approval: it opens the question, and replies once that is answered.
func (p *pass) consult(t *Task, r Request) (changed bool) {
	if t.Question == nil {
		if r.Approval != nil {
			p.ask(t, fmt.Sprintf("May the agent call %s with %s?", r.Approval.Name, r.Approval.Input), []string{Approved, Rejected})
		} else {
			p.ask(t, r.AskUser.Question, nil)
		}
		changed = true
	}
	answer := p.takeAnswer(t)
	switch {
	case answer == nil:
		return changed
	case r.Approval != nil && answer.Outcome == Rejected:
		p.refuse(t, r, "%s", strings.TrimSpace("A person rejected this call, and it did not run. "+answer.Text))
	default:
		p.reply(t, r, protocol.Reply{Text: answer.Text})
	}
	return true
}
