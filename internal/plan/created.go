package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

const (
	// maxDescription and maxSubject are the AgentTask's own limits.
	maxDescription = 256 << 10
	maxSubject     = 256
	reasonStopped  = "Stopped"
)

func (p *pass) create(creator *Task, r Request) {
	c := &Creation{By: creator.ID, Request: r.Key, Depth: 1, TaskCreate: *r.TaskCreate}
	c.Subject, c.ActiveForm = OneLine(c.Subject, maxSubject), OneLine(c.ActiveForm, maxSubject)
	c.Agent = cmp.Or(c.Agent, creator.Def.Agent.Name)
	if strings.TrimSpace(c.Description) == "" {
		c.Description = c.Subject
	}
	if creator.Created != nil {
		c.Depth += creator.Created.Depth
	}
	// A repeat is the same request in a conversation that went on in a new run, or the same words
	// for a task that has not ended.
	for _, t := range p.children(creator) {
		if t.Created.TaskCreate == c.TaskCreate && (t.Created.Request == r.Key || !t.Phase.Ended()) {
			p.reply(creator, r, asJSON(p.shortRow(creator, t)))
			return
		}
	}
	count := int32(0)
	for _, t := range p.Tasks {
		if t.Created != nil && t.Round == 1 && !t.Abandoned {
			count++
		}
	}
	spec, delegates := p.Spec, texts(creator.Def.Agent.DelegatesTo)
	most, deepest := cmp.Or(spec.MaxCreatedTasks, 200), cmp.Or(spec.MaxTaskDepth, 5)
	switch {
	case c.Subject == "":
		p.refuse(creator, r, "A task needs a subject.")
	case len(c.Description) > maxDescription:
		p.refuse(creator, r, "The description is longer than %d bytes. Put the details in a file.", maxDescription)
	case c.Agent != creator.Def.Agent.Name && !slices.Contains(delegates, c.Agent):
		p.refuse(creator, r, "You may not create tasks for agent %.80q. Leave agent out, or name one of %q.", c.Agent, delegates)
	case count >= most:
		p.refuse(creator, r, "This workflow's agents have created %d tasks, which is the limit. Do the rest yourself.", most)
	case c.Depth > deepest:
		p.refuse(creator, r, "Created tasks may nest %d levels deep, and this one would be deeper. Do it yourself.", deepest)
	default:
		p.Root.Created++
		t := &Task{TaskState: TaskState{Key: Key{strconv.Itoa(p.Root.Created), 1}, Born: p.now, Created: c}}
		p.add(t)
		p.define(t)
		p.reply(creator, r, asJSON(p.shortRow(creator, t)))
	}
}

// release leaves to the runners what an agent has created.
func (p *pass) release(creator *Task) {
	for _, t := range p.children(creator) {
		t.Released = cmp.Or(t.Released, p.now)
	}
}

func (t *Task) unclaim() { t.ClaimedBy, t.Started, t.derived = "", time.Time{}, false }

// changeable returns the task that a tool names if agents may change it, or else refuses the request.
func (p *pass) changeable(caller *Task, r Request, id string) *Task {
	t := p.find(caller, r, id)
	if t != nil && t.Created == nil {
		p.refuse(caller, r, "Task %s belongs to the workflow. Agents may change only tasks that agents created.", t.ID)
		return nil
	}
	return t
}

func (p *pass) stopTask(caller *Task, r Request) {
	t := p.changeable(caller, r, r.TaskStop.TaskID)
	switch {
	case t == nil:
	case p.descends(caller, t):
		p.refuse(caller, r, "You cannot stop the task that you are working for.")
	default:
		if !t.Phase.Ended() {
			p.end(t, Standing{v1alpha1.Cancelled, reasonStopped, "stopped by the agent of " + caller.Name})
		}
		p.reply(caller, r, asJSON(p.shortRow(caller, t)))
	}
}

// descends reports whether t is the ancestor, or was created by it however indirectly.
func (p *pass) descends(t, ancestor *Task) bool {
	return t == ancestor || t.Created != nil && p.descends(p.current[t.Created.By], ancestor)
}

