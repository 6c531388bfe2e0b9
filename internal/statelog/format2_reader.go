package statelog

import (
	"cmp"
	"encoding/json"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// format2Reader works out what format 2 did not store: where a commit begins, and which transitions
// lie between two values of a round.
type format2Reader struct {
	commits format2Commits
	// commit is that of the record being read, and number that of the last transition.
	commit int64
	number int64

	spec   *Spec
	people map[string]bool
	scope  Scope
	// rounds has the last value of each round.
	rounds map[Key]*Round
}

func (r *format2Reader) read(stored protocol.Record) (Record, error) {
	var old format2Record
	if err := json.Unmarshal(stored.Data, &old); err != nil {
		return Record{}, err
	}
	if r.rounds == nil {
		r.rounds = map[Key]*Round{}
	}
	r.commit = r.commits.next(old, stored.Time)
	record := Record{Format: Format, Commit: r.commit}
	switch {
	case old.Spec != nil:
		record.Spec, record.Transitions = old.Spec, r.readSpec(old.Spec)
	case old.Root != nil:
		record.Scope, record.Transitions = old.Root.scope(), r.readRoot(old.Root)
		r.scope = *record.Scope
	case old.Task != nil:
		record.Round, record.Transitions = r.readTask(old.Task)
	}
	for i := range record.Transitions {
		r.number++
		record.Transitions[i].Number = r.number
		record.Transitions[i].Time = stored.Time
	}
	return record, nil
}

func (r *format2Reader) readSpec(spec *Spec) []Transition {
	cause := Edited
	if r.spec == nil {
		cause = Applied
	}
	r.spec, r.people = spec, map[string]bool{}
	for _, task := range spec.Tasks {
		r.people[string(task.Name)] = task.Human
	}
	return []Transition{{Cause: cause, From: r.scope.Phase, Phase: r.scope.Phase}}
}

func (r *format2Reader) readRoot(old *format2Root) (transitions []Transition) {
	was := r.scope
	if request := old.Request; request != nil && (was.Request == nil || was.Request.ID != request.ID) {
		// Format 2 does not say whether a request was a retry or a rewind.
		cause := Retried
		if request.Refusal != "" {
			cause = RequestRefused
		}
		transitions = append(transitions, Transition{Cause: cause, From: was.Phase, Phase: was.Phase,
			Request: request.ID, Detail: request.Refusal})
	}
	if old.Phase != was.Phase {
		cause := Summed
		if old.Reason == v1alpha1.ReasonInvalidSpec {
			cause = Invalid
		}
		transitions = append(transitions, Transition{Cause: cause, From: was.Phase, Status: old.Status})
	}
	return transitions
}

func (r *format2Reader) readTask(old *format2Task) (*Round, []Transition) {
	round := old.round()
	was := cmp.Or(r.rounds[old.Key], &Round{Stage: StageNew, Born: r.commit})
	r.rounds[old.Key] = round

	round.Born, round.Kind = was.Born, was.Kind
	if was.Stage == StageNew && (round.Kind == "" || !round.Retirement.Retired) {
		round.Kind = KindAgent
		if r.people[old.ID] {
			round.Kind = KindPerson
		}
	}
	if fired := old.Fired; fired != nil {
		round.Route.Fired = was.Route.Fired
		if was.Route.Fired == nil || was.Route.Fired.Number != fired.Number {
			round.Route.Fired = &Firing{Transition: fired.Transition, Number: fired.Number, Commit: r.commit}
		}
	}
	answer := answerBetween(was, round)
	round.Questions.Used = answer != nil || was.Questions.Used && sameAnswer(was.Questions.Seen, old.Answer)
	return round, transitionsBetween(was, round, old.Status, answer)
}

func sameAnswer(a, b *v1alpha1.Answer) bool { return a != nil && b != nil && *a == *b }

// answerBetween returns the answer that closed a question between two values of a round, or nil.
func answerBetween(was, now *Round) *v1alpha1.Answer {
	before, after := was.Questions, now.Questions
	closed := before.Open != nil && (after.Open == nil || after.Open.ID != before.Open.ID)
	if closed && !sameAnswer(before.Seen, after.Seen) {
		return after.Seen
	}
	return nil
}

// transitionsBetween returns what happened between two values of a round, the later of which had the status.
func transitionsBetween(was, now *Round, status Status, answer *v1alpha1.Answer) []Transition {
	var transitions []Transition
	phase := was.Phase
	add := func(t Transition, to Status) {
		t.From, t.Status = phase, to
		if now.Attempt.RunID != "" {
			t.Attempt, t.RunID = now.Attempt.Number, now.Attempt.RunID
		}
		transitions = append(transitions, t)
		phase = to.Phase
	}
	ends := now.Stage == StageEnded && was.Stage != StageEnded
	var question *v1alpha1.Question
	if now.Questions.Count != was.Questions.Count {
		question = now.Questions.Open
	}

	if answer != nil {
		add(Transition{Cause: Answered, Answer: answer}, Status{Phase: phase})
	}
	switch started := now.Attempt.RunID != was.Attempt.RunID; {
	case started && ends:
		add(Transition{Cause: Started}, Status{Phase: v1alpha1.Running})
	case started:
		add(Transition{Cause: Started, Question: question}, status)
	case question != nil:
		add(Transition{Cause: Asked, Question: question}, status)
	}
	if now.Attempt.Losses.Last.Pod != "" && was.Attempt.Losses.Last.Pod == "" {
		add(Transition{Cause: RunnerLost, Loss: now.Attempt.Losses.Last}, Status{Phase: phase})
	}
	if now.Attempt.Retry.Count > was.Attempt.Retry.Count {
		add(Transition{Cause: AttemptFailed, Detail: now.Attempt.Retry.After}, status)
	}
	switch {
	case ends:
		add(Transition{Cause: now.End.Cause}, status)
	case phase != status.Phase && status.Phase.Ended():
		add(Transition{Cause: Skipped}, status)
	case phase != status.Phase:
		add(Transition{Cause: Waiting}, status)
	}
	if now.Route.Fired != nil && now.Route.Fired != was.Route.Fired {
		add(Transition{Cause: Routed, Row: &now.Route.Fired.Transition}, Status{Phase: phase})
	}
	return transitions
}
