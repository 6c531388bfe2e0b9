package viewmodel

import (
	"maps"
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// handOver follows a log for what decides an attempt's Input. The rules are those of plan.State.Assignment, and a
// test holds the two together. Asking that method would take reducing the whole log again for every attempt.
type handOver struct {
	// spec is empty, never nil, before the first is known.
	spec  *statelog.Spec
	tasks map[string]v1alpha1.WorkflowTask
	// current has the round that stands for each task.
	current map[string]*statelog.Round
	// inputsSince and attemptBegan are the numbers of the transitions that last changed the workflow's inputs, and
	// that began each round's last attempt.
	inputsSince  int64
	attemptBegan map[statelog.Key]int64
}

func newHandOver() handOver {
	return handOver{
		spec:         &statelog.Spec{},
		current:      map[string]*statelog.Round{},
		attemptBegan: map[statelog.Key]int64{},
	}
}

func (h *handOver) note(record statelog.Record) {
	switch {
	case record.Spec != nil:
		h.noteSpec(record.Spec, record.Transitions)
	case record.Round != nil:
		h.noteRound(record.Round, record.Transitions)
	}
}

func (h *handOver) noteSpec(spec *statelog.Spec, transitions []statelog.Transition) {
	if !maps.Equal(h.spec.Inputs, spec.Inputs) && len(transitions) > 0 {
		h.inputsSince = transitions[0].Number
	}
	h.spec = spec
	h.tasks = map[string]v1alpha1.WorkflowTask{}
	for _, task := range spec.Tasks {
		h.tasks[string(task.Name)] = task
	}
}

func (h *handOver) noteRound(round *statelog.Round, transitions []statelog.Transition) {
	was := h.current[round.ID]
	switch {
	case !round.Retirement.Retired:
		h.current[round.ID] = round
	case was != nil && was.Key == round.Key:
		delete(h.current, round.ID)
	}
	for _, transition := range transitions {
		if transition.Cause == statelog.Started {
			h.attemptBegan[round.Key] = transition.Number
		}
	}
}

// hasResult reports whether a task has anything to hand on. One that was skipped has not.
func (h *handOver) hasResult(id string) bool {
	round := h.current[id]
	return round != nil && round.Event() != ""
}

// declared returns the round of the declared task that a round is of, or descends from.
func (h *handOver) declared(round *statelog.Round) *statelog.Round {
	for round.Created != nil && h.current[round.Created.By] != nil {
		round = h.current[round.Created.By]
	}
	return round
}

// inputsOf returns the inputs that a task is handed. The items of a fan-out do not get its whole list.
func (h *handOver) inputsOf(task v1alpha1.WorkflowTask) map[string]v1alpha1.Text {
	if task.ForEach == nil || task.ForEach.Input == "" {
		return h.spec.Inputs
	}
	inputs := maps.Clone(h.spec.Inputs)
	delete(inputs, task.ForEach.Input)
	return inputs
}

// isOutdated reports whether a round was about other inputs than the workflow has now.
func (h *handOver) isOutdated(key statelog.Key) bool {
	began, started := h.attemptBegan[key]
	return started && began < h.inputsSince
}

// input returns what a round was handed, whose attempt has begun in the commit that is being told.
func (t *teller) input(round *statelog.Round) *Input {
	handed := &t.handed
	declared := handed.declared(round)
	task := handed.tasks[declared.ID]
	in := &Input{Description: task.Description, Inputs: handed.inputsOf(task), Ending: declared.Lead.Ending}
	var blockedBy []string
	for _, name := range task.BlockedBy {
		blockedBy = append(blockedBy, string(name))
	}
	sentBy := round.Lead.SentBy()
	switch {
	case round.IsItem() && task.ForEach != nil:
		in.Item, sentBy = round.Created.Item.Value, declared.Lead.SentBy()
		blockedBy = slices.DeleteFunc(blockedBy, func(id string) bool { return id == string(task.ForEach.Task) })
	case round.Created != nil:
		in.Description = round.Created.Description
		blockedBy = round.Created.BlockedBy
	default:
		in.Upstream = slices.Clone(handed.spec.External)
	}
	for _, id := range blockedBy {
		if handed.hasResult(id) {
			in.Upstream = append(in.Upstream, t.latest(handed.current[id].Key).Name)
		}
	}
	for _, key := range sentBy {
		// The version that wrote format 2 handed on feedback whatever it was about.
		if t.old || !handed.isOutdated(key) {
			in.Feedback = append(in.Feedback, t.latest(key).Name)
		}
	}
	if round.Lead.From != nil {
		in.From = &round.Lead.From.Origin
	}
	return in
}
