package plan

import (
	"iter"
	"strings"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// maxEarlier bounds the tasks further upstream that an assignment names. Its agent may read the others too.
const maxEarlier = 20

// brief adds what only the built-in agent is told.
func (s *State) brief(round *Round, a *protocol.Assignment) {
	def := round.Def
	if !def.hasConversation() {
		return
	}
	a.Timeout = def.Timeout.Or(defaultTimeout)
	a.OutcomeDescriptions = map[string]string{}
	for outcome, description := range def.OutcomeDescriptions {
		a.OutcomeDescriptions[outcome] = string(description)
	}
	a.Agent.Delegates = map[string]string{}
	for _, name := range a.Agent.DelegatesTo {
		if other := s.Spec.Agents[name]; other != nil {
			a.Agent.Delegates[name] = other.Description
		}
	}
	for upstream := range s.furtherUpstream(round) {
		if len(a.Earlier) == maxEarlier {
			break
		}
		a.Earlier = append(a.Earlier, upstream.ID)
	}
}

// furtherUpstream yields the completed tasks that come before a round's blockers, the nearest first.
func (s *State) furtherUpstream(round *Round) iter.Seq[*Round] {
	return func(yield func(*Round) bool) {
		seen := taskSet{}
		for _, id := range round.Def.BlockedBy {
			seen[id] = true
		}
		for queue := s.Blockers(round); len(queue) > 0; queue = queue[1:] {
			for _, upstream := range s.Blockers(queue[0]) {
				if seen[upstream.ID] {
					continue
				}
				seen[upstream.ID] = true
				queue = append(queue, upstream)
				if upstream.completed() && !yield(upstream) {
					return
				}
			}
		}
	}
}

// isFurtherUpstream reports whether a round's agent may read a task's output without having the tool for it.
func (s *State) isFurtherUpstream(round *Round, id string) bool {
	task := s.current[id]
	if task != nil && task.IsItem() {
		id = task.Created.By
	}
	for upstream := range s.furtherUpstream(round) {
		if upstream.ID == id {
			return true
		}
	}
	return false
}

// serveWaiting notes the background jobs that a round's agent waits for, so that its status can name them.
func (p *pass) serveWaiting(round *Round, request Request) {
	const longest = 80
	round.Attempt.Lease.AwaitedJobs = ""
	if round.hasRunner() {
		round.Attempt.Lease.AwaitedJobs = OneLine(strings.Join(request.Waiting.Jobs, ", "), longest)
	}
	p.reply(round, request, protocol.Reply{})
}

// explainJobWait returns no problem for a round that waits for no job.
func explainJobWait(round *Round) Problem {
	if round.Attempt.Lease.AwaitedJobs == "" {
		return Problem{}
	}
	message := "the agent has answered, and waits for the end of its background job " + round.Attempt.Lease.AwaitedJobs
	return Problem{v1alpha1.ReasonWaitingForJobs, message}
}
