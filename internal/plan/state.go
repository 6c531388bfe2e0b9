// Package plan is Belay's state machine: a scope's state and what the controller observed go in,
// and the next steps come out. It does no I/O and has no clock.
//
// A scope is a workflow, or a lone task with the tasks that it creates. Its State is the reduction
// of the Changes in its journal.
package plan

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// Key names one round of one task within its scope.
type Key struct {
	// ID is the task's name in the workflow, LoneID, or a number for a task that an agent created.
	ID    string `json:"id"`
	Round int32  `json:"round"`
}

// LoneID is the ID of a lone task in its own scope.
const LoneID = "main"

// Standing is a phase with its explanation.
type Standing struct {
	Phase   v1alpha1.Phase `json:"phase,omitempty"`
	Reason  string         `json:"reason,omitempty"`
	Message string         `json:"message,omitempty"`
}

// Clock measures the time that counts against a timeout.
type Clock struct {
	Spent time.Duration `json:"spent,omitempty"`
	// Since is set while the clock runs.
	Since time.Time `json:"since,omitzero"`
}

func (c *Clock) read(now time.Time) time.Duration {
	if c.Since.IsZero() {
		return c.Spent
	}
	return c.Spent + now.Sub(c.Since)
}

func (c *Clock) run(running bool, now time.Time) {
	if running && c.Since.IsZero() {
		c.Since = now
	} else if !running {
		*c = Clock{Spent: c.read(now)}
	}
}

