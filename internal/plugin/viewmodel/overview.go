package viewmodel

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/statelog"
)

// Overview is a workflow or a lone task as a graph.
type Overview struct {
	Summary
	// Tasks are in the order of their Depth.
	Tasks       []*Task               `json:"tasks"`
	Transitions []v1alpha1.Transition `json:"transitions,omitempty"`
	// Warning says why the overview lacks what the journal adds.
	Warning string `json:"warning,omitempty"`
	// Root is the object that is shown.
	Root client.Object `json:"-"`
}

// Task is a node of an Overview.
type Task struct {
	// ID is the task's name in the workflow, statelog.LoneID, a number for a task that an agent created, or a
	// fan-out's name, a dot and a number for an item.
	ID        string   `json:"id"`
	Title     string   `json:"title"`
	Agent     string   `json:"agent,omitempty"`
	Human     bool     `json:"human,omitempty"`
	OnDemand  bool     `json:"onDemand,omitempty"`
	BlockedBy []string `json:"blockedBy,omitempty"`
	// FanOut marks a task with forEach. Its items have it as their CreatedBy.
	FanOut  bool `json:"fanOut,omitempty"`
	Finally bool `json:"finally,omitempty"`
	// CreatedBy is otherwise known only from the journal.
	CreatedBy string `json:"createdBy,omitempty"`
	// Depth is the length of the longest chain of blockers and creators.
	Depth int `json:"depth"`
	// Tokens and Cost are those of all rounds.
	Tokens int64   `json:"tokens,omitempty"`
	Cost   float64 `json:"cost,omitempty"`
	// Rounds are in order. There are none until the task has its AgentTask.
	Rounds []Round `json:"rounds"`
}

// Round is one round of a Task.
type Round struct {
	Summary
	Round      int32              `json:"round"`
	Attempt    int32              `json:"attempt,omitempty"`
	RunID      string             `json:"runID,omitempty"`
	Subject    string             `json:"subject,omitempty"`
	Outcome    string             `json:"outcome,omitempty"`
	Question   *v1alpha1.Question `json:"question,omitempty"`
	AnsweredBy string             `json:"answeredBy,omitempty"`
	Superseded bool               `json:"superseded,omitempty"`
	// Abandoned is known only from the journal.
	Abandoned bool `json:"abandoned,omitempty"`
	// Activity is known only from the manager, and only while the round runs.
	Activity *livetext.Activity `json:"activity,omitempty"`
}

// Current returns the round that stands for the task. After a rewind it need not be the last.
func (t *Task) Current() Round {
	for _, r := range slices.Backward(t.Rounds) {
		if !r.Superseded {
			return r
		}
	}
	return Round{Phase: v1alpha1.Pending}
}

// NewOverview lays out a workflow or a lone task with the AgentTasks that it owns.
func NewOverview(root client.Object, owned []*v1alpha1.AgentTask) *Overview {
	o := &Overview{Summary: Summarize(root), Root: root}
	// idOf gives the ID of the task that an AgentTask is a round of.
	idOf := map[string]string{}
	for _, object := range owned {
		idOf[object.Name] = object.Labels[v1alpha1.LabelTask]
	}
	switch root := root.(type) {
	case *v1alpha1.AgentWorkflow:
		o.Transitions = root.Spec.Transitions
		for _, task := range root.Spec.Tasks {
			o.Tasks = append(o.Tasks, declaredTask(task))
		}
	case *v1alpha1.AgentTask:
		task := &Task{ID: statelog.LoneID, Title: root.Name, Human: root.Spec.Human}
		task.add(root)
		o.Tasks = []*Task{task}
		idOf[root.Name] = statelog.LoneID
	}

	tasks := o.tasksByID()
	owned = slices.SortedFunc(slices.Values(owned), func(a, b *v1alpha1.AgentTask) int {
		return cmp.Or(cmp.Compare(createdNumber(a), createdNumber(b)), cmp.Compare(roundOf(a), roundOf(b)))
	})
	for _, object := range owned {
		id := idOf[object.Name]
		if tasks[id] != nil || createdNumber(object) == 0 || object.Status.Superseded {
			continue
		}
		if fanOut := tasks[object.Labels[v1alpha1.LabelItemOf]]; fanOut != nil {
			tasks[id] = itemTask(object, fanOut)
		} else {
			tasks[id] = createdTask(object, idOf)
		}
		o.Tasks = append(o.Tasks, tasks[id])
	}
	for _, object := range owned {
		if task, ok := tasks[idOf[object.Name]]; ok {
			task.add(object)
		}
	}
	o.order(tasks)
	return o
}

