package kubeclient

import (
	"context"
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
)

// BlockerResults returns the results of one of a task's blockers. If they cannot be read whole, it returns the start
// that status has, together with the error.
func (c *Client) BlockerResults(ctx context.Context, name string) ([]Result, error) {
	blocker := &v1alpha1.AgentTask{}
	if err := c.get(ctx, name, blocker); err != nil {
		return nil, err
	}
	status := blocker.Status
	if status.Phase != v1alpha1.Completed && status.Phase != v1alpha1.Failed {
		return nil, nil
	}
	results, err := c.Results(ctx, blocker)
	switch {
	case err == nil:
		return results, nil
	case status.Phase == v1alpha1.Failed:
		return []Result{{Task: name, Output: viewmodel.Explain(viewmodel.Summarize(blocker).Status), Failed: true}}, nil
	}
	return []Result{{Task: name, Outcome: status.Outcome, Output: status.Output}}, err
}

// Said returns the steps of a task's scope in which people have written something that no rewind has undone.
func (c *Client) Said(ctx context.Context, task *v1alpha1.AgentTask) ([]viewmodel.Step, error) {
	var history viewmodel.History
	from := &cursor{Client: c, scope: scopeOf(task), kind: protocol.RecordState}
	err := from.read(ctx, history.Add)
	return slices.DeleteFunc(history.Steps(), func(step viewmodel.Step) bool {
		return step.Abandoned || step.Told == "" && (step.Answer == nil || step.Answer.Text == "")
	}), err
}

// EvidenceVersions returns the stored files whose difference a task's question is about. For a person's task that
// is all the work up to its blockers' ends, and for an agent's call what that agent has changed so far.
func (c *Client) EvidenceVersions(ctx context.Context, task *v1alpha1.AgentTask) (protocol.Versions, error) {
	if task.Spec.Human && ownerOf(task) != nil {
		return c.versions(ctx, task, protocol.ParamHandedTo)
	}
	return c.Versions(ctx, task)
}
