package plan

import (
	"cmp"
	"slices"
	"strings"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

const (
	// remarksRoom bounds the text of all the remarks that a task is handed. The latest are kept.
	remarksRoom = 64 << 10
	// remarkQuestion is how much of the question goes with a remark.
	remarkQuestion = 200
)

// remark is something that a person has written in an answer, or has told a task.
type remark struct {
	round *Round
	// number is that of the transition which took it.
	number int64
	result protocol.Result
	// isMessage is true if the round's own agent hears it in a message, and not in the result of a call.
	isMessage bool
}

func (r remark) told() protocol.Told { return protocol.Told{Number: r.number, Result: r.result} }

// sortWhatPeopleSaid is needed after a reduction, since a commit has its transitions round by round.
func (s *State) sortWhatPeopleSaid() {
	slices.SortStableFunc(s.remarks, func(a, b remark) int { return cmp.Compare(a.number, b.number) })
	slices.SortFunc(s.tells, func(a, b v1alpha1.TellStatus) int { return cmp.Compare(a.Number, b.Number) })
}

// stillHolds is false for a remark about other inputs, or from after the moment that a rewind went back to.
func (s *State) stillHolds(said remark) bool {
	retirement := said.round.Retirement
	isUndone := retirement.Abandoned && said.number > retirement.SaidUpTo
	return said.number > s.inputsSince && !isUndone
}

// lastSaidIn returns the number of the last remark in a round that still holds, or 0.
func (s *State) lastSaidIn(key statelog.Key) int64 {
	for _, said := range slices.Backward(s.remarks) {
		if said.round.Key == key && s.stillHolds(said) {
			return said.number
		}
	}
	return 0
}

func (s *State) addRemark(round *Round, t statelog.Transition) {
	if strings.TrimSpace(t.Answer.Text) == "" {
		return
	}
	result := protocol.Result{
		Task: round.ID, Subject: OneLine(round.lastQuestion.Text, remarkQuestion),
		Event: t.Answer.Outcome, Output: t.Answer.Text,
	}
	// The result of an approved call is the tool's own, so the comment follows it. An answer without By is in a
	// journal of format 2, whose agent was never to hear it.
	isMessage := round.Kind == statelog.KindAgent && t.Answer.Outcome == Approved && t.By != nil &&
		len(round.lastQuestion.Outcomes) > 0
	s.remarks = append(s.remarks, remark{round: round, number: t.Number, result: result, isMessage: isMessage})
}

// remarksFor returns what people said earlier that still concerns a round, oldest first.
//
// Say that a person rejects with "Do not change the public API", which sends the work back to the coder, and
// then the tests fail, which sends it back again. The coder's third round is handed the test failure as its
// feedback, and the person's words as a remark. So is the reviewer.
func (s *State) remarksFor(round *Round) (results []protocol.Result) {
	room := remarksRoom
	for _, said := range slices.Backward(s.remarks) {
		// The list must not change when an attempt resumes, or a command's calls would not replay.
		earlier := said.number < round.attemptBegan
		if !earlier || !s.stillHolds(said) || !s.concerns(said.round, round) || s.handsOver(said.round, round) {
			continue
		}
		room -= len(said.result.Output) + len(said.result.Subject)
		if room < 0 && len(results) > 0 {
			break
		}
		results = append(results, said.result)
	}
	slices.Reverse(results)
	return results
}

// concerns reports whether what a person said in one round is for another round to hear.
func (s *State) concerns(said, hearer *Round) bool {
	saidIn, heardIn := s.declaredAncestor(said), s.declaredAncestor(hearer)
	if said.Kind == statelog.KindAgent {
		// The answer was given to an agent. It is for that task when it starts afresh, and for its reviewers.
		return said.ID == hearer.ID || saidIn != heardIn && s.Spec.reviews(heardIn, saidIn)
	}
	// A person's task is about the work upstream of it and the work that it sends for.
	if s.Spec.downstream(heardIn)[saidIn] {
		return true
	}
	if fired := said.Route.Fired; fired != nil && s.Spec.downstream(string(fired.To))[heardIn] {
		return true
	}
	return said.Retirement.Retired && s.Spec.downstream(saidIn)[heardIn]
}

// handsOver reports whether a person's words reach a round anyway, as a blocker's output or as feedback.
func (s *State) handsOver(said, hearer *Round) bool {
	if said.Kind != statelog.KindPerson {
		return false
	}
	return slices.Contains(hearer.Lead.SentBy(), said.Key) || slices.Contains(s.Blockers(hearer), said)
}
