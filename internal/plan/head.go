package plan

import (
	"slices"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// An isolated workspace has no volume. The state has one head, and each task that uses files takes a copy of it when
// it starts. This file follows those copies from attempt to attempt and from round to round. merges.go brings them
// back into the head.

// setHead gives the scope other files.
func (p *pass) setHead(id string) {
	head := &p.Scope.Workspace.Head
	if head.ID != id {
		*head = statelog.Head{ID: id, Number: head.Number + 1}
	}
}

// setFirstHead gives the scope the files that all work begins with.
func (p *pass) setFirstHead(id string) {
	p.Scope.Workspace.FirstHead = id
	p.setHead(id)
}

// beginOnHead notes the files that a round's new attempt works on, or that a person is asked about.
func (p *pass) beginOnHead(round *Round) {
	head, own := p.Scope.Workspace.Head, &round.Copy
	switch {
	case !p.Spec.Workspace.Isolated:
	case round.Kind == statelog.KindPerson:
		own.Base, own.Head = head, head
	case round.Kind == statelog.KindFanOut:
		own.Base = head
	case round.Attempt.ClaimedBy != "" || !round.UsesFiles():
	case own.Taken:
		own.Runs = new(slices.Concat([]string{round.Attempt.RunID}, runsOf(*own)))
	default:
		*own = statelog.Copy{Taken: true, Base: head, Start: head.ID, Runs: &[]string{round.Attempt.RunID}}
	}
}

func runsOf(own statelog.Copy) []string {
	if own.Runs == nil {
		return nil
	}
	return *own.Runs
}

// endOnHead has a round that completes advance the head to its files, and notes which head it has left.
func (p *pass) endOnHead(round *Round) {
	own := &round.Copy
	if own.Handed != "" {
		p.setHead(own.Handed)
	}
	switch {
	case round.Kind == statelog.KindPerson:
	case own.Taken && own.Handed == "" && len(p.children(round)) == 0:
		// A review or a test vouches for the files that it has seen, and not for what has arrived since.
		own.Head = own.Base
	case own.Taken || round.Kind == statelog.KindFanOut:
		own.Head = p.Scope.Workspace.Head
	default:
		own.Base, own.Head = p.Scope.Workspace.Head, p.Scope.Workspace.Head
	}
}

// HeadAfter returns the newest of the heads that the given rounds have completed with, or else the first head.
func (s *State) HeadAfter(rounds []*Round) string {
	newest := statelog.Head{ID: s.Scope.Workspace.FirstHead}
	for _, round := range rounds {
		if round.completed() && round.Copy.Head.Number > newest.Number {
			newest = round.Copy.Head
		}
	}
	return newest.ID
}

// copyToGoOn returns the copy for a round that goes on where this one has stopped, with its conversation or without.
// It is zero if that round is to start from the head.
func (r *Round) copyToGoOn(origin *statelog.Origin) statelog.Copy {
	// Only the conversation that made the changes can resolve their conflict.
	inConflict := r.Copy.Refused || r.Copy.Conflict != nil
	if r.completed() || !r.Copy.Taken || inConflict && origin == nil {
		return statelog.Copy{}
	}
	return unfinished(r.Copy)
}

// unfinished returns a copy's files, without all that came of handing them in.
func unfinished(own statelog.Copy) statelog.Copy {
	return statelog.Copy{Taken: own.Taken, Base: own.Base, Start: own.Start, Runs: own.Runs, Conflict: own.Conflict}
}

// wireCopy returns the files that a round's lease begins with, or nil if it has no copy.
func (r *Round) wireCopy() *protocol.Copy {
	own := r.Copy
	if !own.Taken {
		return nil
	}
	earlier := slices.DeleteFunc(slices.Clone(runsOf(own)), func(run string) bool { return run == r.Attempt.RunID })
	return &protocol.Copy{Base: own.Base.ID, Files: own.Start, Conflict: own.Conflict, EarlierRuns: earlier}
}
