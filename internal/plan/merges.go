package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// A round of an isolated workspace completes only once its files are in the head. If the head is still the one that
// its copy stems from, they become the head at once. Otherwise the round stays in the stage finished, and gets one more
// lease, on a Pod that only merges. One round has such a lease at a time. The merged files are then a copy that stems
// from the present head.

const (
	// MergePool is the entry of World.Pools for the Pod that merges. No agent can have this name.
	MergePool = "(merge)"
	// maxConflicts is how often one round's agent is sent back to resolve a conflict.
	maxConflicts = 3
)

// awaitsMerge reports whether only a merge keeps the round from completing.
func (r *Round) awaitsMerge() bool { return r.Copy.Merge.Due }

func (r *Round) isMerging() bool { return r.awaitsMerge() && r.hasRunner() }

// handIn notes the files that came with a round's result.
func handIn(round *Round, finish protocol.Finish) {
	if own := &round.Copy; own.Taken && round.writesFiles() && finish.Files != own.Base.ID {
		own.Handed, own.Repository = finish.Files, finish.Repository
	}
}

// needsMerge reports whether a round's files cannot become the head as they are.
func (p *pass) needsMerge(round *Round) bool {
	own := round.Copy
	if own.Handed == "" {
		return false
	}
	// A merge that is under way would have to start again if the head moved.
	return own.Repository || own.Base.ID != p.Scope.Workspace.Head.ID || p.anyCurrent((*Round).isMerging)
}

// queueMerge reports whether the round is new in the queue.
func queueMerge(round *Round) (changed bool) {
	if round.awaitsMerge() {
		return false
	}
	round.Copy.Merge.Due = true
	round.Attempt.Losses = statelog.Losses{}
	return true
}

// takeMerges serves the requests of the lease that merges. Only that lease can ask under its key.
func (p *pass) takeMerges() {
	for _, request := range p.world.Inbox {
		if request.Merged == nil && request.StoreWait == nil {
			continue
		}
		i := slices.IndexFunc(p.Rounds, func(r *Round) bool { return r.isMerging() && r.Attempt.RunID == request.Run })
		if i < 0 || p.answered(request) {
			continue
		}
		round := p.Rounds[i]
		p.decision.Replies[request.ID] = protocol.Reply{}
		if request.StoreWait != nil {
			p.noteStoreWait(round, *request.StoreWait)
		} else if request.Key == protocol.MergedKey(round.Attempt.Lease.ID) {
			p.takeMerged(round, *request.Merged)
		}
	}
}

func (p *pass) takeMerged(round *Round, merged protocol.Merged) {
	p.freeRunner(round)
	own, head := &round.Copy, p.Scope.Workspace.Head
	switch {
	case own.Merge.Into.ID != head.ID:
		// A rewind has changed the head meanwhile, so the round waits for another merge.
	case merged.Failure != "" || merged.Files == "":
		message := "its files cannot be merged: " + cmp.Or(merged.Failure, "the merge gave none")
		p.fail(round, statelog.Failed, protocol.Fail{Reason: v1alpha1.ReasonMergeFailed, Message: message, Final: true})
	case merged.Conflict != nil:
		p.takeConflict(round, merged)
	default:
		own.Base, own.Start, own.Runs = head, merged.Files, nil
		own.Handed, own.Repository = merged.Files, false
		p.complete(round)
	}
}

// takeConflict takes a round's result back. Its agent resolves the conflict in another attempt, if it can.
func (p *pass) takeConflict(round *Round, merged protocol.Merged) {
	conflict := bounded(*merged.Conflict)
	what := "its changes conflict with those of other tasks in " + describePaths(conflict)
	count := round.Copy.Conflicts
	if !round.Def.hasConversation() || count >= maxConflicts {
		p.failForConflict(round, what)
		return
	}

	conflict.ID = round.Attempt.RunID
	round.Lead.From = whereItStopped(round)
	p.closeAttempt(round)
	round.Result = statelog.Result{}
	round.Copy = statelog.Copy{
		Taken: true, Base: p.Scope.Workspace.Head, Start: merged.Files, Conflict: &conflict, Conflicts: count + 1,
	}
	round.Attempt.Retry.At = p.now
	detail := OneLine(fmt.Sprintf("%s; the agent is asked to resolve that (%d of %d)", what, count+1, maxConflicts),
		causeLength)
	round.wait = wait{kind: forRunner, problem: Problem{v1alpha1.ReasonMergeConflict, detail}}
	p.move(round, v1alpha1.Pending, statelog.Transition{Cause: statelog.Conflicted, Detail: detail})
}

func (p *pass) failForConflict(round *Round, what string) {
	if round.Def.hasConversation() {
		what = fmt.Sprintf("after %d resolved conflicts, %s", maxConflicts, what)
	}
	message := fmt.Sprintf("%s; none of them has arrived, and \"kubectl belay diff\" shows them for task %s",
		what, round.name())
	round.Copy.Refused = true
	p.fail(round, statelog.Failed, protocol.Fail{Reason: v1alpha1.ReasonMergeConflict, Message: message})
}