// TaskState is all that is journaled of a round. What its pointers lead to is never changed, only
// replaced, so that == finds what a pass has touched.
type TaskState struct {
	Key
	Standing
	// Name and UID are the AgentTask's, once it exists.
	Name string    `json:"name,omitempty"`
	UID  types.UID `json:"uid,omitempty"`
	// Announced is the phase that the last Event told of.
	Announced v1alpha1.Phase `json:"announced,omitempty"`
	// Hash is that of the definition which this round runs.
	Hash string `json:"hash,omitempty"`

	// A round that has not Started has a derived phase, and may come back from Skipped or Cancelled.
	// One that has Ended never changes its phase again.
	Born    time.Time `json:"born,omitzero"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// Retired is when the round stopped being its task's current one.
	Retired time.Time `json:"retired,omitzero"`
	// Abandoned rounds were undone by a rewind, or dropped with the conversation that created them.
	Abandoned bool `json:"abandoned,omitempty"`
	// Deleted rounds have no AgentTask any more.
	Deleted bool `json:"deleted,omitempty"`

	Attempt int32  `json:"attempt,omitempty"`
	RunID   string `json:"runID,omitempty"`
	Retries int32  `json:"retries,omitempty"`
	// RetryAt is set between a failed attempt and the next.
	RetryAt time.Time `json:"retryAt,omitzero"`
	Clock   Clock     `json:"clock,omitzero"`
	// From is where the conversation comes from, if it does not start afresh.
	From *Origin `json:"from,omitempty"`

	Lease  Lease `json:"lease,omitzero"`
	Leases int32 `json:"leases,omitempty"`
	// Losses counts the runners lost since Progress last grew, and Loss is the last one's cause
	// until the task has resumed.
	Losses   int32  `json:"losses,omitempty"`
	Progress int64  `json:"progress,omitempty"`
	Loss     string `json:"loss,omitempty"`
	// Stuck is since when the task has had a slot but no runner.
	Stuck time.Time `json:"stuck,omitzero"`

	// Question is open while set. Questions counts them, and Answer is the last one seen.
	Question  *v1alpha1.Question `json:"question,omitempty"`
	Questions int32              `json:"questions,omitempty"`
	Answer    *v1alpha1.Answer   `json:"answer,omitempty"`
	// WaitUntil ends a wait in TaskOutput.
	WaitUntil time.Time `json:"waitUntil,omitzero"`

	// Finished is true once the agent has given its result. The task ends when those it created have.
	Finished bool   `json:"finished,omitempty"`
	Outcome  string `json:"outcome,omitempty"`
	// Output is the start of the output.
	Output   string `json:"output,omitempty"`
	TimedOut bool   `json:"timedOut,omitempty"`
	// Interrupted rounds were cancelled by the end of the workflow or of their creator, and go on in
	// a new round if that end is undone.
	Interrupted bool `json:"interrupted,omitempty"`

	// Passed: the task's end let its dependents start. Fired: it took a row of the table instead.
	// With neither, its end stops them, and is judged again whenever the table changes.
	Passed bool    `json:"passed,omitempty"`
	Fired  *Firing `json:"fired,omitempty"`
	// Forgiven firings no longer count against their row's limit.
	Forgiven bool  `json:"forgiven,omitempty"`
	Lead     *Lead `json:"lead,omitempty"`
	// Unneeded marks an on-demand task that no row can lead to any more.
	Unneeded bool `json:"unneeded,omitempty"`
	// Previous is the last round that gave a result.
	Previous Key `json:"previous,omitzero"`
	// Seen is the round of each of a lone task's blockers when it started.
	Seen *map[types.UID]int32 `json:"seen,omitempty"`

	Created *Creation `json:"created,omitempty"`
	// Released is when the creator left the task to the runners.
	Released time.Time `json:"releasedAt,omitzero"`
	// ClaimedBy is the ID of the task whose agent does this one in its own conversation.
	ClaimedBy string `json:"claimedBy,omitempty"`
}

// Lease is a runner's hold on a task.
type Lease struct {
	ID     string    `json:"id"`
	Pod    string    `json:"pod"`
	PodUID types.UID `json:"podUID"`
	// Approvals is the agent's requireApproval as the runner was told it.
	Approvals string `json:"approvals,omitempty"`
}

// Origin is a point in an earlier run, which may itself have gone on from another.
type Origin struct {
	protocol.Origin
	Round   Key     `json:"round"`
	Earlier *Origin `json:"earlier,omitempty"`
}

// Firing is a row of the table being taken.
type Firing struct {
	v1alpha1.Transition
	Number int       `json:"number"`
	At     time.Time `json:"at"`
}

// Lead says how transitions have led to a round.
type Lead struct {
	At time.Time `json:"at"`
	// SentBy are the rounds whose rows led straight here. An on-demand task needs one to run.
	SentBy []Key `json:"sentBy,omitempty"`
	// Excused are the firings that this round follows from, and which so do not skip it.
	Excused []int `json:"excused,omitempty"`
	// Before is the lead that this one replaced on the same round.
	Before *Lead `json:"before,omitempty"`
}

// Creation is the definition of a task that an agent created.
type Creation struct {
	// By is the creator's ID, and Request the key under which it asked.
	By      string `json:"by"`
	Request string `json:"request"`
	Depth   int32  `json:"depth"`
	protocol.TaskCreate
	// BlockedBy only grows, and Added is when each of them was.
	BlockedBy []string    `json:"blockedBy,omitempty"`
	Added     []time.Time `json:"added,omitempty"`
}

// RootState is all that is journaled of the scope as a whole.
type RootState struct {
	Standing
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	Clock   Clock     `json:"clock,omitzero"`
	// Halt is an end from outside the graph. It stands until a retry, a rewind or an edit.
	Halt Standing `json:"halt,omitzero"`
	// Firings and Created are the last numbers given out.
	Firings int `json:"firings,omitempty"`
	Created int `json:"created,omitempty"`
	// Request is the last one acknowledged.
	Request   *v1alpha1.RequestStatus `json:"request,omitempty"`
	Workspace WorkspaceState          `json:"workspace,omitzero"`
}

// Change is one state record of the journal. One of its fields is set.
type Change struct {
	Spec *Source    `json:"spec,omitempty"`
	Root *RootState `json:"root,omitempty"`
	Task *TaskState `json:"task,omitempty"`
}

// Task is a round.
type Task struct {
	TaskState
	// Saved is the state before the last pass.
	Saved TaskState
	// Open are the names of the blockers that the task still waits for.
	Open []string
	// Def is nil for a retired round whose task is no longer in the spec.
	Def *Def

	// What follows is derived anew in each pass.
	derived bool
	// cuts are the rounds whose ends skip this one.
	cuts []*Task
	// wait is what keeps the task from using a runner, if anything besides its blockers does.
	wait Standing
	// ready: the task needs only a slot and a runner.
	ready bool
}

// State is a scope's state. After an error between Decide and the commit, it must be thrown away.
type State struct {
	Root RootState
	// Spec is the last one that was valid.
	Spec *Spec
	// Tasks are all rounds, in the order of their birth.
	Tasks []*Task

	rounds   map[Key]*Task
	current  map[string]*Task
	requests map[string]bool
}

// Reduce returns the state that a journal's changes lead to.
func Reduce(changes []Change) (*State, error) {
	s := &State{rounds: map[Key]*Task{}, current: map[string]*Task{}, requests: map[string]bool{}}
	var source *Source
	for _, c := range changes {
		switch {
		case c.Spec != nil:
			source = c.Spec
		case c.Root != nil:
			if s.Root = *c.Root; s.Root.Request != nil {
				s.requests[s.Root.Request.ID] = true
			}
		case c.Task != nil && s.rounds[c.Task.Key] != nil:
			s.rounds[c.Task.Key].TaskState = *c.Task
		case c.Task != nil:
			s.add(&Task{TaskState: *c.Task})
		}
	}
	clear(s.current)
	for _, t := range s.Tasks {
		if t.Retired.IsZero() {
			s.current[t.ID] = t
		}
	}
	if source != nil {
		// It is not validated again: a rule added since must not void a running workflow.
		spec, err := build(*source)
		if err != nil {
			return nil, fmt.Errorf("reading the journaled spec: %w", err)
		}
		s.use(spec)
	}
	return s, nil
}

func (s *State) add(t *Task) {
	s.Tasks = append(s.Tasks, t)
	s.rounds[t.Key] = t
	s.current[t.ID] = t
}

// use makes spec the one that defines the tasks.
func (s *State) use(spec *Spec) {
	s.Spec = spec
	for _, t := range s.Tasks {
		s.define(t)
	}
}

func (s *State) define(t *Task) {
	if c := t.Created; c == nil {
		t.Def = s.Spec.defs[t.ID]
	} else if t.Def = nil; s.Spec.Agents[c.Agent] != nil {
		t.Def = &Def{ID: t.ID, Agent: s.Spec.Agents[c.Agent], BlockedBy: c.BlockedBy,
			Work: v1alpha1.Work{Subject: c.Subject, Description: c.Description, ActiveForm: c.ActiveForm}}
		if root := s.Spec.defs[s.declared(t)]; root != nil {
			t.Def.Timeout, t.Def.Retries, t.Def.RetryBackoff = root.Timeout, root.Retries, root.RetryBackoff
		}
	}
}

// declared returns the ID of the workflow's task that t is, or descends from.
func (s *State) declared(t *Task) string {
	for t.Created != nil {
		t = s.rounds[Key{t.Created.By, 1}]
	}
	return t.ID
}

// Current returns the round that stands for a task, or nil.
func (s *State) Current(id string) *Task { return s.current[id] }

// Round returns a round, or nil.
func (s *State) Round(key Key) *Task { return s.rounds[key] }

// live returns the current rounds in the order of their birth.
func (s *State) live() []*Task {
	return slices.DeleteFunc(slices.Clone(s.Tasks), func(t *Task) bool { return !t.Retired.IsZero() })
}

// Blockers returns the current rounds of the tasks that t is blocked by.
func (s *State) Blockers(t *Task) []*Task {
	blockers := make([]*Task, 0, len(t.Def.BlockedBy))
	for _, id := range t.Def.BlockedBy {
		if b := s.current[id]; b != nil {
			blockers = append(blockers, b)
		}
	}
	return blockers
}

// children returns the current tasks that t's agent created.
func (s *State) children(t *Task) (children []*Task) {
	if s.Root.Created == 0 {
		return nil
	}
	for _, c := range s.Tasks {
		if c.Created != nil && c.Created.By == t.ID && c.Retired.IsZero() {
			children = append(children, c)
		}
	}
	return children
}

func (t *TaskState) started() bool { return !t.Started.IsZero() }
func (t *TaskState) ended() bool   { return !t.Ended.IsZero() }
func (t *TaskState) leased() bool  { return t.Lease.ID != "" }

// fresh reports whether the round is yet to be used, so that a new one would gain nothing.
func (t *TaskState) fresh() bool { return !t.started() && !t.ended() }

// Event returns what the round ended with, or "" if it did not run to an end.
func (t *TaskState) Event() string {
	switch {
	case t.Phase == v1alpha1.Completed && t.Outcome != "":
		return t.Outcome
	case t.Phase == v1alpha1.Completed:
		return v1alpha1.EventDone
	case t.Phase == v1alpha1.Failed && t.TimedOut:
		return v1alpha1.EventTimeout
	case t.Phase == v1alpha1.Failed:
		return v1alpha1.EventFailed
	}
	return ""
}
