package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// tellsRoom bounds the text of all that one task has been told and that still holds.
const tellsRoom = 256 << 10

// Tell is an annotation of the scope that has not been acknowledged.
type Tell struct {
	Number int32
	// By is the name that it is signed with.
	By string
	v1alpha1.Tell
}

// Notice is something that a person has said to a round while a runner has it.
type Notice struct {
	Round *Round
	protocol.Told
}

// applyTells passes on or refuses each Tell, once and in order.
func (p *pass) applyTells() {
	if p.Spec == nil {
		return
	}
	for _, tell := range p.world.Tells {
		if tell.Number <= p.People().LastTell() {
			continue
		}
		t := statelog.Transition{Cause: statelog.Told, By: p.actor(tell.By), Tell: &statelog.Tell{Number: tell.Number}}
		round, refusal := p.findListener(tell)
		if refusal != nil {
			t.Cause, t.Detail = statelog.TellRefused, refusal.Error()
			p.tell(t)
			continue
		}
		if round.hasEnded() || round.Stage == finished {
			round = p.askForMore(round)
		}
		t.Tell.Text = tell.Text
		p.move(round, round.Phase, t)
		if round.hasRunner() {
			p.decision.Notices = append(p.decision.Notices, Notice{round, p.remarks[len(p.remarks)-1].told()})
		}
	}
}

// findListener returns the round that a Tell is for, or says why it cannot be passed on.
func (p *pass) findListener(tell Tell) (*Round, error) {
	id := tell.Task
	if id == "" && p.Spec.Lone {
		id = statelog.LoneID
	}
	round := p.current[id]
	switch {
	case p.commit == 0:
		// It may have come with a copy of a workflow that has acted on it already.
		return nil, errors.New("it was there before the work had started")
	case strings.TrimSpace(tell.Text) == "" || len(tell.Text) > v1alpha1.MaxTell:
		return nil, fmt.Errorf(`the annotation must be JSON such as {"task": "write", "text": "Keep it short."}, `+
			"with a text of up to %d KiB", v1alpha1.MaxTell>>10)
	case round == nil:
		return nil, fmt.Errorf("there is no task %.63q", tell.Task)
	case p.world.Cancel:
		return nil, errors.New("spec.cancel is set; unset it first")
	}
	if err := p.objectionToTell(round, len(tell.Text)); err != nil {
		return nil, fmt.Errorf("%s %w", round.name(), err)
	}
	return round, nil
}

func (p *pass) objectionToTell(round *Round, size int) error {
	isOver := round.hasEnded() || round.Stage == finished
	creator := p.creator(round)
	switch {
	case round.Kind == statelog.KindPerson:
		return errors.New("is a person's task; answer it instead")
	case round.Kind == statelog.KindFanOut:
		return errors.New("has an agent for each item; tell one of those while it runs, or edit the task")
	case round.Kind != statelog.KindAgent:
		return errors.New("has no agent; tell a task before it")
	case round.Attempt.ClaimedBy != "":
		return fmt.Errorf("is done by the agent of %s; tell that", p.current[round.Attempt.ClaimedBy].name())
	case round.isNew() && round.Phase.Ended() && p.Scope.Halt.Cause != "":
		return errors.New("has not started, and the work has stopped; retry it first")
	case round.isNew() && round.Phase.Ended():
		return errors.New("is skipped, and so would never hear it")
	case round.Stage == working && !round.Def.hasConversation():
		return errors.New("runs a command, which has no turns and cannot be told anything while it runs; " +
			"tell it once it has ended or is cancelled, and it runs again from its start with the text in its remarks")
	case round.hasEnded() && round.IsItem():
		return errors.New("is an item that has ended; edit its task or rewind to it, which runs all items again")
	case round.hasEnded() && creator != nil:
		return fmt.Errorf("has ended, and was created by %s; tell that", creator.name())
	case isOver && p.world.Invalid != nil:
		return errors.New("cannot go on while the spec is invalid")
	case p.sizeOfTells(round)+size > tellsRoom || p.LogSize > maxLogSize:
		return fmt.Errorf("has been told as much as it can be, which is %d KiB; edit its description", tellsRoom>>10)
	}
	return nil
}

func (s *State) sizeOfTells(round *Round) (size int) {
	const overhead = 128
	for _, said := range s.remarks {
		if said.isMessage && said.round.ID == round.ID && s.stillHolds(said) {
			size += len(said.result.Output) + overhead
		}
	}
	return size
}

// askForMore gives a task that is over a new round, which goes on with its conversation. All that follows it runs
// again.
func (p *pass) askForMore(round *Round) *Round {
	if round.Created != nil {
		// Nothing has followed from it yet, since it has not ended or has only just done so.
		return p.goOn(round)
	}
	from := origins{}
	if origin := whereItStopped(round); origin != nil {
		from[round.ID] = origin
	}
	p.dropItems(p.Spec.downstream(round.ID))
	p.redo([]string{round.ID}, from)
	next := p.current[round.ID]
	p.retryChildren(next)
	return next
}

// goOnIfUnheard deals with a result that crossed a person's message on its way. The result is kept, and the
// conversation goes on before anything follows from it.
func (p *pass) goOnIfUnheard(round *Round, heard int64) {
	// A message from before the attempt does not count, so no runner can have a task go on for ever.
	since := max(heard, round.attemptBegan)
	isUnheard := func(said remark) bool { return said.isMessage && said.round == round && said.number > since }
	if slices.ContainsFunc(p.remarks, isUnheard) {
		p.askForMore(round)
	}
}

// noteTell keeps the acknowledgement of a Tell. The round is nil if it was refused.
func (s *State) noteTell(round *Round, t statelog.Transition) {
	status := v1alpha1.TellStatus{Number: t.Tell.Number, By: t.By.Name, Refusal: t.Detail}
	if round != nil {
		status.Task = round.ID
		result := protocol.Result{Task: round.ID, Output: t.Tell.Text}
		s.remarks = append(s.remarks, remark{round: round, number: t.Number, result: result, isMessage: true})
	}
	s.tells = append(s.tells, status)
}

// toldSinceStart returns what people have said since a round's conversation began, that it is to hear.
func (s *State) toldSinceStart(round *Round) (told []protocol.Told) {
	began := round.attemptBegan
	for origin := round.Lead.From; origin != nil; origin = origin.Earlier {
		began = s.runBegan[origin.RunID]
	}
	for _, said := range s.remarks {
		if said.number < began || !s.stillHolds(said) {
			continue
		}
		// The answers to its own questions are in the conversation already, as the results of its calls.
		isOwn := said.round.ID == round.ID
		saidElsewhere := !isOwn && said.number < round.attemptBegan && s.concerns(said.round, round)
		if isOwn && said.isMessage || saidElsewhere {
			told = append(told, said.told())
		}
	}
	return told
}
