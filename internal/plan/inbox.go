package plan

import (
	"fmt"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// maxLogSize is where the task tools stop making the scope's log longer, since the manager reads it whole.
const maxLogSize = 64 << 20

// serveInbox takes the requests in order, which is what makes a claim atomic. It returns after each request
// that it answers, so that the next one sees the effects.
//
// An attempt waits for one thing at a time. While one of its requests has no answer, its later ones queue
// behind that one.
func (p *pass) serveInbox() (changed bool) {
	waiting := map[*Round]bool{}
	for _, request := range p.world.Inbox {
		if p.answered(request) {
			continue
		}
		round := p.roundOfRun(request.Run)
		if round == nil {
			p.decision.Replies[request.ID] = protocol.Reply{Text: "This attempt is over.", IsError: true}
			continue
		}
		held := round.Attempt.Held.Request
		if waiting[round] || p.suspended(round) || held != 0 && held != request.ID {
			continue
		}
		before := round.heldBy
		p.serve(round, request)
		if p.answered(request) {
			return true
		}
		waiting[round] = true
		changed = changed || round.heldBy != before
	}
	return changed
}

// serve answers a request, or holds it. A shell in the Pod can send any request, so the agent's tools are
// checked here. If several fields are set, the first that is named here counts.
func (p *pass) serve(round *Round, request Request) {
	may := round.Def.Agent.has
	// A wait for an output is journaled too. One that has begun is served to its end.
	beginsWait := request.TaskOutput != nil && round.Attempt.Held.Request == 0
	growsLog := request.TaskCreate != nil || request.TaskUpdate != nil || beginsWait || request.Waiting != nil ||
		request.StoreWait != nil && request.StoreWait.Message != ""
	switch {
	case request.Budget:
		p.serveBudget(round, request)
	case request.Pushing != nil && round.Kind == statelog.KindPush:
		p.servePushing(round, request)
	case request.Approval != nil, request.AskUser != nil && may(toolAskUser):
		p.serveQuestion(round, request)
	case growsLog && p.LogSize > maxLogSize:
		p.refuse(round, request, "This workflow's record of its tasks has reached its limit of %d MiB. "+
			"Do the rest yourself, and give your final answer.", maxLogSize>>20)
	case request.TaskCreate != nil && may(toolTaskCreate):
		p.serveCreate(round, request)
	case request.TaskList != nil && may(toolTaskList):
		p.serveList(round, request)
	case request.TaskGet != nil && may(toolTaskGet):
		p.serveGet(round, request)
	case request.TaskUpdate != nil && may(toolTaskUpdate):
		p.serveUpdate(round, request)
	case request.TaskOutput != nil && (may(toolTaskOutput) || p.isFurtherUpstream(round, request.TaskOutput.TaskID)):
		p.serveOutput(round, request)
	case request.TaskStop != nil && may(toolTaskStop) && may(toolTaskUpdate):
		p.serveStop(round, request)
	case request.Waiting != nil && may(toolBash):
		p.serveWaiting(round, request)
	case request.StoreWait != nil && round.Copy.Taken:
		p.noteStoreWait(round, *request.StoreWait)
		p.reply(round, request, protocol.Reply{})
	default:
		p.refuse(round, request, "This agent may not do that.")
	}
}

// hold leaves a request unanswered, and frees the round's runner and slot. A later lease asks again.
func (p *pass) hold(round *Round, request Request, why wait) {
	round.heldBy = why
	round.Attempt.Held.Request = request.ID
	p.freeRunner(round)
}

func (p *pass) answered(request Request) bool {
	_, answered := p.decision.Replies[request.ID]
	return answered
}

// reply answers the request that the attempt's turn has come to, so the attempt waits for nothing any more.
func (p *pass) reply(round *Round, request Request, reply protocol.Reply) {
	p.decision.Replies[request.ID] = reply
	round.heldBy = wait{}
	round.Attempt.Held = statelog.Held{}
	round.Questions.Open = nil
}

func (p *pass) refuse(round *Round, request Request, format string, args ...any) {
	p.reply(round, request, protocol.Reply{Text: fmt.Sprintf(format, args...), IsError: true})
}
