package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"belay.dev/belay/internal/protocol"
)

// listing is a task as the task tools show it to a model.
type listing struct {
	ID          string   `json:"id"`
	Subject     string   `json:"subject"`
	Status      string   `json:"status"`
	Owner       string   `json:"owner,omitempty"`
	BlockedBy   []string `json:"blockedBy"`
	Blocks      []string `json:"blocks,omitempty"`
	Description string   `json:"description,omitempty"`
	ActiveForm  string   `json:"activeForm,omitempty"`
	Agent       string   `json:"agent,omitempty"`
	Outcome     string   `json:"outcome,omitempty"`
	Message     string   `json:"message,omitempty"`
}

// The statuses and the owners that models know.
const (
	statusPending    = "pending"
	statusInProgress = "in_progress"
	statusCompleted  = "completed"
	statusDeleted    = "deleted"

	ownerSelf   = "self"
	ownerRunner = "runner"
)

func toolStatus(round *Round) string {
	switch {
	case round.isOver():
		return strings.ToLower(string(round.phaseAhead()))
	case round.hasStarted():
		return statusInProgress
	}
	return statusPending
}

// listed returns the short form of a task, as the agent of the viewer sees it.
func (p *pass) listed(viewer, round *Round) listing {
	const subjectLength = 80
	l := listing{ID: round.ID, Subject: round.Def.Subject, Status: toolStatus(round), BlockedBy: []string{}}
	if l.Subject == "" {
		l.Subject = OneLine(round.Def.Description, subjectLength)
	}
	switch claimer := round.Attempt.ClaimedBy; {
	case round == viewer || claimer == viewer.ID:
		l.Owner = ownerSelf
	case claimer != "":
		l.Owner = claimer
	case l.Status == statusInProgress:
		l.Owner = ownerRunner
	}
	for _, blocker := range p.Blockers(round) {
		if !blocker.isOver() {
			l.BlockedBy = append(l.BlockedBy, blocker.ID)
		}
	}
	return l
}

func asJSON[T listing | []listing](v T) protocol.Reply {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // A listing holds only strings.
	return protocol.Reply{Text: strings.TrimSpace(out.String())}
}

// findTask returns the task that a tool names, or else what to tell the model. The tools show tasks by their
// IDs, so the name of an AgentTask counts only where it is no ID.
func (p *pass) findTask(reference string) (found *Round, objection string) {
	reference = strings.TrimPrefix(reference, "#")
	if round := p.current[reference]; round != nil {
		return round, ""
	}
	for round := range p.currentRounds() {
		if round.Name == reference && reference != "" {
			return round, ""
		}
	}
	return nil, fmt.Sprintf("There is no task %.80q. TaskList shows the ids.", reference)
}

// findCreated is findTask for a tool that changes the task.
func (p *pass) findCreated(reference string) (found *Round, objection string) {
	round, objection := p.findTask(reference)
	if round != nil && (round.Created == nil || round.IsItem()) {
		return nil, fmt.Sprintf("Task %s belongs to the workflow. Agents may change only tasks that agents created.",
			round.ID)
	}
	return round, objection
}

// serveList serves TaskList. It leaves out the items of others, which may be thousands.
func (p *pass) serveList(caller *Round, request Request) {
	var all []listing
	for round := range p.currentRounds() {
		if !round.IsItem() || p.worksFor(caller, round) {
			all = append(all, p.listed(caller, round))
		}
	}
	p.reply(caller, request, asJSON(all))
}

// serveGet serves TaskGet.
func (p *pass) serveGet(caller *Round, request Request) {
	round, objection := p.findTask(request.TaskGet.TaskID)
	if objection != "" {
		p.refuse(caller, request, "%s", objection)
		return
	}
	full := p.listed(caller, round)
	full.Description = round.Def.Description
	full.ActiveForm = round.Def.ActiveForm
	full.Outcome = round.Result.Outcome
	full.Message = p.statusOf(round).Message
	if round.Def.Agent != nil {
		full.Agent = round.Def.Agent.Name
	}
	full.BlockedBy = []string{}
	for _, blocker := range p.Blockers(round) {
		full.BlockedBy = append(full.BlockedBy, blocker.ID)
	}
	for other := range p.currentRounds() {
		if slices.Contains(other.Def.BlockedBy, round.ID) {
			full.Blocks = append(full.Blocks, other.ID)
		}
	}
	p.reply(caller, request, asJSON(full))
}

// serveOutput serves TaskOutput.
func (p *pass) serveOutput(caller *Round, request Request) {
	args := request.TaskOutput
	round, objection := p.findTask(args.TaskID)
	if objection != "" {
		p.refuse(caller, request, "%s", objection)
		return
	}
	text := fmt.Sprintf("Task %s is %s.", round.ID, toolStatus(round))
	switch {
	case round.completed():
		if round.Result.Outcome != "" {
			text += " Its outcome is " + round.Result.Outcome + "."
		}
		p.reply(caller, request, protocol.Reply{Text: text, OutputOf: round.Attempt.RunID})
	case round.isOver():
		text += " " + explain(p.statusOf(round))
		if round.failed() && round.Created != nil && !round.IsItem() {
			text += "\nIts creator fails too, unless it is deleted with TaskUpdate."
		}
		p.reply(caller, request, protocol.Reply{Text: text, IsError: true, FailedRun: round.Attempt.RunID})
	case args.Block != nil && !*args.Block:
		p.reply(caller, request, protocol.Reply{Text: text})
	case !caller.Attempt.Held.Until.IsZero() && p.due(caller.Attempt.Held.Until):
		p.reply(caller, request, protocol.Reply{Text: text + " The wait timed out."})
	default:
		p.awaitOutput(caller, request, round)
	}
}

// awaitOutput holds a TaskOutput. The caller's own created tasks are left to the runners meanwhile.
func (p *pass) awaitOutput(caller *Round, request Request, awaited *Round) {
	held := &caller.Attempt.Held
	if held.Request != request.ID {
		if cycle := p.cycleWith(edges{caller.ID: {awaited.ID}}); cycle != "" {
			p.refuse(caller, request, "Task %s cannot end while you wait for it: %s.", awaited.ID, cycle)
			return
		}
		p.releaseChildren(caller)
	}
	if timeout := request.TaskOutput.Timeout; timeout > 0 && held.Until.IsZero() {
		const longest = 1 << 40 // More milliseconds would overflow a Duration.
		held.Until = p.now.Add(time.Duration(min(timeout, longest)) * time.Millisecond)
		p.wakeAt(held.Until)
	}
	p.hold(caller, request, wait{kind: forOutput, name: awaited.name()})
}
