package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

const (
	// maxDescription, maxSubject and maxBlockers are the AgentTask's own limits.
	maxDescription = 256 << 10
	maxSubject     = 256
	maxBlockers    = 1000

	defaultMaxCreated = 200
	defaultMaxDepth   = 5
)

// serveCreate serves TaskCreate. The new task is held back until its creator waits or finishes.
func (p *pass) serveCreate(creator *Round, request Request) {
	created := &statelog.Creation{By: creator.ID, Request: request.Key, Depth: 1, TaskCreate: *request.TaskCreate}
	created.Subject = OneLine(created.Subject, maxSubject)
	created.ActiveForm = OneLine(created.ActiveForm, maxSubject)
	created.Agent = cmp.Or(created.Agent, creator.Def.Agent.Name)
	if strings.TrimSpace(created.Description) == "" {
		created.Description = created.Subject
	}
	if creator.Created != nil {
		created.Depth += creator.Created.Depth
	}

	round := p.alreadyCreated(creator, created)
	if round == nil {
		if objection := p.objectionToCreate(creator, created); objection != "" {
			p.refuse(creator, request, "%s", objection)
			return
		}
		p.Scope.Created++
		round = p.addRound(strconv.Itoa(p.Scope.Created))
		round.Created = created
		p.redefine(round)
	}
	p.reply(creator, request, asJSON(p.listed(creator, round)))
}

// alreadyCreated returns the task that a call repeats, or nil. A repeat is the same request in a conversation
// that went on in a new run, or the same words for a task that is not over.
func (p *pass) alreadyCreated(creator *Round, created *statelog.Creation) *Round {
	for _, child := range p.children(creator) {
		sameWords := child.Created.TaskCreate == created.TaskCreate
		if sameWords && (child.Created.Request == created.Request || !child.isOver()) {
			return child
		}
	}
	return nil
}

// objectionToCreate tells the model why it may not create a task, or returns "".
func (p *pass) objectionToCreate(creator *Round, created *statelog.Creation) string {
	var count int32
	for _, round := range p.Rounds {
		if round.Created != nil && !round.IsItem() && round.Number == 1 && !round.Retirement.Abandoned {
			count++
		}
	}
	delegates := texts(creator.Def.Agent.DelegatesTo)
	most := cmp.Or(p.Spec.MaxCreatedTasks, defaultMaxCreated)
	deepest := cmp.Or(p.Spec.MaxTaskDepth, defaultMaxDepth)
	switch {
	case created.Subject == "":
		return "A task needs a subject."
	case len(created.Description) > maxDescription:
		return fmt.Sprintf("The description is longer than %d bytes. Put the details in a file.", maxDescription)
	case created.Agent != creator.Def.Agent.Name && !slices.Contains(delegates, created.Agent):
		return fmt.Sprintf("You may not create tasks for agent %.80q. Leave agent out, or name one of %q.",
			created.Agent, delegates)
	case count >= most:
		return fmt.Sprintf("This workflow's agents have created %d tasks, which is the limit. Do the rest yourself.", most)
	case created.Depth > deepest:
		return fmt.Sprintf("Created tasks may nest %d levels deep, and this one would be deeper. Do it yourself.", deepest)
	}
	return ""
}

// amend changes a created task's definition. The stored value is replaced, so that the change is noticed.
func (r *Round) amend(change func(*statelog.Creation)) {
	created := *r.Created
	change(&created)
	r.Created = &created
}

// releaseChildren leaves to the runners the tasks that an agent has created.
func (p *pass) releaseChildren(creator *Round) {
	for _, child := range p.children(creator) {
		if !child.Created.Released {
			child.amend(func(created *statelog.Creation) { created.Released = true })
		}
	}
}

// claim begins a created task's attempt in the conversation of the agent that asks for it.
func (p *pass) claim(round, claimer *Round) {
	round.Attempt.ClaimedBy = claimer.ID
	p.newAttempt(round)
	round.outlook = outlook{wait: wait{kind: forClaimer, name: claimer.name()}}
	p.move(round, v1alpha1.Running, statelog.Transition{Cause: statelog.Started})
}

// unclaim makes a claimed round new again.
func (p *pass) unclaim(round *Round) {
	round.Attempt.ClaimedBy = ""
	round.Attempt.Started = time.Time{}
	round.outlook = outlook{}
	p.move(round, round.Phase, statelog.Transition{Cause: statelog.Unclaimed})
}

// serveStop serves TaskStop.
func (p *pass) serveStop(caller *Round, request Request) {
	round, objection := p.findCreated(request.TaskStop.TaskID)
	switch {
	case objection != "":
		p.refuse(caller, request, "%s", objection)
	case p.worksFor(caller, round):
		p.refuse(caller, request, "You cannot stop the task that you are working for.")
	default:
		if !round.isOver() {
			p.end(round, statelog.Stopped, Problem{v1alpha1.ReasonStopped, "stopped by the agent of " + caller.Name})
		}
		p.reply(caller, request, asJSON(p.listed(caller, round)))
	}
}

// worksFor reports whether a round is the other one, or descends from it.
func (p *pass) worksFor(round, other *Round) bool {
	for ; round != nil; round = p.creator(round) {
		if round == other {
			return true
		}
	}
	return false
}
