package viewmodel

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
)

// LineKind says what a Line of a transcript holds.
type LineKind string

// The kinds of Line.
const (
	// LineAttempt heads the lines of a run.
	LineAttempt   LineKind = "attempt"
	LineSystem    LineKind = "system"
	LineUser      LineKind = "user"
	LineAssistant LineKind = "assistant"
	// LineCall has a tool's name as Title and its arguments as Text, and LineResult its result.
	LineCall   LineKind = "call"
	LineResult LineKind = "result"
	// LineRecovery has the reason as Title.
	LineRecovery LineKind = "recovery"
	LineStdout   LineKind = "stdout"
	LineStderr   LineKind = "stderr"
	LineQuestion LineKind = "question"
	LineAnswer   LineKind = "answer"
	LineOutput   LineKind = "output"
	// LineEnd has the phase as Title.
	LineEnd LineKind = "end"
)

// entryLines has the entries that are for people to read.
var entryLines = map[protocol.EntryKind]LineKind{
	protocol.EntryStart: LineSystem, protocol.EntryUser: LineUser, protocol.EntryAssistant: LineAssistant,
	protocol.EntryToolResult: LineResult, protocol.EntryRecovery: LineRecovery, protocol.EntryLog: LineStderr,
}

// Line is one item of a transcript.
type Line struct {
	Time  time.Time `json:"time"`
	Kind  LineKind  `json:"kind"`
	RunID string    `json:"runID,omitempty"`
	// Turn is what a rewind takes. Command agents have no turns.
	Turn    int32  `json:"turn,omitempty"`
	Title   string `json:"title,omitempty"`
	Text    string `json:"text,omitempty"`
	IsError bool   `json:"isError,omitempty"`
	// Inherited lines were written by an earlier round, whose conversation this one goes on with.
	Inherited bool `json:"inherited,omitempty"`
}

// Transcript turns the records of one AgentTask into Lines.
type Transcript struct {
	// Command says that the agent is a program, of which only the model calls are known.
	Command bool
	// Earlier returns the records of a run of another AgentTask.
	Earlier func(run string) ([]protocol.Record, error)

	lines []Line
	// round is the last one born, and rounds the last state of each.
	round  plan.Key
	rounds map[plan.Key]*plan.TaskState
	// shown are the runs whose lines have been given, tools the name of each call's tool, and
	// spoken the runs with an agent's own entries.
	shown, spoken map[string]bool
	tools         map[string]string
}

// Ended reports whether the last record so far leaves nothing more to wait for.
func (t *Transcript) Ended() bool {
	last := t.rounds[t.round]
	return last != nil && last.Phase.Ended()
}

// Add returns the lines of the next records.
func (t *Transcript) Add(records []protocol.Record) ([]Line, error) {
	if t.lines = nil; t.rounds == nil {
		t.rounds, t.shown, t.spoken, t.tools = map[plan.Key]*plan.TaskState{}, map[string]bool{}, map[string]bool{}, map[string]string{}
	}
	for _, r := range records {
		var err error
		switch r.Kind {
		case protocol.RecordState:
			err = t.state(r)
		case protocol.RecordCall:
			err = t.call(r)
		case protocol.RecordOutput:
			err = t.output(r)
		default:
			err = t.entry(r, 0)
		}
		if err != nil {
			return nil, err
		}
	}
	return t.lines, nil
}

func (t *Transcript) add(r protocol.Record, line Line) {
	line.Time, line.RunID = r.Time, r.RunID
	t.lines = append(t.lines, line)
}

// entry adds a runner's entry, unless it is of turn before or later. Zero leaves out none.
func (t *Transcript) entry(r protocol.Record, before int32) error {
	kind, shown := entryLines[protocol.EntryKind(r.Kind)]
	if !shown {
		return nil
	}
	e, err := Decode[protocol.Entry](r)
	if err != nil || before != 0 && e.Turn >= before {
		return err
	}
	t.spoken[r.RunID] = t.spoken[r.RunID] || kind == LineAssistant
	line := Line{Kind: kind, Turn: e.Turn, Title: e.Reason, Text: e.Text, IsError: e.IsError}
	if e.Stdout {
		line.Kind = LineStdout
	}
	if kind == LineResult {
		line.Title = t.tools[e.CallID]
	}
	if line.Text != "" || kind == LineResult || kind == LineRecovery {
		t.add(r, line)
	}
	for _, call := range e.Calls {
		t.tools[call.ID] = call.Name
		t.add(r, Line{Kind: LineCall, Turn: e.Turn, Title: call.Name, Text: arguments(string(call.Input))})
	}
	return nil
}

