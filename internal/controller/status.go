package controller

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/statelog"
)

// +kubebuilder:rbac:groups=belay.dev,resources=agentworkflows,verbs=get;list;watch
// +kubebuilder:rbac:groups=belay.dev,resources=agentworkflows/status;agenttasks/status,verbs=update
// +kubebuilder:rbac:groups=belay.dev,resources=agentworkflows/finalizers;agenttasks/finalizers,verbs=update

// progressEvery is the shortest time between writes of status that show only progress.
const progressEvery = 2 * time.Second

// statusWriter is the part that decides which statuses to write, and in what order. status_fields.go says what
// is in them.
type statusWriter struct {
	tasks map[statelog.Key]shownTask
	// rootWritten is when the root's status was last written.
	rootWritten time.Time
}

// shownScope is all that the statuses of a scope are made from.
type shownScope struct {
	state  *plan.State
	tasks  *taskObjects
	usage  *usageReader
	volume string
}

// shownTask is the view that an AgentTask was last found to show.
type shownTask struct {
	taskView
	resourceVersion string
	// written is when its status was last written.
	written time.Time
}

// difference says how a status differs from the one that an object has.
type difference int

const (
	noDifference difference = iota
	// progressOnly is a difference in counts, which need not be written at once.
	progressOnly
	news
)

// write shows the state: tasks that have ended first, then the others, then the root, so that a watcher never
// sees an effect before its cause.
func (w *statusWriter) write(ctx context.Context, p *pass, shown shownScope) error {
	ended, others, backlog := w.taskWrites(ctx, p, shown)
	if backlog {
		shown.tasks.listing.expire()
	}
	for _, stage := range [][]taskWrite{ended, others} {
		if err := shown.tasks.write(p, stage); err != nil {
			return retryConflict(p, err)
		}
	}
	if backlog {
		p.wakeIn(0)
		if scope := shown.state.Scope; scope.Phase.Ended() && !scope.Invalid {
			return nil
		}
	}

	changed, difference := p.root.showing(p, shown)
	if !mustWrite(p, difference, w.rootWritten) {
		return nil
	}
	err := p.updateRoot(ctx, changed)
	if err == nil {
		w.rootWritten = p.now
	}
	return retryConflict(p, err)
}

// taskWrites returns the writes for AgentTasks, and whether it has left any for the next pass.
func (w *statusWriter) taskWrites(
	ctx context.Context, p *pass, shown shownScope,
) (ended, others []taskWrite, backlog bool) {
	if w.tasks == nil {
		w.tasks = map[statelog.Key]shownTask{}
	}
	for round := range shown.tasks.listing.rounds(shown.state) {
		object := shown.tasks.objects[round.Key]
		if object == nil || object.UID != round.UID || round.Retirement.Deleted {
			backlog = backlog || needsObject(round) && shown.tasks.refusal.message == ""
			continue
		}
		view, was := viewOf(shown.state, round, shown.usage.byTask[round.Name]), w.tasks[round.Key]
		if view == was.taskView && object.ResourceVersion == was.resourceVersion {
			continue
		}
		if round.Attempt.Number == 0 && len(ended)+len(others) >= batch {
			backlog = true
			continue
		}

		status := taskStatus(p, object, view)
		difference := compareTasks(status, object.Status)
		if difference == noDifference {
			w.tasks[round.Key] = shownTask{view, object.ResourceVersion, was.written}
		}
		if !mustWrite(p, difference, was.written) {
			continue
		}
		w.tasks[round.Key] = shownTask{written: p.now}
		write := func() (*v1alpha1.AgentTask, error) {
			changed := withTaskStatus(object, status)
			return changed, p.Client.Status().Update(ctx, changed)
		}
		if round.Phase.Ended() {
			ended = append(ended, write)
		} else {
			others = append(others, write)
		}
	}
	return ended, others, backlog
}

// mustWrite reports whether a difference is to be written in this pass. If it can wait, it asks for a later one.
func mustWrite(p *pass, d difference, lastWritten time.Time) bool {
	next := lastWritten.Add(progressEvery)
	if d == progressOnly && next.After(p.now) {
		p.wakeAt(next)
		return false
	}
	return d != noDifference
}

// retryConflict drops the error of a write that failed since the cache is behind a user's edit. The cache is
// about to catch up.
func retryConflict(p *pass, err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		p.wakeIn(10 * time.Millisecond)
		return nil
	}
	return err
}
