package kubeclient

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
)

// Result is the whole output of a task or a job.
type Result struct {
	Task string `json:"task"`
	// Subject is set for an item of a fan-out, and has the start of the item.
	Subject string `json:"subject,omitempty"`
	Outcome string `json:"outcome,omitempty"`
	Output  string `json:"output"`
	// Failed marks a task or a job whose Output is no result, but what it left when it failed.
	Failed bool `json:"failed,omitempty"`
}

// Results returns the output of a task or a job, or the outputs of a workflow's last tasks.
func (c *Client) Results(ctx context.Context, object client.Object) ([]Result, error) {
	result := Result{Task: object.GetName(), Failed: !viewmodel.Summarize(object).Succeeded()}
	var err error
	switch object := object.(type) {
	case *v1alpha1.AgentWorkflow:
		return c.workflowResults(ctx, object)
	case *v1alpha1.AgentTask:
		if items, err := c.itemResults(ctx, object); err != nil || len(items) > 0 {
			return items, err
		}
		result.Outcome = object.Status.Outcome
		result.Output, err = c.taskOutput(ctx, object)
	case *v1alpha1.BackgroundJob:
		result.Output, err = c.jobOutput(ctx, object)
	}
	return []Result{result}, err
}

// taskOutput returns a task's whole output. For a command that failed, that is the cause and what it printed.
func (c *Client) taskOutput(ctx context.Context, task *v1alpha1.AgentTask) (string, error) {
	s := viewmodel.Summarize(task)
	if s.Phase == v1alpha1.Failed {
		text, hasPrinted, err := c.failure(ctx, scopeOf(task), s, task.Status.RunID)
		if err != nil || hasPrinted {
			return text, err
		}
	}
	if s.Phase != v1alpha1.Completed {
		return "", fmt.Errorf("task %s has no output, since it is %s", s.Name, viewmodel.Describe(s.Status))
	}
	outputs, err := c.outputs(ctx, scopeOf(task), task.Name)
	if err != nil {
		return "", err
	}
	return outputs.of(task.Name, task.Status.RunID)
}

// failure returns why a task failed, followed by what its command wrote in that run.
func (c *Client) failure(ctx context.Context, scope types.UID, task viewmodel.Summary,
	run string) (text string, hasPrinted bool, err error) {
	cause := viewmodel.Describe(task.Status)
	if run == "" {
		return cause, false, nil
	}
	from := &cursor{Client: c, scope: scope, task: task.Name, kind: string(protocol.EntryLog)}
	records, err := from.all(ctx)
	var entries []protocol.Entry
	for _, r := range records {
		if r.RunID == run {
			entry, unreadable := viewmodel.Decode[protocol.Entry](r)
			entries = append(entries, entry)
			err = errors.Join(err, unreadable)
		}
	}
	printed := protocol.PrintedIn(entries)
	text, _ = printed.After(cause, protocol.MaxBody)
	return text, printed != (protocol.Printed{}), err
}

// jobOutput returns what the journal keeps of an ended job's output, whether it succeeded or not.
func (c *Client) jobOutput(ctx context.Context, job *v1alpha1.BackgroundJob) (string, error) {
	s := viewmodel.Summarize(job)
	state := viewmodel.Describe(s.Status)
	if !s.Phase.Ended() {
		return "", fmt.Errorf("job %s is %s; until it ends, its status.output has the last lines", job.Name, state)
	}
	from := &cursor{Client: c, scope: scopeOf(job), task: job.Name, kind: protocol.RecordOutput}
	records, err := from.all(ctx)
	if err != nil {
		return "", err
	}
	if len(records) == 0 {
		return "", fmt.Errorf("the journal has no output of job %s, which is %s", job.Name, state)
	}
	output, err := viewmodel.Decode[protocol.Output](records[len(records)-1])
	return output.Text, err
}

