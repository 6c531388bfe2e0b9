package viewmodel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// Step is one transition of a task or, without a Key, of the whole workflow.
type Step struct {
	Time time.Time `json:"time"`
	statelog.Key
	// Task is the AgentTask's name.
	Task    string `json:"task,omitempty"`
	Attempt int32  `json:"attempt,omitempty"`
	RunID   string `json:"runID,omitempty"`
	// A step with a Reason and no Phase changed the work from outside: an edit or a request.
	statelog.Status
	// Action says which request was carried out, if the journal knows, and Detail what a rewind did.
	Action v1alpha1.Action `json:"action,omitempty"`
	Detail string          `json:"detail,omitempty"`
	// Changes are those of an edit.
	Changes []Change `json:"changes,omitempty"`
	// Input is set where an attempt starts.
	Input  *Input           `json:"input,omitempty"`
	Answer *v1alpha1.Answer `json:"answer,omitempty"`
	// Told is what a person has told the task. By is who has done that, answered, started the work or made a request.
	Told string          `json:"told,omitempty"`
	By   *statelog.Actor `json:"by,omitempty"`
	// Event and Output are set where a round ends, and Transition if that took a row of the table.
	Event      string               `json:"event,omitempty"`
	Output     string               `json:"output,omitempty"`
	Transition *v1alpha1.Transition `json:"transition,omitempty"`
	// Abandoned is true if the round was undone later.
	Abandoned bool `json:"abandoned,omitempty"`
}

// Input is what an attempt was handed. It names AgentTasks, whose outputs are in earlier Steps.
type Input struct {
	Description string                   `json:"description"`
	Inputs      map[string]v1alpha1.Text `json:"inputs,omitempty"`
	Upstream    []string                 `json:"upstream,omitempty"`
	Feedback    []string                 `json:"feedback,omitempty"`
	// Item is JSON, and is set for an item of a fan-out. Ending is set for a finally task.
	Item   string          `json:"item,omitempty"`
	Ending statelog.Status `json:"ending,omitzero"`
	// From is set if the attempt goes on with an earlier conversation.
	From *protocol.Origin `json:"from,omitempty"`
}

// History collects a scope's state and output records. Its zero value is empty.
type History struct {
	reader  statelog.Reader
	records []statelog.Record
	// rounds has the last value of each round, in the order of their birth, and indexes where each is in that.
	rounds  []*statelog.Round
	indexes map[statelog.Key]int
	outputs map[string]string
	// oldCommits counts the commits at the start that are stored in format 2.
	oldCommits int64
}

// Add takes the next records of either kind.
func (h *History) Add(records []protocol.Record) error {
	if h.indexes == nil {
		h.indexes, h.outputs = map[statelog.Key]int{}, map[string]string{}
	}
	for _, stored := range records {
		switch stored.Kind {
		case protocol.RecordState:
			record, err := h.reader.Read(stored)
			if err != nil {
				return err
			}
			if !gjson.GetBytes(stored.Data, "format").Exists() {
				h.oldCommits = record.Commit
			}
			h.addState(record)
		case protocol.RecordOutput:
			output, err := Decode[protocol.Output](stored)
			if err != nil {
				return err
			}
			h.outputs[stored.RunID] = output.Text
		}
	}
	return nil
}

func (h *History) addState(record statelog.Record) {
	h.records = append(h.records, record)
	if record.Round == nil {
		return
	}
	if i, known := h.indexes[record.Round.Key]; known {
		h.rounds[i] = record.Round
		return
	}
	h.indexes[record.Round.Key] = len(h.rounds)
	h.rounds = append(h.rounds, record.Round)
}

// Decode returns a record's data.
func Decode[T any](r protocol.Record) (data T, err error) {
	if err := json.Unmarshal(r.Data, &data); err != nil {
		return data, fmt.Errorf("record %d of the journal cannot be read; is the plugin as new as the manager? %w",
			r.ID, err)
	}
	return data, nil
}

// Rounds returns each round as it stands, in the order of their birth.
func (h *History) Rounds() []*statelog.Round { return h.rounds }

// latest returns how a round stands now.
func (h *History) latest(key statelog.Key) *statelog.Round { return h.rounds[h.indexes[key]] }

// TaskOfRun returns the name of the AgentTask that a run belongs to.
func (h *History) TaskOfRun(run string) string {
	for _, record := range h.records {
		if record.Round != nil && record.Round.Attempt.RunID == run {
			return record.Round.Name
		}
	}
	return ""
}

// Steps returns the transitions that people care about, in their order.
func (h *History) Steps() []Step {
	t := teller{
		History: h,
		steps:   []Step{},
		handed:  newHandOver(),
		answers: map[statelog.Key]statelog.Transition{},
		ends:    map[statelog.Key]int{},
	}
	for rest := h.records; len(rest) > 0; {
		size := 1
		for size < len(rest) && rest[size].Commit == rest[0].Commit {
			size++
		}
		t.tellCommit(rest[:size])
		rest = rest[size:]
	}
	return t.steps
}

