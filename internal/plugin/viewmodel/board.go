package viewmodel

import (
	"cmp"
	"slices"
	"strconv"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
)

// Board is a workflow or a lone task as a graph.
type Board struct {
	Summary
	// Tasks are in the order of their Depth.
	Tasks       []*Task               `json:"tasks"`
	Transitions []v1alpha1.Transition `json:"transitions,omitempty"`
	// Warning says why the board lacks what the journal adds.
	Warning string `json:"warning,omitempty"`
	// Root is the object that is shown.
	Root client.Object `json:"-"`
}

// Task is a node of a Board.
type Task struct {
	// ID is the task's name in the workflow, plan.LoneID, or a number for a task that an agent created.
	ID        string   `json:"id"`
	Title     string   `json:"title"`
	Agent     string   `json:"agent,omitempty"`
	Human     bool     `json:"human,omitempty"`
	OnDemand  bool     `json:"onDemand,omitempty"`
	BlockedBy []string `json:"blockedBy,omitempty"`
	// CreatedBy is known only from the journal.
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
	Superseded bool               `json:"superseded,omitempty"`
	// Abandoned is known only from the journal.
	Abandoned bool `json:"abandoned,omitempty"`
}

// Current returns the round that stands for the task. After a rewind it need not be the last.
func (t *Task) Current() Round {
	for _, r := range slices.Backward(t.Rounds) {
		if !r.Superseded {
			return r
		}
	}
	return Round{Summary: Summary{Standing: plan.Standing{Phase: v1alpha1.Pending}}}
}

// NewBoard lays out a workflow or a lone task with the AgentTasks that it owns.
func NewBoard(root client.Object, owned []*v1alpha1.AgentTask) *Board {
	b := &Board{Summary: Summarize(root), Root: root}
	tasks := map[string]*Task{}
	add := func(t *Task) {
		t.Rounds = []Round{}
		tasks[t.ID], b.Tasks = t, append(b.Tasks, t)
	}
	ids := map[string]string{}
	switch root := root.(type) {
	case *v1alpha1.AgentWorkflow:
		b.Transitions = root.Spec.Transitions
		for _, task := range root.Spec.Tasks {
			t := &Task{ID: string(task.Name), Title: string(task.Name), Agent: string(task.Agent), Human: task.Human, OnDemand: task.OnDemand}
			for _, blocker := range task.BlockedBy {
				t.BlockedBy = append(t.BlockedBy, string(blocker))
			}
			add(t)
		}
	case *v1alpha1.AgentTask:
		add(&Task{ID: plan.LoneID, Title: root.Name, Human: root.Spec.Human})
		b.Tasks[0].add(root)
		ids[root.Name] = plan.LoneID
	}

	for _, object := range owned {
		ids[object.Name] = object.Labels[v1alpha1.LabelTask]
	}
	number := func(object *v1alpha1.AgentTask) int {
		n, _ := strconv.Atoi(ids[object.Name])
		return n
	}
	owned = slices.SortedFunc(slices.Values(owned), func(a, b *v1alpha1.AgentTask) int {
		return cmp.Or(number(a)-number(b), int(roundOf(a)-roundOf(b)))
	})
	for _, object := range owned {
		if id := ids[object.Name]; tasks[id] == nil && number(object) > 0 && !object.Status.Superseded {
			t := &Task{ID: id, Title: "#" + id + " " + object.Spec.Subject}
			for _, blocker := range object.Spec.BlockedBy {
				t.BlockedBy = append(t.BlockedBy, ids[blocker])
			}
			add(t)
		}
	}
	for _, object := range owned {
		if t := tasks[ids[object.Name]]; t != nil {
			t.add(object)
		}
	}
	b.order(tasks)
	return b
}

func roundOf(object *v1alpha1.AgentTask) int32 {
	labelled, _ := strconv.ParseInt(object.Labels[v1alpha1.LabelRound], 10, 32)
	return cmp.Or(object.Status.Round, int32(labelled), 1)
}

func (t *Task) add(object *v1alpha1.AgentTask) {
	s := object.Status
	t.Rounds = append(t.Rounds, Round{Summary: Summarize(object), Round: roundOf(object), Attempt: s.Attempt, RunID: s.RunID,
		Subject: s.Subject, Outcome: s.Outcome, Question: s.Question, Superseded: s.Superseded})
	t.Tokens, t.Cost = t.Tokens+s.Usage.TotalTokens, t.Cost+Cost(s.Usage)
}

