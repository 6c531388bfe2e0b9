package plan

import (
	"encoding/json"
	"fmt"
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// A push task takes a lease as an agent's task does, and so has the same attempts, timeout and resumes. Its runner is
// in a pool of its own, which a stand-in among the spec's agents describes.

// pusherName is no name that a user can give an agent.
const pusherName = "(push)"

// pusher returns the stand-in, and adds it to the agents if it is not there. It uses no files of the workspace.
func (s *Spec) pusher() *Agent {
	if s.Agents[pusherName] == nil {
		s.Agents[pusherName] = &Agent{Name: pusherName, Pushes: true, Slots: 1}
	}
	return s.Agents[pusherName]
}

// WritersBefore returns the declared tasks upstream of one whose agents, or those that they delegate to, may change
// files. They are in the spec's order.
func (s *Spec) WritersBefore(id string) (writers []string) {
	writes := func(name string) bool { return s.Agents[name].WritesFiles }
	for _, def := range s.declaredBefore(id) {
		if def.Agent != nil && slices.ContainsFunc(team(def.Agent, s.Agents), writes) {
			writers = append(writers, def.ID)
		}
	}
	return writers
}

// declaredBefore returns the declared tasks upstream of one, in the spec's order.
func (s *Spec) declaredBefore(id string) (before []*Definition) {
	upstream := taskSet{id: true}
	for _, def := range slices.Backward(s.Order) {
		if !upstream[def.ID] {
			continue
		}
		for _, blocker := range def.BlockedBy {
			upstream[blocker] = true
		}
		if def.ID != id {
			before = append(before, def)
		}
	}
	slices.Reverse(before)
	return before
}

// followsPerson reports whether a person's task is upstream of a round, or has sent the work to it.
func (s *State) followsPerson(round *Round) bool {
	asks := func(def *Definition) bool { return def.Human }
	answered := func(source *Round) bool { return source != nil && source.Kind == statelog.KindPerson }
	return slices.ContainsFunc(s.Spec.declaredBefore(round.Def.ID), asks) ||
		slices.ContainsFunc(s.sources(round), answered)
}

// pushOf returns what a round is to push, or nil if it is of another kind.
func (s *State) pushOf(round *Round) *protocol.Push {
	wanted := round.Def.Push
	if wanted == nil {
		return nil
	}
	push := &protocol.Push{
		URL: s.Spec.Workspace.Git.URL, Branch: wanted.Branch, Time: round.Attempt.Started,
		Squash: wanted.Squash, AllowCIChanges: wanted.AllowCIChanges, Approved: s.followsPerson(round),
		PullRequest: (*protocol.PullRequest)(wanted.PullRequest),
	}
	// Rounds that a rewind has abandoned count too, since it takes nothing back from the server.
	for _, other := range s.Rounds {
		if other.Pushing.Commit != "" {
			push.Own = append(push.Own, other.Pushing.Commit, other.Pushing.Replaces)
		}
	}
	push.Own = slices.DeleteFunc(slices.Compact(sorted(push.Own)), func(commit string) bool { return commit == "" })
	return push
}

// isOfKind reports whether the AgentTask of a name is that of a task of some kind.
func (past Past) isOfKind(object string, kind statelog.Kind) bool {
	return slices.ContainsFunc(past.Records, func(record PastRecord) bool {
		return record.Round != nil && record.Round.Name == object && record.Round.Kind == kind
	})
}

// servePushing notes the commit that a round is about to push.
func (p *pass) servePushing(round *Round, request Request) {
	round.Pushing = *request.Pushing
	p.reply(round, request, protocol.Reply{})
}

// explainPush says where a round's result has gone. It returns no problem for a round of another kind.
func explainPush(round *Round) Problem {
	var pushed protocol.Pushed
	if round.Kind != statelog.KindPush || json.Unmarshal([]byte(round.Result.Output), &pushed) != nil {
		return Problem{}
	}
	message := fmt.Sprintf("pushed %.12s to %s", pushed.Commit, pushed.Branch)
	if pushed.PullRequest != "" {
		message += ", in " + pushed.PullRequest
	}
	return Problem{v1alpha1.ReasonPushed, message}
}

// completedStatus returns the status of a workflow in which nothing has failed. It tells of the last push.
func (p *pass) completedStatus() statelog.Status {
	status := statelog.Status{Phase: v1alpha1.Completed}
	for round := range p.currentRounds() {
		if round.Kind == statelog.KindPush && round.completed() {
			status = round.EndStatus()
		}
	}
	return status
}