// bounded cuts a conflict to its limits, since each later record of the round repeats it.
func bounded(conflict protocol.Conflict) protocol.Conflict {
	const longestPath = 512
	kept := protocol.Conflict{Report: protocol.Cut(conflict.Report, protocol.MaxConflictReport)}
	for _, path := range conflict.Paths[:min(len(conflict.Paths), protocol.MaxConflictPaths)] {
		kept.Paths = append(kept.Paths, protocol.Cut(path, longestPath))
	}
	kept.More = conflict.More + len(conflict.Paths) - len(kept.Paths)
	return kept
}

func describePaths(conflict protocol.Conflict) string {
	const few, longest = 5, 100
	var names []string
	for _, path := range conflict.Paths[:min(len(conflict.Paths), few)] {
		names = append(names, OneLine(path, longest))
	}
	text := strings.Join(names, ", ")
	if more := len(conflict.Paths) - len(names) + conflict.More; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// mergeWait says what a round that awaits its merge is held up by.
func (p *pass) mergeWait(round *Round) wait {
	if round.hasRunner() {
		return wait{kind: forMerge, problem: storeProblem(round)}
	}
	return wait{kind: forMerge, problem: p.world.Pools[MergePool].Problem}
}

// outlastsStop reports whether a round that is told to stop may first have its merge. That takes seconds, and keeps
// a finished result.
func (p *pass) outlastsStop(round *Round) bool {
	isHeldUp := p.mergeWait(round).problem.Exists()
	return round.awaitsMerge() && !isHeldUp && p.Scope.Halt.Cause != statelog.HaltRestored
}

// failOverdueMerge reports whether it has ended a round whose merge has taken too long since its turn came.
func (p *pass) failOverdueMerge(round *Round) bool {
	since := round.Copy.Merge.Since
	if since.IsZero() || !p.due(since.Add(startLimit)) {
		return false
	}
	message := fmt.Sprintf("its files were not merged within %s", startLimit)
	if problem := p.mergeWait(round).problem; problem.Exists() {
		message += ": " + problem.Message
	}
	p.fail(round, statelog.Failed, protocol.Fail{Reason: v1alpha1.ReasonMergeFailed, Message: message, Final: true})
	return true
}

// scheduleMerge gives the next merge its lease, and asks for the Pod that does it.
func (s *scheduler) scheduleMerge(aheadOfNeed bool) {
	if !s.Spec.Workspace.Isolated {
		return
	}
	pool, round := s.world.Pools[MergePool], s.nextToMerge()
	if round != nil || aheadOfNeed && s.expectsMerge() {
		s.decision.Pods[pool.Key] = 1
	}
	if round == nil {
		return
	}

	i := slices.IndexFunc(s.world.Runners, func(runner Runner) bool { return runner.Pool == pool.Key && runner.usable() })
	if i >= 0 && !round.hasRunner() {
		newLease(round, s.world.Runners[i])
		round.Copy.Merge.Into = s.Scope.Workspace.Head
		round.wait = s.mergeWait(round)
	}
	lacksRoom := pool.NoRoom && !round.hasRunner()
	s.decision.LacksRoom = s.decision.LacksRoom || lacksRoom

	// Tasks that hold the room will end, and the wait for the store has a limit of its own.
	merge := &round.Copy.Merge
	if lacksRoom && len(s.load) > 0 || storeProblem(round).Exists() {
		merge.Since = time.Time{}
		return
	}
	if merge.Since.IsZero() {
		merge.Since = s.now
	}
	s.wakeAt(merge.Since.Add(startLimit))
}

// nextToMerge returns the round whose merge is under way or whose turn has come, or else the first that waits.
func (p *pass) nextToMerge() (next *Round) {
	for round := range p.currentRounds() {
		switch {
		case round.isMerging():
			return round
		case round.awaitsMerge() && (next == nil || !round.Copy.Merge.Since.IsZero()):
			next = round
		}
	}
	return next
}

// expectsMerge reports whether a round that is on a runner will probably need one.
func (p *pass) expectsMerge() bool {
	writers := 0
	for round := range p.currentRounds() {
		if !round.hasRunner() || !round.writesFiles() {
			continue
		}
		writers++
		if writers > 1 || p.Spec.Workspace.Git != nil || round.Copy.Base.ID != p.Scope.Workspace.Head.ID {
			return true
		}
	}
	return false
}

// mergeAssignment returns what the Pod that merges needs for a round's lease.
func (s *State) mergeAssignment(round *Round) protocol.Assignment {
	own := round.Copy
	return protocol.Assignment{
		Lease: round.Attempt.Lease.ID, RunID: round.Attempt.RunID, Task: round.ID, Round: round.Number,
		Subject: round.Def.Subject, Exclude: s.Spec.Workspace.Exclude,
		Merge: &protocol.Merge{Base: own.Base.ID, Head: own.Merge.Into.ID, Files: own.Handed},
	}
}
