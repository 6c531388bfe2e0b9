package plan

import (
	"fmt"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// ReasonBudget is the reason of a task or workflow that waits for its budget to be raised.
const ReasonBudget = "BudgetExceeded"

// serve takes the requests in order, which is what makes a claim atomic. It returns after each that
// it answers, so that the next one sees its effects.
func (p *pass) serve() (changed bool) {
	for _, r := range p.w.Inbox {
		if p.answered(r) {
			continue
		}
		t := p.byRun(r.Run)
		if t == nil {
			p.Replies[r.ID] = protocol.Reply{Text: "This attempt is over.", IsError: true}
		} else if !p.suspended(t) && p.serveOne(t, r) {
			if changed = true; p.answered(r) {
				break
			}
		}
	}
	return changed
}

func (p *pass) serveOne(t *Task, r Request) (changed bool) {
	// A shell in the Pod can send any request, so the agent's tools are checked here.
	may := t.Def.Agent.has
	switch {
	case r.Budget && p.w.Overspent != "":
		return p.hold(t, Standing{v1alpha1.WaitingInput, ReasonBudget, p.w.Overspent})
	case r.Budget:
		p.reply(t, r, protocol.Reply{})
	case r.Approval != nil, r.AskUser != nil && may(toolAskUser):
		return p.consult(t, r)
	case r.TaskCreate != nil && may(toolTaskCreate):
		p.create(t, r)
	case r.TaskList != nil && may(toolTaskList):
		p.list(t, r)
	case r.TaskGet != nil && may(toolTaskGet):
		p.get(t, r)
	case r.TaskUpdate != nil && may(toolTaskUpdate):
		return p.update(t, r)
	case r.TaskOutput != nil && may(toolTaskOutput):
		return p.output(t, r)
	case r.TaskStop != nil && may(toolTaskStop) && may(toolTaskUpdate):
		p.stopTask(t, r)
	default:
		p.refuse(t, r, "This agent may not do that.")
	}
	return true
}

// hold leaves a request unanswered and frees the task's runner and slot.
func (p *pass) hold(t *Task, why Standing) (changed bool) {
	changed = t.wait != why
	t.wait = why
	p.park(t)
	return changed
}

func (p *pass) answered(r Request) bool {
	_, answered := p.Replies[r.ID]
	return answered
}

func (p *pass) reply(t *Task, r Request, reply protocol.Reply) {
	p.Replies[r.ID] = reply
	t.wait, t.WaitUntil = Standing{}, time.Time{}
}

func (p *pass) refuse(t *Task, r Request, format string, args ...any) {
	p.reply(t, r, protocol.Reply{Text: fmt.Sprintf(format, args...), IsError: true})
}