// workflowResults returns the outputs of an ended workflow's last tasks. Unless it completed, the causes of its failed
// tasks follow. A fan-out gives the results of its items.
func (c *Client) workflowResults(ctx context.Context, workflow *v1alpha1.AgentWorkflow) ([]Result, error) {
	s := viewmodel.Summarize(workflow)
	noResult := fmt.Errorf("workflow %s has no result, since it is %s", s.Name, viewmodel.Describe(s.Status))
	if !s.Phase.Ended() {
		return nil, fmt.Errorf("%w; name one of its tasks, as in %s/TASK", noResult, s.Name)
	}
	overview, err := c.Overview(ctx, workflow)
	if err != nil {
		return nil, err
	}
	var tasks []*viewmodel.Task
	for _, task := range overview.Results() {
		if task.FanOut {
			tasks = append(tasks, overview.Items(task.ID)...)
		} else {
			tasks = append(tasks, task)
		}
	}
	if s.Succeeded() {
		return c.resultsOf(ctx, workflow.UID, tasks)
	}
	for _, task := range overview.Tasks {
		if task.Current().Phase == v1alpha1.Failed && !slices.Contains(tasks, task) {
			tasks = append(tasks, task)
		}
	}
	if len(tasks) == 0 {
		return nil, noResult
	}
	return c.resultsOf(ctx, workflow.UID, tasks)
}

// itemResults returns the results of a task's items, if it is the current round of a fan-out and has ended.
func (c *Client) itemResults(ctx context.Context, task *v1alpha1.AgentTask) ([]Result, error) {
	owner, id := ownerOf(task), task.Labels[v1alpha1.LabelTask]
	if owner == nil || owner.Kind != v1alpha1.KindWorkflow || task.Status.Superseded || !task.Status.Phase.Ended() {
		return nil, nil
	}
	workflow := &v1alpha1.AgentWorkflow{UID: owner.UID}
	workflow.Spec.Tasks = []v1alpha1.WorkflowTask{{Name: v1alpha1.Name(id)}}
	labels := inScope(workflow)
	labels[v1alpha1.LabelItemOf] = id
	items, err := c.owned(ctx, workflow, labels)
	if err != nil {
		return nil, err
	}
	return c.resultsOf(ctx, owner.UID, viewmodel.NewOverview(workflow, items).Items(id))
}

// resultsOf returns the output of each task that has completed, and the cause for any other.
func (c *Client) resultsOf(ctx context.Context, scope types.UID, tasks []*viewmodel.Task) ([]Result, error) {
	outputs, err := c.outputsOf(ctx, scope, tasks)
	if err != nil {
		return nil, err
	}
	var results []Result
	for _, task := range tasks {
		round := task.Current()
		result := Result{Task: round.Name, Failed: round.Phase != v1alpha1.Completed}
		if task.IsItem() {
			result.Subject = round.Subject
		}
		if result.Failed {
			result.Output, _, err = c.failure(ctx, scope, round.Summary, round.RunID)
		} else {
			result.Outcome = round.Outcome
			result.Output, err = outputs.of(round.Name, round.RunID)
		}
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	return results, nil
}

// outputsOf reads at least the outputs of the given tasks.
func (c *Client) outputsOf(ctx context.Context, scope types.UID, tasks []*viewmodel.Task) (outputsByRun, error) {
	hasNone := func(task *viewmodel.Task) bool { return task.Current().Phase != v1alpha1.Completed }
	switch completed := slices.DeleteFunc(slices.Clone(tasks), hasNone); len(completed) {
	case 0:
		return nil, nil
	case 1:
		// The outputs of all others need not be read.
		return c.outputs(ctx, scope, completed[0].Current().Name)
	}
	return c.outputs(ctx, scope, "")
}

type outputsByRun map[string]string

// outputs reads the outputs of one task, or of the whole scope if task is empty.
func (c *Client) outputs(ctx context.Context, scope types.UID, task string) (outputsByRun, error) {
	from := &cursor{Client: c, scope: scope, task: task, kind: protocol.RecordOutput}
	records, err := from.all(ctx)
	outputs := outputsByRun{}
	for _, r := range records {
		output, unreadable := viewmodel.Decode[protocol.Output](r)
		outputs[r.RunID] = output.Text
		err = errors.Join(err, unreadable)
	}
	return outputs, err
}

func (o outputsByRun) of(task, run string) (string, error) {
	if output, ok := o[run]; ok {
		return output, nil
	}
	return "", fmt.Errorf("the journal has no output of task %s", task)
}