func (o *Overview) tasksByID() map[string]*Task {
	tasks := map[string]*Task{}
	for _, task := range o.Tasks {
		tasks[task.ID] = task
	}
	return tasks
}

// declaredTask returns a task of a workflow's spec, with no rounds yet.
func declaredTask(spec v1alpha1.WorkflowTask) *Task {
	task := &Task{
		ID:       string(spec.Name),
		Title:    string(spec.Name),
		Agent:    string(spec.Agent),
		Human:    spec.Human,
		OnDemand: spec.OnDemand,
		FanOut:   spec.ForEach != nil,
		Finally:  spec.Finally,
		Rounds:   []Round{},
	}
	for _, blocker := range spec.BlockedBy {
		task.BlockedBy = append(task.BlockedBy, string(blocker))
	}
	if task.FanOut {
		task.Title += " (for each)"
	}
	if spec.Push != nil {
		task.Title += " (push)"
	}
	return task
}

// createdTask returns a task that an agent has created, with no rounds yet.
func createdTask(object *v1alpha1.AgentTask, idOf map[string]string) *Task {
	id := idOf[object.Name]
	task := &Task{ID: id, Title: "#" + id + " " + object.Spec.Subject, Rounds: []Round{}}
	for _, blocker := range object.Spec.BlockedBy {
		task.BlockedBy = append(task.BlockedBy, idOf[blocker])
	}
	return task
}

// itemTask returns an item of a fan-out, with no rounds yet.
func itemTask(object *v1alpha1.AgentTask, fanOut *Task) *Task {
	id := object.Labels[v1alpha1.LabelTask]
	return &Task{ID: id, Title: id + " " + object.Spec.Subject, Agent: fanOut.Agent, Human: fanOut.Human,
		Finally: fanOut.Finally, CreatedBy: fanOut.ID, Rounds: []Round{}}
}

// createdNumber returns the number of an item or of a task that an agent has created, and 0 for any other.
func createdNumber(object *v1alpha1.AgentTask) int {
	id := object.Labels[v1alpha1.LabelTask]
	number, _ := strconv.Atoi(id[strings.LastIndex(id, ".")+1:])
	return number
}

func roundOf(object *v1alpha1.AgentTask) int32 {
	labelled, _ := strconv.ParseInt(object.Labels[v1alpha1.LabelRound], 10, 32)
	return cmp.Or(object.Status.Round, int32(labelled), 1)
}

func (t *Task) add(object *v1alpha1.AgentTask) {
	s := object.Status
	t.Rounds = append(t.Rounds, Round{
		Summary:    Summarize(object),
		Round:      roundOf(object),
		Attempt:    s.Attempt,
		RunID:      s.RunID,
		Subject:    s.Subject,
		Outcome:    s.Outcome,
		Question:   s.Question,
		AnsweredBy: s.AnsweredBy,
		Superseded: s.Superseded,
	})
	t.Tokens += s.Usage.TotalTokens
	t.Cost += Cost(s.Usage)
}