// teller turns a History into Steps.
type teller struct {
	*History
	steps []Step

	// handed is as things stood after the commit that is being told, and old is true if that is in format 2.
	handed handOver
	old    bool
	// specBefore is the spec as it was before that commit.
	specBefore *statelog.Spec
	// firstOfCommit is the index of that commit's first step.
	firstOfCommit int
	// answers wait for the next step of their rounds, and ends has the index of each round's last step.
	answers map[statelog.Key]statelog.Transition
	ends    map[statelog.Key]int
}

// tellCommit goes by the transitions' numbers, since a commit's records are one for each round.
func (t *teller) tellCommit(records []statelog.Record) {
	type ofRound struct {
		statelog.Transition
		round *statelog.Round
	}
	var transitions []ofRound
	t.old = t.oldCommits > 0 && records[0].Commit <= t.oldCommits
	t.firstOfCommit = len(t.steps)
	t.specBefore = t.handed.spec
	for _, record := range records {
		t.handed.note(record)
		for _, transition := range record.Transitions {
			transitions = append(transitions, ofRound{transition, record.Round})
		}
	}
	slices.SortFunc(transitions, func(a, b ofRound) int { return cmp.Compare(a.Number, b.Number) })
	for _, each := range transitions {
		if each.round == nil {
			t.tellScope(each.Transition)
		} else {
			t.tellRound(each.round, each.Transition)
		}
	}
}

func (t *teller) tellScope(transition statelog.Transition) {
	step := Step{Time: transition.Time, Status: transition.Status, By: transition.By}
	switch transition.Cause {
	case statelog.Edited:
		step.Status = statelog.Status{Reason: string(transition.Cause)}
		step.Changes = changesBetween(t.specBefore, t.handed.spec)
	case statelog.Applied, statelog.WorkspaceReplaced:
		step.Status = statelog.Status{Reason: string(transition.Cause)}
	case statelog.WorkspaceMoved, statelog.WorkspaceReleased, statelog.WorkspaceKept:
		step.Status = statelog.Status{Reason: string(transition.Cause), Message: transition.Detail}
	case statelog.Retried, statelog.Rewound:
		step.Status = statelog.Status{Reason: "Requested", Message: transition.Request}
		step.Action = t.actionOf(transition.Cause)
		step.Detail = transition.Detail
	case statelog.RequestRefused:
		message := transition.Request + ": " + transition.Detail
		step.Status = statelog.Status{Reason: string(transition.Cause), Message: message}
	case statelog.TellRefused:
		step.Status = statelog.Status{Reason: string(transition.Cause), Message: transition.Detail}
	case statelog.Summed:
		if t.handed.spec.Lone {
			return // A lone task's phase is that of its round.
		}
	}
	t.steps = append(t.steps, step)
}

func (t *teller) actionOf(cause statelog.Cause) v1alpha1.Action {
	switch {
	case t.old:
		return "" // Format 2 does not tell a retry from a rewind.
	case cause == statelog.Rewound:
		return v1alpha1.ActionRewind
	}
	return v1alpha1.ActionRetry
}

func (t *teller) tellRound(round *statelog.Round, transition statelog.Transition) {
	latest := t.latest(round.Key)
	step := Step{Time: transition.Time, Key: round.Key, Task: latest.Name, Status: transition.Status,
		Attempt: transition.Attempt, RunID: transition.RunID, Abandoned: latest.Retirement.Abandoned}
	switch cause := transition.Cause; {
	case cause == statelog.Answered:
		t.answers[round.Key] = transition
		return
	case cause == statelog.Told:
		step.Status, step.Told, step.By = statelog.Status{Reason: string(cause)}, transition.Tell.Text, transition.By
		t.steps = append(t.steps, step)
		return
	case cause == statelog.Routed && (t.old || t.ends[round.Key] >= t.firstOfCommit):
		t.steps[t.ends[round.Key]].Transition = transition.Row
		return
	case cause == statelog.Routed:
		// The round ended earlier, and an edit, a retry or a rewind has let it take a row only now.
		step.Event, step.Transition = round.Event(), transition.Row
	case cause == statelog.RunnerLost:
		step.Reason, step.Message = string(cause), transition.Loss.String()
	case cause == statelog.Conflicted:
		step.Reason, step.Message = v1alpha1.ReasonMergeConflict, transition.Detail
	case cause == statelog.Started:
		step.Input = t.input(round)
	case cause.EndsRound():
		t.ends[round.Key] = len(t.steps)
		step.Event = round.Event()
		if step.Event != "" && round.Result.Given {
			step.Output = cmp.Or(t.outputs[round.Attempt.RunID], round.Result.Output)
		}
	case cause != statelog.Asked && cause != statelog.AttemptFailed && !transition.ChangesPhase():
		return
	}
	step.Answer, step.By = t.answers[round.Key].Answer, t.answers[round.Key].By
	delete(t.answers, round.Key)
	t.steps = append(t.steps, step)
}
