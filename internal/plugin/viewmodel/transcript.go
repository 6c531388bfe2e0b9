package viewmodel

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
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
	// LineJob is the output of the BackgroundJob that is its Title.
	LineJob LineKind = "job"
	// LineDropped ends a draft of which the journal has no text. It has a Text if people must know that.
	LineDropped LineKind = "dropped"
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
	// Attachments belong to a result, whose Text has a placeholder for each.
	Attachments []protocol.Attachment `json:"attachments,omitempty"`
	// Inherited lines were written by an earlier round, whose conversation this one goes on with.
	Inherited bool `json:"inherited,omitempty"`

	// Draft is set on a line that is not from the journal. Its Text goes on with the draft that has this key.
	Draft string `json:"draft,omitempty"`
	// Settles is the key of the draft that this line replaces, and Unseen the part of Text that the draft lacked.
	Settles string `json:"settles,omitempty"`
	Unseen  string `json:"-"`
}

// New returns the part of the text that no earlier line has shown.
func (l Line) New() string {
	if l.Settles != "" {
		return l.Unseen
	}
	return l.Text
}

// Transcript turns the records of one AgentTask or BackgroundJob into Lines.
type Transcript struct {
	// Command says that the agent is a program, of which only the model calls are known.
	Command bool
	// Job says that the records are those of a BackgroundJob.
	Job bool
	// Earlier returns the records of a run of another AgentTask.
	Earlier func(run string) ([]protocol.Record, error)

	lines  []Line
	reader statelog.Reader
	// round is the last value of the last round that was born. A lone task's AgentTask has several.
	round *statelog.Round
	// shown are the runs whose lines have been given, tools the name of each call's tool, and
	// spoken the runs with an agent's own entries.
	shown, spoken map[string]bool
	tools         map[string]string
	job           jobLog
}

// Ended reports whether the last record so far leaves nothing more to wait for.
func (t *Transcript) Ended() bool { return t.job.ended() || t.round != nil && t.round.Phase.Ended() }

// Add returns the lines of the next records.
func (t *Transcript) Add(records []protocol.Record) ([]Line, error) {
	t.lines = nil
	if t.shown == nil {
		t.shown, t.spoken, t.tools = map[string]bool{}, map[string]bool{}, map[string]string{}
	}
	for _, r := range records {
		var err error
		switch {
		case t.Job:
			err = t.jobRecord(r)
		case r.Kind == protocol.RecordState:
			err = t.state(r)
		case r.Kind == protocol.RecordCall:
			err = t.call(r)
		case r.Kind == protocol.RecordOutput:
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
		line.attach(e.Attachments)
	}
	if e.Searched != "" {
		t.add(r, Line{Kind: LineResult, Turn: e.Turn, Title: protocol.ToolWebSearch, Text: e.Searched})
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
	if t.spoken[r.RunID] || t.round != nil && t.round.Questions.Open != nil {
		return nil
	}
	output, err := Decode[protocol.Output](r)
	if output.Text != "" {
		t.add(r, Line{Kind: LineOutput, Text: output.Text})
	}
	return err
}

// state adds the lines of a round's transitions.
func (t *Transcript) state(stored protocol.Record) error {
	record, err := t.reader.Read(stored)
	round := record.Round
	if err != nil || round == nil {
		return err
	}
	if t.round == nil || round.Number >= t.round.Number {
		t.round = round
	}
	for _, transition := range record.Transitions {
		if transition.Cause == statelog.Started {
			if err := t.begin(stored, round); err != nil {
				return err
			}
		}
		if line, has := lineOf(round, transition); has {
			t.add(stored, line)
		}
	}
	return nil
}

func lineOf(round *statelog.Round, transition statelog.Transition) (Line, bool) {
	switch {
	case transition.Question != nil:
		question := transition.Question
		return Line{Kind: LineQuestion, Title: strings.Join(question.Outcomes, " | "), Text: question.Text}, true
	case transition.Cause == statelog.Answered:
		return Line{Kind: LineAnswer, Title: transition.Answer.Outcome, Text: transition.Answer.Text}, true
	case transition.Cause == statelog.RunnerLost:
		return Line{Kind: LineRecovery, Title: string(transition.Cause), Text: transition.Loss.String()}, true
	case transition.Cause == statelog.Conflicted:
		return Line{Kind: LineRecovery, Title: v1alpha1.ReasonMergeConflict, Text: transition.Detail}, true
	case transition.Cause == statelog.AttemptFailed:
		return Line{Kind: LineRecovery, Title: v1alpha1.ReasonRetrying, Text: transition.Detail, IsError: true}, true
	case transition.Phase.Ended() && (transition.ChangesPhase() || transition.Cause == statelog.ObjectCreated):
		text := cmp.Or(round.Result.Outcome, Explain(transition.Status))
		failed := transition.Phase == v1alpha1.Failed
		return Line{Kind: LineEnd, Title: string(transition.Phase), Text: text, IsError: failed}, true
	}
	return Line{}, false
}

// begin heads a run, after the turns that it inherits and that are not shown yet.
func (t *Transcript) begin(stored protocol.Record, round *statelog.Round) error {
	t.shown[round.Attempt.RunID] = true
	first := len(t.lines)
	for _, origin := range slices.Backward(round.Lead.From.Chain()) {
		if err := t.inherit(origin); err != nil {
			return err
		}
	}
	for i := first; i < len(t.lines); i++ {
		t.lines[i].Inherited = true
	}
	heading := Line{Kind: LineAttempt, Title: fmt.Sprintf("Round %d, attempt %d", round.Number, round.Attempt.Number)}
	if round.Lead.From != nil {
		heading.Text = "goes on from " + Whence(round.Lead.From.Origin)
	}
	t.add(stored, heading)
	return nil
}

// inherit adds the entries of an earlier run up to a point, unless the run has been shown.
func (t *Transcript) inherit(origin protocol.Origin) error {
	if t.shown[origin.RunID] {
		return nil
	}
	t.shown[origin.RunID] = true
	records, err := t.Earlier(origin.RunID)
	if err != nil {
		return err
	}
	for _, record := range records {
		if err := t.entry(record, origin.Turn); err != nil {
			return err
		}
	}
	return nil
}

// Whence describes the point that a conversation goes on from.
func Whence(from protocol.Origin) string {
	if from.Turn == 0 {
		return "where the conversation stopped"
	}
	return fmt.Sprintf("before turn %d", from.Turn)
}
