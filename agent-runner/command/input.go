package command

import (
	"encoding/json"
	"errors"
	"os"

	"belay.dev/belay/internal/protocol"
)

// input is what the program reads. Maps are always there, so that a script needs no test for them.
type input struct {
	RunID        string            `json:"runID"`
	Namespace    string            `json:"namespace"`
	Workflow     string            `json:"workflow,omitempty"`
	Task         string            `json:"task"`
	Round        int32             `json:"round"`
	Description  string            `json:"description"`
	Instructions string            `json:"instructions,omitempty"`
	Outcomes     []string          `json:"outcomes,omitempty"`
	OutputSchema json.RawMessage   `json:"outputSchema,omitempty"`
	Inputs       map[string]string `json:"inputs"`
	Untrusted    []string          `json:"untrustedInputs,omitempty"`
	Item         json.RawMessage   `json:"item,omitempty"`
	Ending       *protocol.Ending  `json:"ending,omitempty"`
	Upstream     map[string]result `json:"upstream"`
	Feedback     map[string]result `json:"feedback"`
	Previous     *result           `json:"previous,omitempty"`
	Remarks      []remark          `json:"remarks,omitempty"`
}

// remark is something that a person has said earlier.
type remark struct {
	Task     string `json:"task"`
	Question string `json:"question"`
	Outcome  string `json:"outcome,omitempty"`
	Text     string `json:"text"`
}

type result struct {
	Event  string `json:"event"`
	Output string `json:"output"`
	Cut    bool   `json:"cut,omitempty"`
	// Items is there for a task with forEach, even if its list is empty.
	Items []itemResult `json:"items,omitzero"`
}

type itemResult struct {
	Task string          `json:"task"`
	Item json.RawMessage `json:"item"`
	result
}

func resultOf(r protocol.Result) result { return result{Event: r.Event, Output: r.Output, Cut: r.Cut} }

func byTask(results []protocol.Result, items map[string]*protocol.ItemResults) map[string]result {
	named := map[string]result{}
	for _, r := range results {
		whole := resultOf(r)
		if ofItems := items[r.Run()]; ofItems != nil {
			whole.Items = []itemResult{}
			for _, one := range ofItems.Results {
				if one.Item == "" {
					named[one.Task] = resultOf(one) // An item's agent has created this task.
				} else {
					whole.Items = append(whole.Items, itemResult{one.Task, json.RawMessage(one.Item), resultOf(one)})
				}
			}
		}
		named[r.Task] = whole
	}
	return named
}

// inputFile is a file and not a pipe, so that a program need not read it.
func inputFile(path string, a protocol.Assignment) (*os.File, error) {
	in := input{
		RunID: a.RunID, Namespace: a.Namespace, Workflow: a.Workflow, Task: a.Task, Round: a.Round,
		Description: a.Description, Instructions: a.Agent.Instructions,
		Outcomes: a.Outcomes, OutputSchema: a.OutputSchema,
		Untrusted: a.UntrustedInputs,
		Inputs:    a.Inputs, Item: a.Item, Ending: a.Ending,
		Upstream: byTask(a.Upstream, a.Items), Feedback: byTask(a.Feedback, a.Items),
	}
	if in.Inputs == nil {
		in.Inputs = map[string]string{}
	}
	if a.Previous != nil {
		in.Previous = new(resultOf(*a.Previous))
	}
	for _, said := range a.Remarks {
		in.Remarks = append(in.Remarks,
			remark{Task: said.Task, Question: said.Subject, Outcome: said.Event, Text: said.Output})
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	encoder := json.NewEncoder(file)
	encoder.SetEscapeHTML(false)
	if err := errors.Join(encoder.Encode(in), file.Close()); err != nil {
		return nil, err
	}
	return os.Open(path)
}