// arguments returns a JSON object as "name: value" lines, in which code and prose can be read.
func arguments(input string) string {
	object := gjson.Parse(input)
	if !gjson.Valid(input) || !object.IsObject() {
		return input
	}
	var lines []string
	for name, value := range object.ForEach {
		text := strings.TrimSuffix(value.String(), "\n")
		if value.Type != gjson.String {
			text = value.Raw
		}
		if strings.Contains(text, "\n") {
			lines = append(lines, name.Str+":\n  "+strings.ReplaceAll(text, "\n", "\n  "))
		} else {
			lines = append(lines, name.Str+": "+text)
		}
	}
	return strings.Join(lines, "\n")
}

func (t *Transcript) call(r protocol.Record) error {
	if !t.Command {
		return nil
	}
	call, err := Decode[protocol.CallSummary](r)
	if call.Error != "" {
		t.add(r, Line{Kind: LineRecovery, Title: "ModelCallFailed", Text: call.Error, IsError: true})
	}
	if call.Text != "" {
		t.add(r, Line{Kind: LineAssistant, Text: call.Text})
	}
	for _, tool := range call.Tools {
		t.add(r, Line{Kind: LineCall, Title: tool.Name, Text: arguments(tool.Input)})
	}
	return err
}

// output adds a result, unless the conversation or a person's answer shows it.
func (t *Transcript) output(r protocol.Record) error {
	if last := t.rounds[t.round]; t.spoken[r.RunID] || last != nil && last.Question != nil {
		return nil
	}
	output, err := Decode[protocol.Output](r)
	if output.Text != "" {
		t.add(r, Line{Kind: LineOutput, Text: output.Text})
	}
	return err
}

func (t *Transcript) state(r protocol.Record) error {
	change, err := Decode[plan.Change](r)
	now := change.Task
	if err != nil || now == nil {
		return err
	}
	was := cmp.Or(t.rounds[now.Key], &plan.TaskState{})
	if t.rounds[now.Key] = now; now.Round >= t.round.Round {
		t.round = now.Key
	}
	if now.RunID != "" && !t.shown[now.RunID] {
		if err := t.begin(r, now); err != nil {
			return err
		}
	}
	if answer := answered(was, now); answer != nil {
		t.add(r, Line{Kind: LineAnswer, Title: answer.Outcome, Text: answer.Text})
	}
	if q := now.Question; q != nil && now.Questions != was.Questions {
		t.add(r, Line{Kind: LineQuestion, Title: strings.Join(q.Outcomes, " | "), Text: q.Text})
	}
	if now.Loss != "" && was.Loss == "" {
		t.add(r, Line{Kind: LineRecovery, Title: "RunnerLost", Text: now.Loss})
	}
	if now.Retries > was.Retries {
		t.add(r, Line{Kind: LineRecovery, Title: "Retrying", Text: now.Output, IsError: true})
	}
	if now.Phase.Ended() && now.Phase != was.Phase {
		t.add(r, Line{Kind: LineEnd, Title: string(now.Phase), Text: cmp.Or(now.Outcome, Explain(now.Standing)), IsError: now.Phase == v1alpha1.Failed})
	}
	return nil
}

// begin heads a run, after the turns that it inherits and that are not shown yet.
func (t *Transcript) begin(r protocol.Record, now *plan.TaskState) error {
	t.shown[now.RunID] = true
	first := len(t.lines)
	for _, origin := range slices.Backward((&plan.Task{TaskState: *now}).Origins()) {
		if t.shown[origin.RunID] {
			continue
		}
		t.shown[origin.RunID] = true
		records, err := t.Earlier(origin.RunID)
		for _, r := range records {
			if err == nil {
				err = t.entry(r, origin.Turn)
			}
		}
		if err != nil {
			return err
		}
	}
	for i := first; i < len(t.lines); i++ {
		t.lines[i].Inherited = true
	}
	heading := Line{Kind: LineAttempt, Title: fmt.Sprintf("Round %d, attempt %d", now.Round, now.Attempt)}
	if now.From != nil {
		heading.Text = "goes on from " + Whence(now.From.Origin)
	}
	t.add(r, heading)
	return nil
}

// Whence describes the point that a conversation goes on from.
func Whence(from protocol.Origin) string {
	if from.Turn == 0 {
		return "where the conversation stopped"
	}
	return fmt.Sprintf("before turn %d", from.Turn)
}
