package viewmodel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
)

// Step is one transition of a task or, without a Key, of the whole workflow.
type Step struct {
	Time time.Time `json:"time"`
	plan.Key
	// Task is the AgentTask's name.
	Task    string `json:"task,omitempty"`
	Attempt int32  `json:"attempt,omitempty"`
	RunID   string `json:"runID,omitempty"`
	// A step with a Reason and no Phase changed the work from outside: an edit or a request.
	plan.Standing
	// Input is set where an attempt starts.
	Input  *Input           `json:"input,omitempty"`
	Answer *v1alpha1.Answer `json:"answer,omitempty"`
	// Event and Output are set where a round ends, and Transition if that took a row of the table.
	Event      string               `json:"event,omitempty"`
	Output     string               `json:"output,omitempty"`
	Transition *v1alpha1.Transition `json:"transition,omitempty"`
	// Abandoned is true if the round was undone later.
	Abandoned bool `json:"abandoned,omitempty"`

	// began is the moment of the decision that started the round, if this step did.
	began time.Time
}

// Input is what an attempt was handed. It names AgentTasks, whose outputs are in earlier Steps.
type Input struct {
	Description string                   `json:"description"`
	Inputs      map[string]v1alpha1.Text `json:"inputs,omitempty"`
	Upstream    []string                 `json:"upstream,omitempty"`
	Feedback    []string                 `json:"feedback,omitempty"`
	// From is set if the attempt goes on with an earlier conversation.
	From *protocol.Origin `json:"from,omitempty"`
}

// History collects a scope's state and output records. Its zero value is empty.
type History struct {
	changes []plan.Change
	times   []time.Time
	outputs map[string]string
}

// Add takes the next records of either kind.
func (h *History) Add(records []protocol.Record) error {
	for _, r := range records {
		switch r.Kind {
		case protocol.RecordState:
			change, err := Decode[plan.Change](r)
			if err != nil {
				return err
			}
			h.changes, h.times = append(h.changes, change), append(h.times, r.Time)
		case protocol.RecordOutput:
			output, err := Decode[protocol.Output](r)
			if err != nil {
				return err
			}
			if h.outputs == nil {
				h.outputs = map[string]string{}
			}
			h.outputs[r.RunID] = output.Text
		}
	}
	return nil
}

// Decode returns a record's data.
func Decode[T any](r protocol.Record) (data T, err error) {
	if err = json.Unmarshal(r.Data, &data); err != nil {
		err = fmt.Errorf("record %d of the journal cannot be read; is the plugin as new as the manager? %w", r.ID, err)
	}
	return data, err
}

// State returns where the history has led.
func (h *History) State() (*plan.State, error) { return plan.Reduce(h.changes) }

// Steps returns every transition, in order.
func (h *History) Steps() []Step {
	w := walk{History: h, steps: []Step{}, last: map[plan.Key]*plan.TaskState{}, final: map[plan.Key]*plan.TaskState{},
		current: map[string]plan.Key{}, ends: map[plan.Key]*v1alpha1.Transition{}}
	for _, c := range h.changes {
		if c.Task != nil {
			w.final[c.Task.Key] = c.Task
			if c.Task.Fired != nil {
				w.ends[c.Task.Key] = &c.Task.Fired.Transition
			}
		}
	}
	for i, c := range h.changes {
		switch at := h.times[i]; {
		case c.Spec != nil:
			w.edit(at, c.Spec)
		case c.Root != nil:
			w.root(at, c.Root)
		case c.Task != nil:
			w.task(at, c.Task)
		}
	}
	return w.steps
}

// walk is one reading of a History from its start.
type walk struct {
	*History
	steps []Step

	spec        *plan.Source
	defs        map[string]v1alpha1.WorkflowTask
	lastRoot    plan.RootState
	last, final map[plan.Key]*plan.TaskState
	current     map[string]plan.Key
	ends        map[plan.Key]*v1alpha1.Transition
}

func (w *walk) edit(at time.Time, spec *plan.Source) {
	step := Step{Time: at, Standing: plan.Standing{Reason: "Edited"}}
	if w.spec == nil {
		step.Reason = "Applied"
	}
	w.steps, w.spec, w.defs = append(w.steps, step), spec, map[string]v1alpha1.WorkflowTask{}
	for _, task := range spec.Tasks {
		w.defs[string(task.Name)] = task
	}
}

