package plan

import (
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// maxQuestion is how much of a question status holds.
const maxQuestion = 16 << 10

// askPeople puts the question of each person's task that is ready. Such a task takes no slot and no runner.
func (p *pass) askPeople() (changed bool) {
	for round := range p.currentRounds() {
		if round.Kind != statelog.KindPerson {
			continue
		}
		if round.isReady() && round.UID != "" {
			p.startPerson(round)
			changed = true
		}
		if round.Stage == working && !p.suspended(round) {
			p.startClock(round)
		}
	}
	return changed
}

func (p *pass) startPerson(round *Round) {
	p.newAttempt(round)
	p.openQuestion(round, statelog.Started, round.question(), round.Def.Outcomes)
	if round.Applied() && round.Questions.Count == 1 {
		// A lone task may be applied with its answer. Anywhere else, an early answer was given to something else.
		round.Questions.Seen = nil
	}
	p.finishWithAnswer(round)
}

// finishWithAnswer finishes a person's task if its AgentTask has the answer, and reports whether it did.
func (p *pass) finishWithAnswer(round *Round) bool {
	answer := p.takeAnswer(round)
	if answer != nil {
		p.finish(round, answer.Outcome, answer.Text)
	}
	return answer != nil
}

// serveQuestion serves AskUser and an approval. It opens the question, and replies once that is answered.
func (p *pass) serveQuestion(round *Round, request Request) {
	approval := request.Approval
	switch {
	case round.Questions.Open != nil:
	case approval != nil:
		text := fmt.Sprintf("May the agent call %s with %s?", approval.Name, approval.Input)
		p.openQuestion(round, statelog.Asked, text, []string{Approved, Rejected})
	default:
		p.openQuestion(round, statelog.Asked, request.AskUser.Question, nil)
	}

	switch answer := p.takeAnswer(round); {
	case answer == nil:
		p.hold(round, request, wait{kind: forAnswer})
	case approval != nil && answer.Outcome != Approved:
		p.refuse(round, request, "%s", strings.TrimSpace("A person rejected this call, and it did not run. "+answer.Text))
	default:
		p.reply(round, request, protocol.Reply{Text: answer.Text})
	}
}

func (p *pass) openQuestion(round *Round, cause statelog.Cause, text string, outcomes []string) {
	if len(text) > maxQuestion {
		const more = "\n[cut; \"kubectl belay logs\" shows all of it]"
		text = protocol.Cut(text, maxQuestion-len(more)) + more
	}
	was, present := round.Questions, p.object(round).Answer
	question := &v1alpha1.Question{ID: was.Count + 1, Text: text, Outcomes: outcomes}
	round.Questions = statelog.Questions{
		Count: question.ID, Open: question,
		Seen: present, Used: was.Used && sameAnswer(present, was.Seen), Void: p.object(round).Signature,
	}
	p.freeRunner(round)
	round.wait = wait{kind: forAnswer}
	p.move(round, v1alpha1.WaitingInput, statelog.Transition{Cause: cause, Question: question})
}

// takeAnswer closes the open question and returns its answer, if the AgentTask has one.
func (p *pass) takeAnswer(round *Round) *v1alpha1.Answer {
	answer := p.object(round).Answer
	if answer == nil || objectionTo(answer, round.Questions) != "" || p.objectionOfApprovers(round) != "" {
		return nil
	}
	by := p.actor(p.answerer(round).Name)
	round.Questions = statelog.Questions{Count: round.Questions.Count, Seen: answer, Used: true}
	p.move(round, round.Phase, statelog.Transition{Cause: statelog.Answered, Answer: answer, By: by})
	return answer
}

// objectionTo says why an answer does not answer the open question, or returns "" if it does. An answer that
// names no question counts only if it was set or changed while this one was open.
func objectionTo(answer *v1alpha1.Answer, questions statelog.Questions) string {
	open := questions.Open
	forThis := answer.Question == open.ID || answer.Question == 0 && !sameAnswer(answer, questions.Seen)
	switch {
	case !forThis:
		return fmt.Sprintf("spec.answer is not for this question, number %d", open.ID)
	case len(open.Outcomes) > 0 && !slices.Contains(open.Outcomes, answer.Outcome):
		return fmt.Sprintf("spec.answer.outcome is %q, and must be one of %s",
			answer.Outcome, strings.Join(open.Outcomes, ", "))
	case len(open.Outcomes) == 0 && strings.TrimSpace(answer.Text) == "":
		return "spec.answer.text is empty"
	}
	return ""
}

func sameAnswer(a, b *v1alpha1.Answer) bool { return a != nil && b != nil && *a == *b }
