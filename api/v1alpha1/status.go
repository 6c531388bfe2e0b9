package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Phase is where an object stands in the state machine.
// +kubebuilder:validation:Enum=Pending;Blocked;Running;WaitingInput;Suspended;Completed;Failed;Cancelled;Skipped
type Phase string

// The phases. Blocked and Skipped are for tasks only.
const (
	Pending      Phase = "Pending"
	Blocked      Phase = "Blocked"
	Running      Phase = "Running"
	WaitingInput Phase = "WaitingInput"
	Suspended    Phase = "Suspended"
	Completed    Phase = "Completed"
	Failed       Phase = "Failed"
	Cancelled    Phase = "Cancelled"
	Skipped      Phase = "Skipped"
)

// Phases lists them all.
var Phases = []Phase{Pending, Blocked, Running, WaitingInput, Suspended, Completed, Failed, Cancelled, Skipped}

// Ended reports whether nothing more is to happen in this phase.
func (p Phase) Ended() bool {
	return p == Completed || p == Failed || p == Cancelled || p == Skipped
}

// Succeeded reports whether work in this phase, for the given reason, has completed or was not needed.
func (p Phase) Succeeded(reason string) bool {
	return p == Completed || p == Skipped && reason != ReasonBlockerFailed
}

// The condition types, which mean the same on every kind.
const (
	// ConditionReady is true once the work has succeeded or was not needed.
	ConditionReady = "Ready"
	// ConditionReconciling is true while the work has not ended.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is true once the work has failed or was cancelled.
	ConditionStalled = "Stalled"
)

// Observed is the part of status that every kind has.
type Observed struct {
	// observedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// reason is one word for why the object waits or has failed.
	// +optional
	Reason string `json:"reason,omitempty"`
	// message says why the object waits or has failed.
	// +optional
	Message string `json:"message,omitempty"`
	// conditions are Ready, Reconciling and Stalled, as kstatus reads them.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// SetConditions derives the conditions from a phase and from the other fields.
func (o *Observed) SetConditions(phase Phase, now metav1.Time) {
	reason := o.Reason
	if reason == "" {
		reason = string(phase)
	}
	set := func(kind string, status metav1.ConditionStatus) {
		meta.SetStatusCondition(&o.Conditions, metav1.Condition{Type: kind, Status: status, Reason: reason,
			Message: o.Message, ObservedGeneration: o.ObservedGeneration, LastTransitionTime: now})
	}
	stalled := phase == Failed || phase == Cancelled || reason == ReasonBlockerFailed
	ready := metav1.ConditionFalse
	if phase.Ended() && !stalled {
		ready = metav1.ConditionTrue
	}
	set(ConditionReady, ready)
	for _, c := range []struct {
		kind  string
		holds bool
	}{{ConditionReconciling, !phase.Ended()}, {ConditionStalled, stalled}} {
		if c.holds {
			set(c.kind, metav1.ConditionTrue)
		} else {
			meta.RemoveStatusCondition(&o.Conditions, c.kind)
		}
	}
}

// Progress is the part of status that workflows, tasks and jobs share.
type Progress struct {
	Observed `json:",inline"`
	// phase is where the object stands in the state machine.
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// startTime is when the work first started.
	// +optional
	StartTime *metav1.Time `json:"startTime,omitempty"`
	// completionTime is when the work ended.
	// +optional
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`
}

// Usage is what model calls have used, discarded calls included and replayed ones not.
type Usage struct {
	// calls is the number of calls that reached the provider.
	// +optional
	Calls int64 `json:"calls,omitempty"`
	// inputTokens were neither read from the prompt cache nor written to it.
	// +optional
	InputTokens int64 `json:"inputTokens,omitempty"`
	// outputTokens include reasoning.
	// +optional
	OutputTokens int64 `json:"outputTokens,omitempty"`
	// cacheReadTokens were read from the prompt cache.
	// +optional
	CacheReadTokens int64 `json:"cacheReadTokens,omitempty"`
	// cacheWriteTokens were written to the prompt cache.
	// +optional
	CacheWriteTokens int64 `json:"cacheWriteTokens,omitempty"`
	// totalTokens is the sum of the four counts. A token budget is held against it.
	// +optional
	TotalTokens int64 `json:"totalTokens,omitempty"`
	// cost is a decimal number, in the currency of the AgentModel's prices.
	// +optional
	Cost string `json:"cost,omitempty"`
	// queued is the time that calls have waited for the shared rate limit, or for what other calls have reserved of a
	// budget.
	// +optional
	Queued string `json:"queued,omitempty"`
}

// Action is what a Request asks for.
type Action string

// The actions.
const (
	ActionRetry  Action = "Retry"
	ActionRewind Action = "Rewind"
)

// Request is the value of the belay.dev/request annotation on a workflow or a lone task.
// Each id is acted on once, so the annotation never has to be removed.
type Request struct {
	ID     string `json:"id"`
	Action Action `json:"action"`
	// Task is where to rewind to: a task's name in the workflow, or the AgentTask of one round.
	Task string `json:"task,omitempty"`
	// Round picks one round of the task, counted from 1. With it, Task is always a name in the workflow.
	Round int32 `json:"round,omitempty"`
	// Turn is the first turn to be made again, counted from 1. Unset is before the task.
	Turn int32 `json:"turn,omitempty"`
}

// RequestStatus acknowledges the last belay.dev/request annotation.
type RequestStatus struct {
	// id of the request.
	ID string `json:"id"`
	// by is who has asked. It is empty if that is not known.
	// +optional
	By string `json:"by,omitempty"`
	// refusal says why the request was not carried out. It is empty if it was.
	// +optional
	Refusal string `json:"refusal,omitempty"`
}