// update serves TaskUpdate. It checks all of the call before it changes anything.
func (p *pass) update(caller *Task, r Request) (changed bool) {
	u := r.TaskUpdate
	if old := p.rounds[Key{u.TaskID, 1}]; u.Status == statusDeleted && old != nil && old.Created != nil && p.current[u.TaskID] == nil {
		p.reply(caller, r, asJSON(row{ID: u.TaskID, Status: statusDeleted}))
		return true
	}
	t := p.changeable(caller, r, u.TaskID)
	if t == nil {
		return true
	}
	if t.UID == "" && p.w.Obstacle == "" {
		return false // its AgentTask is being created, and a claim needs the UID
	}
	edges, ok := p.newEdges(caller, r, t)
	if !ok {
		return true
	}
	if objection := p.checkUpdate(caller, t, u, edges); objection != "" {
		p.refuse(caller, r, "%s", objection)
		return true
	}

	for id, blockers := range edges {
		p.amend(p.current[id], func(c *Creation) {
			c.BlockedBy = slices.Concat(c.BlockedBy, blockers)
			c.Added = slices.Concat(c.Added, slices.Repeat([]time.Time{p.now}, len(blockers)))
		})
	}
	if u.Subject+u.Description+u.ActiveForm != "" {
		p.amend(t, func(c *Creation) {
			c.Subject = cmp.Or(OneLine(u.Subject, maxSubject), c.Subject)
			c.ActiveForm = cmp.Or(OneLine(u.ActiveForm, maxSubject), c.ActiveForm)
			c.Description = cmp.Or(strings.TrimSpace(u.Description), c.Description)
		})
	}
	switch {
	case u.Status == statusDeleted:
		p.dropChildren(t)
		p.retire(t)
		t.Deleted = true
		p.reply(caller, r, asJSON(row{ID: t.ID, Subject: t.Def.Subject, Status: statusDeleted}))
		return true
	case t.ended():
	case releases(u):
		t.unclaim()
	case claims(u):
		if t.fresh() {
			p.begin(t)
			t.ClaimedBy, t.Stuck = caller.ID, time.Time{}
		}
		if u.Status == statusCompleted {
			p.finish(t, "", u.Output)
			p.completeFinished()
		}
	}
	p.reply(caller, r, asJSON(p.shortRow(caller, t)))
	return true
}

func releases(u *protocol.TaskUpdate) bool {
	return u.Status != statusCompleted && (u.Owner != nil && *u.Owner == "" || u.Owner == nil && u.Status == statusPending)
}

func claims(u *protocol.TaskUpdate) bool {
	return !releases(u) && (u.Owner != nil || u.Status == statusInProgress || u.Status == statusCompleted)
}

func (p *pass) amend(t *Task, change func(*Creation)) {
	c := *t.Created
	change(&c)
	t.Created = &c
	p.define(t)
}

// newEdges returns the blockers that an update would add, by the task that they would block.
func (p *pass) newEdges(caller *Task, r Request, t *Task) (map[string][]string, bool) {
	edges := map[string][]string{}
	add := func(blocked, blocker *Task) bool {
		switch {
		case blocked == nil || blocker == nil:
			return false
		case slices.Contains(blocked.Def.BlockedBy, blocker.ID) || slices.Contains(edges[blocked.ID], blocker.ID):
		default:
			edges[blocked.ID] = append(edges[blocked.ID], blocker.ID)
		}
		return true
	}
	for _, id := range r.TaskUpdate.AddBlockedBy {
		if !add(t, p.find(caller, r, id)) {
			return nil, false
		}
	}
	for _, id := range r.TaskUpdate.AddBlocks {
		if !add(p.changeable(caller, r, id), t) {
			return nil, false
		}
	}
	return edges, true
}

func (p *pass) checkUpdate(caller, t *Task, u *protocol.TaskUpdate, edges map[string][]string) (objection string) {
	if cycle := p.cycleWith(edges); cycle != "" {
		return fmt.Sprintf("That would close a cycle, in which each task waits for the next: %s. Nothing was changed.", cycle)
	}
	for _, other := range p.live() {
		if len(edges[other.ID]) > 0 && !other.fresh() {
			return fmt.Sprintf("Task %s is %s, so it can get no more blockers.", other.ID, status(other))
		}
	}
	var open []string
	for _, id := range slices.Concat(t.Def.BlockedBy, edges[t.ID]) {
		if b := p.current[id]; b != nil && !b.Passed {
			open = append(open, id)
		}
	}
	mine := t.ClaimedBy == caller.ID
	switch {
	case !slices.Contains([]string{"", statusPending, statusInProgress, statusCompleted, statusDeleted}, u.Status):
		return "status must be pending, in_progress, completed or deleted."
	case u.Owner != nil && *u.Owner != "" && *u.Owner != "self":
		return `owner must be "self" to claim the task, or "" to release it.`
	case len(u.Description) > maxDescription || len(u.Output) > protocol.MaxOutput:
		return fmt.Sprintf("A description may have %d bytes, and an output %d.", maxDescription, protocol.MaxOutput)
	case u.Output != "" && u.Status != statusCompleted:
		return `output goes with status "completed".`
	case u.Status == statusDeleted && p.descends(caller, t):
		return "You cannot delete the task that you are working for."
	case u.Status == statusDeleted, !claims(u) && !releases(u):
	case t == caller:
		return "That is the task you were given. It ends when you give your final answer."
	case t.Phase.Ended() && (!mine || u.Status != statusCompleted):
		return fmt.Sprintf("Task %s is %s already.", t.ID, status(t))
	case t.started() && !mine:
		return fmt.Sprintf("Task %s is already claimed by %s.", t.ID, p.shortRow(caller, t).Owner)
	case claims(u) && t.fresh() && len(open) > 0:
		return fmt.Sprintf("Task %s is blocked by %s, which must complete first.", t.ID, strings.Join(open, ", "))
	case claims(u) && t.UID == "":
		return "The task's object could not be created: " + p.w.Obstacle
	}
	return ""
}
