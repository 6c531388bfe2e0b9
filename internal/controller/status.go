package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
)

// +kubebuilder:rbac:groups=belay.dev,resources=agentworkflows,verbs=get;list;watch
// +kubebuilder:rbac:groups=belay.dev,resources=agentworkflows/status;agenttasks/status,verbs=update
// +kubebuilder:rbac:groups=belay.dev,resources=agentworkflows/finalizers;agenttasks/finalizers,verbs=update

// view is all that a task's status is made from.
type view struct {
	state     plan.TaskState
	def       *plan.Def
	blockedBy string
	usage     journal.Usage
}

// shown is the view that an AgentTask was last found to show.
type shown struct {
	view
	resourceVersion string
	// at is when its status was last written.
	at time.Time
}

// writeStatus shows the state: tasks that have ended first, then the others, then the root, so that
// a watcher never sees an effect before its cause.
func (p *pass) writeStatus(ctx context.Context) error {
	usage := map[string]journal.Usage{}
	var total journal.Usage
	for ref, u := range p.usage {
		usage[ref.Task], total = usage[ref.Task].Plus(u), total.Plus(u)
	}
	var ended, others []func() (*v1alpha1.AgentTask, error)
	backlog := false
	for _, t := range p.state.Tasks {
		object := p.objects[t.Key]
		if object == nil || object.UID != t.UID || t.Deleted {
			backlog = backlog || t.Retired.IsZero() && !p.isRootTask(t.Key) && p.refusals[v1alpha1.KindTask].message == ""
			continue
		}
		v, was := view{t.TaskState, t.Def, summary(t.Open), usage[t.Name]}, p.shown[t.Key]
		if v == was.view && object.ResourceVersion == was.resourceVersion {
			continue
		}
		if t.Attempt == 0 && len(ended)+len(others) >= batch {
			backlog = true
			continue
		}
		status := p.taskStatus(object, v)
		if equality.Semantic.DeepEqual(status, object.Status) {
			p.shown[t.Key] = shown{v, object.ResourceVersion, was.at}
		} else if !p.canWait(was.at, onlyProgress(status, object.Status)) {
			p.shown[t.Key] = shown{at: p.world.Now}
			write := p.statusWrite(ctx, object, status)
			if t.Phase.Ended() {
				ended = append(ended, write)
			} else {
				others = append(others, write)
			}
		}
	}
	if err := p.writeTasks(ended, others); err != nil {
		return p.retryConflict(err)
	}
	if backlog {
		p.wakeIn(0)
		if p.state.Root.Phase.Ended() && p.state.Root.Reason != plan.ReasonInvalid {
			return nil
		}
	}
	if p.root.task != nil {
		return p.retryConflict(p.writeLoneTask(ctx, total))
	}
	return p.retryConflict(p.writeWorkflow(ctx, total))
}

// canWait reports whether a write that shows only progress is to be left for a later pass.
func (p *pass) canWait(lastWrite time.Time, onlyProgress bool) bool {
	next := lastWrite.Add(progressEvery)
	if onlyProgress && next.After(p.world.Now) {
		p.wakeAt(next)
		return true
	}
	return false
}

func onlyProgress(now, was v1alpha1.AgentTaskStatus) bool {
	now.Usage = was.Usage
	if strings.HasSuffix(now.BlockedBy, " more") && was.BlockedBy != "" {
		now.BlockedBy = was.BlockedBy
	}
	// A task that has just got its slot is about to run.
	if now.Phase == was.Phase && now.Reason == plan.ReasonRunner && was.Reason == plan.ReasonSlot {
		now.Reason, now.Message, now.Conditions = was.Reason, was.Message, was.Conditions
	}
	return equality.Semantic.DeepEqual(now, was)
}

// retryConflict: the cache is behind a user's edit, and about to catch up.
func (p *pass) retryConflict(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		p.wakeIn(10 * time.Millisecond)
		return nil
	}
	return err
}

func (p *pass) statusWrite(ctx context.Context, object *v1alpha1.AgentTask, status v1alpha1.AgentTaskStatus) func() (*v1alpha1.AgentTask, error) {
	return func() (*v1alpha1.AgentTask, error) {
		changed := object.DeepCopy()
		status.DeepCopyInto(&changed.Status)
		err := p.Client.Status().Update(ctx, changed)
		return changed, err
	}
}

