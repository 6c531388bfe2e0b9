package kubeclient

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
)

// followEvery is how often a transcript that is followed is asked for more.
const followEvery = 250 * time.Millisecond

// Transcript hands on a task's conversation, piece by piece. With follow it goes on until the task
// ends, and waits out a restart of the manager.
func (c *Client) Transcript(ctx context.Context, task *v1alpha1.AgentTask, follow bool,
	each func([]viewmodel.Line) error) error {
	transcript := viewmodel.Transcript{
		Command: task.Spec.Agent != nil && len(task.Spec.Agent.Command) > 0,
		Earlier: c.runReader(ctx, scopeOf(task)),
	}
	// canResume is true once the gateway has answered, unless a page was taken in only in part.
	canResume := false
	addPage := func(page []protocol.Record) error {
		lines, err := transcript.Add(page)
		if err != nil {
			canResume = false
			return err
		}
		if len(lines) == 0 {
			return nil
		}
		return each(lines)
	}
	from := &cursor{Client: c, scope: scopeOf(task), task: task.Name}
	return wait.PollUntilContextCancel(ctx, followEvery, true, func(ctx context.Context) (bool, error) {
		err := from.read(ctx, addPage)
		if from.after == 0 {
			err = unlessNew(task, err)
		}
		switch {
		case follow && canResume && errors.Is(err, errUnreachable):
			return false, nil
		case follow && from.after == 0 && err == nil:
			// Nothing is journaled yet, and for a task that is deleted or invalid nothing will be.
			return c.endedUnstarted(ctx, task)
		}
		canResume = true
		return !follow || transcript.Ended(), err
	})
}

func (c *Client) endedUnstarted(ctx context.Context, task *v1alpha1.AgentTask) (bool, error) {
	now, err := c.Reread(ctx, task)
	if err != nil {
		return false, err
	}
	s := viewmodel.Summarize(now)
	return s.Over() && s.Started.IsZero(), nil
}

// runReader returns a function that reads the records of any run of a scope, such as one whose turns a task inherits.
func (c *Client) runReader(ctx context.Context, scope types.UID) func(run string) ([]protocol.Record, error) {
	var history *viewmodel.History
	return func(run string) ([]protocol.Record, error) {
		if history == nil {
			history = &viewmodel.History{}
			states := &cursor{Client: c, scope: scope, kind: protocol.RecordState}
			if err := states.read(ctx, history.Add); err != nil {
				return nil, err
			}
		}
		from := &cursor{Client: c, scope: scope, task: history.TaskOfRun(run)}
		records, err := from.all(ctx)
		return slices.DeleteFunc(records, func(r protocol.Record) bool { return r.RunID != run }), err
	}
}
