package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// row is a task as the task tools show it.
type row struct {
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

// The statuses that models know.
const (
	statusPending    = "pending"
	statusInProgress = "in_progress"
	statusCompleted  = "completed"
	statusDeleted    = "deleted"
)

func status(t *Task) string {
	switch {
	case t.Phase.Ended():
		return strings.ToLower(string(t.Phase))
	case t.started():
		return statusInProgress
	}
	return statusPending
}

func (p *pass) shortRow(viewer, t *Task) row {
	r := row{ID: t.ID, Subject: t.Def.Subject, Status: status(t), Owner: t.ClaimedBy, BlockedBy: []string{}}
	if r.Subject == "" {
		r.Subject = OneLine(t.Def.Description, 80)
	}
	if t == viewer || t.ClaimedBy == viewer.ID {
		r.Owner = "self"
	} else if r.Status == statusInProgress && r.Owner == "" {
		r.Owner = "runner"
	}
	for _, b := range p.Blockers(t) {
		if !b.Phase.Ended() {
			r.BlockedBy = append(r.BlockedBy, b.ID)
		}
	}
	return r
}

func asJSON[T row | []row](v T) protocol.Reply {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // rows hold only strings
	return protocol.Reply{Text: strings.TrimSpace(out.String())}
}

// find returns the task that a tool names, by its ID or its AgentTask, or else refuses the request.
func (p *pass) find(caller *Task, r Request, id string) *Task {
	id = strings.TrimPrefix(id, "#")
	if t := p.current[id]; t != nil {
		return t
	}
	for _, t := range p.current {
		if t.Name == id && id != "" {
			return t
		}
	}
	p.refuse(caller, r, "There is no task %.80q. TaskList shows the ids.", id)
	return nil
}

func (p *pass) list(caller *Task, r Request) {
	var rows []row
	for _, t := range p.live() {
		rows = append(rows, p.shortRow(caller, t))
	}
	p.reply(caller, r, asJSON(rows))
}

func (p *pass) get(caller *Task, r Request) {
	t := p.find(caller, r, r.TaskGet.TaskID)
	if t == nil {
		return
	}
	full := p.shortRow(caller, t)
	full.Description, full.ActiveForm, full.Outcome, full.Message = t.Def.Description, t.Def.ActiveForm, t.Outcome, t.Message
	if t.Def.Agent != nil {
		full.Agent = t.Def.Agent.Name
	}
	full.BlockedBy = []string{}
	for _, b := range p.Blockers(t) {
		full.BlockedBy = append(full.BlockedBy, b.ID)
	}
	for _, other := range p.live() {
		if slices.Contains(other.Def.BlockedBy, t.ID) {
			full.Blocks = append(full.Blocks, other.ID)
		}
	}
	p.reply(caller, r, asJSON(full))
}

const reasonAwaiting = "WaitingForOutput"

// output serves TaskOutput. Waiting leaves the caller's unclaimed tasks to the runners.
func (p *pass) output(caller *Task, r Request) (changed bool) {
	args := r.TaskOutput
	t := p.find(caller, r, args.TaskID)
	if t == nil {
		return true
	}
	head := fmt.Sprintf("Task %s is %s.", t.ID, status(t))
	switch {
	case t.Phase == v1alpha1.Completed:
		if t.Outcome != "" {
			head += " Its outcome is " + t.Outcome + "."
		}
		p.reply(caller, r, protocol.Reply{Text: head, OutputOf: t.RunID})
	case t.failed() && t.Created != nil:
		text := head + " " + explain(t.Standing) + "\nIts creator fails too, unless it is deleted with TaskUpdate."
		p.reply(caller, r, protocol.Reply{Text: text, IsError: true, FailedRun: t.RunID})
	case t.Phase.Ended():
		p.reply(caller, r, protocol.Reply{Text: head + " " + explain(t.Standing), IsError: true, FailedRun: t.RunID})
	case args.Block != nil && !*args.Block:
		p.reply(caller, r, protocol.Reply{Text: head})
	default:
		if caller.leased() { // otherwise it has been waiting, and was checked then
			if cycle := p.cycleWith(map[string][]string{caller.ID: {t.ID}}); cycle != "" {
				p.refuse(caller, r, "Task %s cannot end while you wait for it: %s.", t.ID, cycle)
				return true
			}
		}
		if caller.WaitUntil.IsZero() && args.Timeout > 0 {
			caller.WaitUntil = p.now.Add(time.Duration(min(args.Timeout, 1<<40)) * time.Millisecond)
		}
		if !caller.WaitUntil.IsZero() && p.due(caller.WaitUntil) {
			p.reply(caller, r, protocol.Reply{Text: head + " The wait timed out."})
			return true
		}
		if caller.wait.Phase == "" {
			p.release(caller)
		}
		return p.hold(caller, Standing{v1alpha1.Running, reasonAwaiting, "waiting for the output of " + p.nameOf(t)})
	}
	return true
}

// cycleWith returns the cycle that more edges would close, or "". A task waits for its blockers
// and for the tasks that it created.
func (p *pass) cycleWith(more map[string][]string) string {
	edges := map[string][]string{}
	var starts []string
	for _, t := range p.live() {
		if len(more[t.ID]) > 0 {
			starts = append(starts, t.ID)
		}
		if t.Created != nil && !t.Phase.Ended() {
			edges[t.Created.By] = append(edges[t.Created.By], t.ID)
		}
		edges[t.ID] = slices.Concat(more[t.ID], t.Def.BlockedBy, edges[t.ID])
	}
	_, cycle := sortTopologically(starts, func(id string) []string { return edges[id] })
	return strings.Join(cycle, " -> ")
}