// order sorts by depth. An invalid spec may have cycles and unknown blockers, and is still shown.
func (b *Board) order(tasks map[string]*Task) {
	seen := map[*Task]bool{}
	var measure func(*Task) int
	measure = func(t *Task) int {
		if !seen[t] {
			seen[t], t.Depth = true, 0
			if creator := tasks[t.CreatedBy]; creator != nil {
				t.Depth = measure(creator) + 1
			}
			t.BlockedBy = slices.DeleteFunc(t.BlockedBy, func(id string) bool { return tasks[id] == nil })
			for _, id := range t.BlockedBy {
				t.Depth = max(t.Depth, measure(tasks[id])+1)
			}
		}
		return t.Depth
	}
	for _, t := range b.Tasks {
		measure(t)
	}
	slices.SortStableFunc(b.Tasks, func(a, b *Task) int { return a.Depth - b.Depth })
}

// Annotate adds what only the journal knows: exact times, who created what, which rounds were
// abandoned, and the earlier rounds of a lone task.
func (b *Board) Annotate(state *plan.State) {
	tasks := map[string]*Task{}
	for _, t := range b.Tasks {
		tasks[t.ID] = t
	}
	for _, r := range state.Tasks {
		t := tasks[r.ID]
		if t == nil {
			continue
		}
		if r.Created != nil {
			if t.CreatedBy = r.Created.By; b.Kind == v1alpha1.KindWorkflow { // a lone task's agent has no name
				t.Agent = r.Created.Agent
			}
		}
		i, found := slices.BinarySearchFunc(t.Rounds, r.Round, func(r Round, n int32) int { return int(r.Round - n) })
		if !found {
			if r.Retired.IsZero() || r.Started.IsZero() {
				continue
			}
			t.Rounds = slices.Insert(t.Rounds, i, Round{Summary: Summary{Kind: v1alpha1.KindTask, Name: r.Name, Standing: r.Standing},
				Round: r.Round, Attempt: r.Attempt, Outcome: r.Outcome, Superseded: true})
		}
		round := &t.Rounds[i]
		round.Started, round.Ended, round.Abandoned = r.Started, r.Ended, r.Abandoned
	}
	b.order(tasks)
}

// Results returns the completed rounds whose outputs no other completed task has taken up.
func (b *Board) Results() (results []Round) {
	used := map[string]bool{}
	for _, t := range slices.Backward(b.Tasks) {
		done := t.Current().Phase == v1alpha1.Completed
		if done && !used[t.ID] && !t.Created() {
			results = append(results, t.Current())
		}
		for _, id := range t.BlockedBy {
			used[id] = used[id] || done || used[t.ID]
		}
	}
	slices.Reverse(results)
	return results
}

// Open reports whether any task has yet to end.
func (b *Board) Open() bool {
	return slices.ContainsFunc(b.Tasks, func(t *Task) bool { return !t.Current().Phase.Ended() })
}

// Created reports whether an agent created the task. A workflow's own names start with a letter.
func (t *Task) Created() bool {
	_, err := strconv.Atoi(t.ID)
	return err == nil
}

// Edge leads from one task to another, by their IDs. A transition may also lead from "any task" or
// to an end, which are no tasks.
type Edge struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Label is empty for a blocker. Otherwise it is a transition's event, or "creates".
	Label string `json:"label,omitempty"`
}

// Edges returns every way in which one task leads to another.
func (b *Board) Edges() []Edge {
	edges := []Edge{}
	for _, t := range b.Tasks {
		for _, blocker := range t.BlockedBy {
			edges = append(edges, Edge{From: blocker, To: t.ID})
		}
		if t.CreatedBy != "" && len(t.BlockedBy) == 0 {
			edges = append(edges, Edge{t.CreatedBy, t.ID, "creates"})
		}
	}
	for _, row := range b.Transitions {
		edge := Edge{row.From, cmp.Or(string(row.To), "end "+row.End), row.Event}
		if row.From == "*" {
			edge.From = "any task"
		}
		edges = append(edges, edge)
	}
	return edges
}
