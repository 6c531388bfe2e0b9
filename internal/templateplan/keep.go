package templateplan

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"belay.dev/belay/api/v1alpha1"
)

const (
	defaultKeepCompleted = 10
	defaultKeepFailed    = 20
	// KeepAtLeast is how long any run stays after its end, so that whoever follows it can read its result.
	KeepAtLeast = 10 * time.Second
)

// Surplus returns the template's own ended runs that keep has no room for, and when there may be more.
func Surplus(
	template *v1alpha1.AgentWorkflowTemplate, runs []*v1alpha1.AgentWorkflow, now time.Time,
) (surplus []*v1alpha1.AgentWorkflow, again time.Time) {
	ended := slices.DeleteFunc(slices.Clone(runs), func(run *v1alpha1.AgentWorkflow) bool {
		isOwn := run.Annotations[v1alpha1.AnnotationRunOf] == runOf(template, run.Name)
		return !isOwn || !Ended(run) || run.DeletionTimestamp != nil || awaitsRepair(run)
	})
	slices.SortFunc(ended, func(a, b *v1alpha1.AgentWorkflow) int {
		return cmp.Or(cmp.Compare(worth(b), worth(a)), endOf(b).Compare(endOf(a)), byAge(b, a))
	})

	keep := template.Spec.Keep
	roomForCompleted := ptr.Deref(keep.Completed, defaultKeepCompleted)
	roomForFailed := ptr.Deref(keep.Failed, defaultKeepFailed)
	for _, run := range ended {
		room := &roomForFailed
		if run.Status.Phase == v1alpha1.Completed {
			room = &roomForCompleted
		}
		expiry := endOf(run).Add(KeepAtLeast)
		switch {
		case *room > 0:
			*room--
		case expiry.After(now):
			again = expiry
		default:
			surplus = append(surplus, run)
		}
	}
	return surplus, again
}

// worth is lower for a run that the concurrency policy has cancelled. A busy template has many of those, and they
// must not push out the failures that somebody has yet to look at.
func worth(run *v1alpha1.AgentWorkflow) int {
	if run.Status.Phase == v1alpha1.Cancelled && run.Annotations[v1alpha1.AnnotationDisplaced] != "" {
		return 0
	}
	return 1
}

// awaitsRepair reports whether a run only shows as Failed until a person mends its spec, retries it after a restore,
// or restores the journal. It may hold work that has not ended.
func awaitsRepair(run *v1alpha1.AgentWorkflow) bool {
	switch run.Status.Reason {
	case v1alpha1.ReasonRestored, v1alpha1.ReasonJournalLost:
		return true
	case v1alpha1.ReasonInvalidSpec:
		return run.Status.StartTime != nil
	}
	return false
}

func endOf(run *v1alpha1.AgentWorkflow) time.Time {
	return ptr.Deref(run.Status.CompletionTime, run.CreationTimestamp).Time
}
