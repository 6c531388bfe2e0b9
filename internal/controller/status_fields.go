package controller

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/statelog"
)

const (
	subjectLength = 256
	// moreBlockers ends a list of blockers that does not name them all.
	moreBlockers = " more"
)

// taskView is all that a task's status is made from. Views can be compared with ==.
type taskView struct {
	round  statelog.Round
	status statelog.Status
	// owner is the Pod or the AgentTask that does the work.
	owner     string
	blockedBy string
	usage     journal.Usage
	// def is set while the round has a question open, and answeredBy once it has taken a named answer.
	def        *plan.Definition
	answeredBy string
}

func viewOf(state *plan.State, round *plan.Round, usage journal.Usage) taskView {
	view := taskView{round: round.Round, status: round.Status, owner: round.Attempt.Lease.Pod,
		blockedBy: firstFew(round.Open()), usage: usage, answeredBy: round.AnsweredBy}
	if round.Questions.Open != nil {
		view.def = round.Def
	}
	if claimer := state.Current(round.Attempt.ClaimedBy); claimer != nil {
		view.owner = claimer.Name
	}
	return view
}

func firstFew(names []string) string {
	const few = 4
	if len(names) > few {
		return fmt.Sprintf("%s and %d%s", strings.Join(names[:few-1], ","), len(names)-few+1, moreBlockers)
	}
	return strings.Join(names, ",")
}

// progressOf returns the shared part of status. It keeps the times of the conditions that stay as they were.
func progressOf(
	p *pass, was v1alpha1.Progress, generation int64, status statelog.Status, started, ended time.Time,
) v1alpha1.Progress {
	progress := v1alpha1.Progress{Phase: status.Phase, StartTime: stamp(started), CompletionTime: stamp(ended),
		ObservedGeneration: generation, Reason: status.Reason, Message: status.Message,
		Conditions: slices.Clone(was.Conditions)}
	progress.SetConditions(status.Phase, *stamp(p.now))
	return progress
}

func stamp(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return new(metav1.NewTime(t.Truncate(time.Second)))
}

func taskStatus(p *pass, object *v1alpha1.AgentTask, view taskView) v1alpha1.AgentTaskStatus {
	round := view.round
	subject := object.Spec.Subject
	if view.status.Phase == v1alpha1.Running {
		subject = cmp.Or(object.Spec.ActiveForm, subject)
	}
	return v1alpha1.AgentTaskStatus{
		Progress: progressOf(p, object.Status.Progress, object.Generation, view.status,
			round.Attempt.Started, round.End.Time),
		Subject: plan.OneLine(subject, subjectLength), BlockedBy: view.blockedBy, Owner: view.owner,
		Round: round.Number, Attempt: round.Attempt.Number, RunID: round.Attempt.RunID,
		Superseded: round.Retirement.Retired, Question: questionOf(view), AnsweredBy: view.answeredBy,
		Outcome: round.Result.Outcome, Output: round.Result.Output, Usage: apiUsage(view.usage),
	}
}

func withTaskStatus(object *v1alpha1.AgentTask, status v1alpha1.AgentTaskStatus) *v1alpha1.AgentTask {
	changed := object.DeepCopy()
	status.DeepCopyInto(&changed.Status)
	return changed
}

func compareTasks(now, was v1alpha1.AgentTaskStatus) difference {
	if equality.Semantic.DeepEqual(now, was) {
		return noDifference
	}
	now.Usage = was.Usage
	if strings.HasSuffix(now.BlockedBy, moreBlockers) && was.BlockedBy != "" {
		now.BlockedBy = was.BlockedBy
	}
	// A task that has just got its slot is about to run.
	gotSlot := was.Reason == v1alpha1.ReasonWaitingForSlot && now.Reason == v1alpha1.ReasonWaitingForRunner
	countsItems := was.Reason == v1alpha1.ReasonWaitingForItems && now.Reason == was.Reason
	if (gotSlot || countsItems) && now.Phase == was.Phase {
		now.Reason, now.Message, now.Conditions = was.Reason, was.Message, was.Conditions
	}
	if equality.Semantic.DeepEqual(now, was) {
		return progressOnly
	}
	return news
}

// showing shows the current round on the user's own object, with the scope's phase and all of its usage.
func (r taskRoot) showing(p *pass, shown shownScope) (client.Object, difference) {
	state := shown.state
	view := taskView{usage: shown.usage.total}
	if round := state.Current(statelog.LoneID); round != nil {
		view = viewOf(state, round, shown.usage.total)
	}
	view.status, view.round.End.Time = state.Status, state.Scope.Ended
	status := taskStatus(p, r.object, view)
	status.Request, status.Workspace = state.Scope.Request, shown.volume
	status.People = state.People()

	difference := compareTasks(status, r.object.Status)
	if difference == noDifference {
		return nil, difference
	}
	return withTaskStatus(r.object, status), difference
}

func (r workflowRoot) showing(p *pass, shown shownScope) (client.Object, difference) {
	state, was := shown.state, r.object.Status
	status := v1alpha1.AgentWorkflowStatus{
		Progress: progressOf(p, was.Progress, r.object.Generation, state.Status, state.Scope.Started, state.Scope.Ended),
		Usage:    apiUsage(shown.usage.total), Request: state.Scope.Request, Workspace: shown.volume,
		People: state.People(),
	}
	if state.Spec != nil {
		done, all := state.Progress()
		status.Tasks = fmt.Sprintf("%d/%d", done, all)
	}
	if equality.Semantic.DeepEqual(status, was) {
		return nil, noDifference
	}

	changed := r.object.DeepCopy()
	status.DeepCopyInto(&changed.Status)
	status.Tasks, status.Usage = cmp.Or(was.Tasks, status.Tasks), was.Usage
	if !status.Phase.Ended() && equality.Semantic.DeepEqual(status, was) {
		return changed, progressOnly
	}
	return changed, news
}