func (p *pass) writeTasks(stages ...[]func() (*v1alpha1.AgentTask, error)) error {
	for _, stage := range stages {
		written, err := inParallel(stage)
		for _, object := range written {
			p.tasks.put(object, p.world.Now)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// progress returns the shared part of status, keeping the times of conditions that stay as they are.
func (p *pass) progress(was v1alpha1.Progress, generation int64, s plan.Standing, started, ended time.Time) v1alpha1.Progress {
	now := v1alpha1.Progress{Phase: s.Phase, StartTime: stamp(started), CompletionTime: stamp(ended), Observed: v1alpha1.Observed{
		ObservedGeneration: generation, Reason: s.Reason, Message: s.Message, Conditions: slices.Clone(was.Conditions)}}
	now.SetConditions(s.Phase, *stamp(p.world.Now))
	return now
}

func stamp(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return new(metav1.NewTime(t.Truncate(time.Second)))
}

func (p *pass) taskStatus(object *v1alpha1.AgentTask, v view) v1alpha1.AgentTaskStatus {
	t := v.state
	status := v1alpha1.AgentTaskStatus{
		Progress: p.progress(object.Status.Progress, object.Generation, t.Standing, t.Started, t.Ended),
		Round:    t.Round, Attempt: t.Attempt, RunID: t.RunID, Owner: t.Lease.Pod, BlockedBy: v.blockedBy,
		Superseded: !t.Retired.IsZero(), Question: t.Question, Usage: apiUsage(v.usage),
		Subject: plan.OneLine(object.Spec.Subject, 256),
	}
	if t.Phase == v1alpha1.Running && object.Spec.ActiveForm != "" {
		status.Subject = plan.OneLine(object.Spec.ActiveForm, 256)
	}
	if t.Finished {
		status.Outcome, status.Output = t.Outcome, t.Output
	}
	if claimer := p.state.Current(t.ClaimedBy); claimer != nil {
		status.Owner = claimer.Name
	}
	return status
}

// summary names the first few tasks.
func summary(names []string) string {
	const few = 4
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few-1], ","), len(names)-few+1)
	}
	return strings.Join(names, ",")
}

func apiUsage(u journal.Usage) v1alpha1.Usage {
	usage := v1alpha1.Usage{Calls: u.Calls, InputTokens: u.Input, OutputTokens: u.Output,
		CacheReadTokens: u.CacheRead, CacheWriteTokens: u.CacheWrite, TotalTokens: u.Tokens()}
	if u.Cost > 0 {
		usage.Cost = strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(u.Cost, 'f', 6, 64), "0"), ".")
	}
	if queued := u.Queued.Round(time.Millisecond); queued > 0 {
		usage.Queued = queued.String()
	}
	return usage
}

func (p *pass) workspaceName() string {
	if p.claim == nil {
		return ""
	}
	return p.claim.Name
}

// writeLoneTask shows the current round on the user's own object, with the usage of all it created.
func (p *pass) writeLoneTask(ctx context.Context, total journal.Usage) error {
	object, root := p.root.task, p.state.Root
	v := view{usage: total}
	if t := p.state.Current(plan.LoneID); t != nil {
		v.state, v.blockedBy = t.TaskState, summary(t.Open)
	}
	v.state.Standing, v.state.Ended = root.Standing, root.Ended
	status := p.taskStatus(object, v)
	status.Request, status.Workspace = root.Request, p.workspaceName()
	if equality.Semantic.DeepEqual(status, object.Status) || p.canWait(p.rootShown, onlyProgress(status, object.Status)) {
		return nil
	}
	p.rootShown = p.world.Now
	return p.writeTasks([]func() (*v1alpha1.AgentTask, error){p.statusWrite(ctx, object, status)})
}

func (p *pass) writeWorkflow(ctx context.Context, total journal.Usage) error {
	object, root := p.root.workflow, p.state.Root
	status := v1alpha1.AgentWorkflowStatus{
		Progress: p.progress(object.Status.Progress, object.Generation, root.Standing, root.Started, root.Ended),
		Usage:    apiUsage(total), Request: root.Request, Workspace: p.workspaceName(),
	}
	if p.state.Spec != nil {
		done, all := 0, 0
		for _, t := range p.state.Tasks {
			if t.Retired.IsZero() {
				all++
				if t.Phase == v1alpha1.Completed || t.Phase == v1alpha1.Skipped && t.Reason != v1alpha1.ReasonBlockerFailed {
					done++
				}
			}
		}
		status.Tasks = fmt.Sprintf("%d/%d", done, all)
	}
	same := status
	same.Tasks, same.Usage = cmp.Or(object.Status.Tasks, status.Tasks), object.Status.Usage
	if equality.Semantic.DeepEqual(status, object.Status) ||
		p.canWait(p.rootShown, !root.Phase.Ended() && equality.Semantic.DeepEqual(same, object.Status)) {
		return nil
	}
	changed := object.DeepCopy()
	status.DeepCopyInto(&changed.Status)
	err := p.Client.Status().Update(ctx, changed)
	if err == nil {
		p.rootShown = p.world.Now
		p.workflows.put(changed, p.world.Now)
	}
	return err
}

// writeProgress sets the root's phase and message without the journal's help.
func (p *pass) writeProgress(ctx context.Context, progress v1alpha1.Progress) error {
	progress = *progress.DeepCopy()
	progress.ObservedGeneration = max(progress.ObservedGeneration, 0) // a new object has -1, which no condition may
	progress.SetConditions(progress.Phase, *stamp(p.world.Now))
	if equality.Semantic.DeepEqual(progress, p.root.progress()) {
		return nil
	}
	var changed client.Object
	if p.root.task != nil {
		task := p.root.task.DeepCopy()
		task.Status.Progress, changed = progress, task
	} else {
		workflow := p.root.workflow.DeepCopy()
		workflow.Status.Progress, changed = progress, workflow
	}
	return p.Client.Status().Update(ctx, changed)
}