func (w *walk) root(at time.Time, now *plan.RootState) {
	was := w.lastRoot
	w.lastRoot = *now
	if r := now.Request; r != nil && (was.Request == nil || was.Request.ID != r.ID) {
		s := plan.Standing{Reason: "Requested", Message: r.ID}
		if r.Refusal != "" {
			s = plan.Standing{Reason: "RequestRefused", Message: r.ID + ": " + r.Refusal}
		}
		w.steps = append(w.steps, Step{Time: at, Standing: s})
	}
	// A lone task's phase is that of its round, unless its spec is at fault.
	if now.Phase != was.Phase && (w.spec == nil || !w.spec.Lone || now.Reason == plan.ReasonInvalid) {
		w.steps = append(w.steps, Step{Time: at, Standing: now.Standing})
	}
}

func (w *walk) task(at time.Time, t *plan.TaskState) {
	was, final := cmp.Or(w.last[t.Key], &plan.TaskState{}), w.final[t.Key]
	if w.last[t.Key] = t; t.Retired.IsZero() {
		w.current[t.ID] = t.Key
	}
	lost := t.Loss != "" && was.Loss == ""
	if t.Phase == was.Phase && t.Attempt == was.Attempt && t.Questions == was.Questions && t.Retries == was.Retries && !lost {
		return
	}
	step := Step{Time: at, Key: t.Key, Task: final.Name, Standing: t.Standing, Answer: answered(was, t), Abandoned: final.Abandoned}
	if lost {
		step.Reason, step.Message = "RunnerLost", t.Loss
	}
	if t.RunID != "" {
		step.Attempt, step.RunID = t.Attempt, t.RunID
	}
	if t.RunID != was.RunID {
		step.Input = w.input(t)
		if was.Started.IsZero() {
			step.began = t.Started
		}
	}
	position := len(w.steps)
	if step.Event = t.Event(); step.Event != "" {
		step.Transition = w.ends[t.Key]
		if t.Finished {
			step.Output = cmp.Or(w.outputs[t.RunID], t.Output)
		}
		// One decision is journaled task by task, so what this end let start may have come first.
		for i := len(w.steps) - 1; i >= 0 && !w.steps[i].Time.Before(t.Ended.Truncate(time.Microsecond)); i-- {
			if s := w.steps[i]; s.began.Equal(t.Ended) && s.Input.handed(step.Task) {
				position, step.Time = i, s.Time
			}
		}
	}
	w.steps = slices.Insert(w.steps, position, step)
}

func (in *Input) handed(task string) bool {
	return slices.Contains(in.Upstream, task) || slices.Contains(in.Feedback, task)
}

// answered returns the answer that closed a question between two states of a round.
func answered(was, now *plan.TaskState) *v1alpha1.Answer {
	closed := was.Question != nil && (now.Question == nil || now.Question.ID != was.Question.ID)
	if closed && now.Answer != nil && (was.Answer == nil || *was.Answer != *now.Answer) {
		return now.Answer
	}
	return nil
}

func (w *walk) input(t *plan.TaskState) *Input {
	def := w.defs[t.ID]
	in := &Input{Description: def.Description}
	if w.spec != nil {
		in.Inputs = w.spec.Inputs
		if t.ID == plan.LoneID {
			in.Upstream = slices.Clone(w.spec.External)
		}
	}
	upstream := func(id string) {
		if blocker := w.final[w.current[id]]; blocker != nil {
			in.Upstream = append(in.Upstream, blocker.Name)
		}
	}
	for _, id := range def.BlockedBy {
		upstream(string(id))
	}
	if t.Created != nil {
		in.Description = t.Created.Description
		for _, id := range t.Created.BlockedBy {
			upstream(id)
		}
	}
	if t.Lead != nil {
		for _, key := range t.Lead.SentBy {
			in.Feedback = append(in.Feedback, w.final[key].Name)
		}
	}
	if t.From != nil {
		in.From = &t.From.Origin
	}
	return in
}

// TaskOfRun returns the name of the AgentTask that a run belongs to.
func (h *History) TaskOfRun(run string) string {
	for _, c := range h.changes {
		if c.Task != nil && c.Task.RunID == run {
			return c.Task.Name
		}
	}
	return ""
}
