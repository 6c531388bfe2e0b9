package kubeclient

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
)

// followEvery is how often a transcript that is followed is asked for more while it has no stream.
const followEvery = 250 * time.Millisecond

// Transcript hands on a task's conversation or a job's output, piece by piece. With follow it goes on until the end,
// adds the drafts, and waits out a restart of the manager.
func (c *Client) Transcript(ctx context.Context, object client.Object, follow bool,
	each func([]viewmodel.Line) error) error {
	var transcript viewmodel.Follower
	transcript.Earlier = c.runReader(ctx, scopeOf(object))
	switch object := object.(type) {
	case *v1alpha1.AgentTask:
		transcript.Command = object.Spec.Agent != nil && len(object.Spec.Agent.Command) > 0
	case *v1alpha1.BackgroundJob:
		transcript.Job = true
	}
	// canResume is true once the gateway has answered, unless a page was taken in only in part.
	canResume := false
	add := func(records []protocol.Record, pieces []livetext.Piece) (ended bool, err error) {
		lines, err := transcript.Add(records, pieces, time.Now())
		if err != nil {
			canResume = false
			return false, err
		}
		if len(lines) > 0 {
			err = each(lines)
		}
		return transcript.Ended(), err
	}
	from := &cursor{Client: c, scope: scopeOf(object), task: object.GetName()}
	return wait.PollUntilContextCancel(ctx, followEvery, true, func(ctx context.Context) (bool, error) {
		err := from.read(ctx, func(page []protocol.Record) error {
			_, err := add(page, nil)
			return err
		})
		if from.after == 0 {
			err = unlessNew(object, err)
		}
		if follow && from.after > 0 && err == nil && !transcript.Ended() {
			canResume = true
			err = from.watch(ctx, add)
		}
		switch {
		case follow && canResume && errors.Is(err, errUnreachable):
			return false, nil
		case follow && from.after == 0 && err == nil:
			// Nothing is journaled yet, and for a task that is deleted or invalid nothing will be.
			return c.endedUnstarted(ctx, object)
		}
		return !follow || transcript.Ended(), err
	})
}

func (c *Client) endedUnstarted(ctx context.Context, object client.Object) (bool, error) {
	now, err := c.Reread(ctx, object)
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