// order sorts by depth. An invalid spec may have cycles and unknown blockers, and is still shown.
func (o *Overview) order(tasks map[string]*Task) {
	seen := map[*Task]bool{}
	afterWork := 0
	var measure func(*Task) int
	measure = func(t *Task) int {
		if !seen[t] {
			seen[t] = true
			t.Depth = 0
			if t.Finally {
				t.Depth = afterWork
			}
			if creator, ok := tasks[t.CreatedBy]; ok {
				t.Depth = measure(creator) + 1
			}
			t.BlockedBy = slices.DeleteFunc(t.BlockedBy, func(id string) bool { return tasks[id] == nil })
			for _, id := range t.BlockedBy {
				t.Depth = max(t.Depth, measure(tasks[id])+1)
				if tasks[id].FanOut {
					t.Depth = max(t.Depth, tasks[id].Depth+2) // Its items come in between.
				}
			}
		}
		return t.Depth
	}
	for _, t := range o.Tasks {
		if !t.Finally {
			afterWork = max(afterWork, measure(t)+1)
		}
	}
	for _, t := range o.Tasks {
		measure(t)
	}
	slices.SortStableFunc(o.Tasks, func(a, b *Task) int { return a.Depth - b.Depth })
}

// Annotate adds what only the journal knows: exact times, who created what, which rounds were
// abandoned, and the earlier rounds of a lone task.
func (o *Overview) Annotate(history *History) {
	tasks := o.tasksByID()
	for _, r := range history.Rounds() {
		t := tasks[r.ID]
		if t == nil {
			continue
		}
		if r.Created != nil && !r.IsItem() {
			t.CreatedBy = r.Created.By
			t.Finally = tasks[t.CreatedBy] != nil && tasks[t.CreatedBy].Finally
			if o.Kind == v1alpha1.KindWorkflow { // A lone task's agent has no name.
				t.Agent = r.Created.Agent
			}
		}
		i, found := slices.BinarySearchFunc(t.Rounds, r.Number, func(r Round, n int32) int { return int(r.Round - n) })
		if !found {
			if !r.Retirement.Retired || r.Attempt.Started.IsZero() {
				continue
			}
			// This round has no AgentTask of its own, as the earlier rounds of a lone task do not.
			t.Rounds = slices.Insert(t.Rounds, i, Round{
				Kind: v1alpha1.KindTask, Name: r.Name, Status: r.EndStatus(),
				Round:      r.Number,
				Attempt:    r.Attempt.Number,
				Outcome:    r.Result.Outcome,
				Superseded: true,
			})
		}
		round := &t.Rounds[i]
		round.Started = r.Attempt.Started
		round.Ended = r.End.Time
		round.Abandoned = r.Retirement.Abandoned
	}
	o.order(tasks)
}

// Results returns the completed tasks whose outputs no other completed task has taken up. A finally task neither
// gives a result nor takes one up.
func (o *Overview) Results() (results []*Task) {
	used := map[string]bool{}
	for _, t := range slices.Backward(o.Tasks) {
		if t.Finally {
			continue
		}
		done := t.Current().Phase == v1alpha1.Completed
		if done && !used[t.ID] && !t.Created() && !t.IsItem() {
			results = append(results, t)
		}
		for _, id := range t.BlockedBy {
			used[id] = used[id] || done || used[t.ID]
		}
	}
	slices.Reverse(results)
	return results
}

// Items returns those of a fan-out.
func (o *Overview) Items(fanOut string) []*Task {
	return slices.DeleteFunc(slices.Clone(o.Tasks), func(t *Task) bool { return !t.IsItem() || t.CreatedBy != fanOut })
}

// Open reports whether any task has yet to end.
func (o *Overview) Open() bool {
	return slices.ContainsFunc(o.Tasks, func(t *Task) bool { return !t.Current().Phase.Ended() })
}

// IsItem reports whether the task is an item of a fan-out. No other ID has a dot.
func (t *Task) IsItem() bool { return strings.Contains(t.ID, ".") }

// Created reports whether an agent created the task. A workflow's own names start with a letter.
func (t *Task) Created() bool {
	_, err := strconv.Atoi(t.ID)
	return err == nil
}
