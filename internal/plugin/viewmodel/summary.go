// Package viewmodel turns Belay's objects and journal records into what the plugin shows: an overview of
// tasks, a history and transcripts. It does no I/O. Text from models is passed on as it is, so
// whoever shows a view must make it safe for the medium.
package viewmodel

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// Summary is what workflows, tasks and jobs have in common.
type Summary struct {
	Kind string    `json:"kind"`
	Name string    `json:"name"`
	UID  types.UID `json:"uid,omitempty"`
	statelog.Status
	// Stale is true while status describes an earlier spec.
	Stale   bool           `json:"stale,omitempty"`
	Created time.Time      `json:"created,omitzero"`
	Started time.Time      `json:"started,omitzero"`
	Ended   time.Time      `json:"ended,omitzero"`
	Usage   v1alpha1.Usage `json:"usage"`
	// Progress is a workflow's status.tasks.
	Progress  string                  `json:"progress,omitempty"`
	Workspace string                  `json:"workspace,omitempty"`
	Suspend   bool                    `json:"suspend,omitempty"`
	Request   *v1alpha1.RequestStatus `json:"request,omitempty"`
	Cancel    bool                    `json:"cancel,omitempty"`
	v1alpha1.People
}

// Summarize describes an AgentWorkflow, an AgentTask or a BackgroundJob.
func Summarize(object metav1.Object) Summary {
	var s Summary
	var p v1alpha1.Progress
	switch o := object.(type) {
	case *v1alpha1.AgentWorkflow:
		p = o.Status.Progress
		s = Summary{Kind: v1alpha1.KindWorkflow, Usage: o.Status.Usage, Progress: o.Status.Tasks,
			Workspace: o.Status.Workspace, Suspend: o.Spec.Suspend, Request: o.Status.Request,
			Cancel: o.Spec.Cancel, People: o.Status.People}
	case *v1alpha1.AgentTask:
		p = o.Status.Progress
		s = Summary{Kind: v1alpha1.KindTask, Usage: o.Status.Usage,
			Workspace: o.Status.Workspace, Suspend: o.Spec.Suspend, Request: o.Status.Request,
			Cancel: o.Spec.Cancel, People: o.Status.People}
	case *v1alpha1.BackgroundJob:
		p = o.Status.Progress
		s = Summary{Kind: v1alpha1.KindJob}
	}
	s.Name = object.GetName()
	s.UID = object.GetUID()
	s.Created = object.GetCreationTimestamp().Time
	s.Status = statelog.Status{Phase: p.Phase, Reason: p.Reason, Message: p.Message}
	if s.Phase == "" {
		s.Phase = v1alpha1.Pending
	}
	s.Stale = p.ObservedGeneration != object.GetGeneration()
	if p.StartTime != nil {
		s.Started = p.StartTime.Time
	}
	if p.CompletionTime != nil {
		s.Ended = p.CompletionTime.Time
	}
	return s
}

// Ref names the object as kubectl does.
func (s Summary) Ref() string { return strings.ToLower(s.Kind) + "/" + s.Name }

// Over reports whether the work that the present spec asks for has ended.
func (s Summary) Over() bool { return s.Phase.Ended() && !s.Stale }

// Succeeded reports whether the work has completed or was not needed.
func (s Summary) Succeeded() bool { return s.Phase.Succeeded(s.Reason) }

// Explain returns the reason and the message as one text, which may be empty.
func Explain(s statelog.Status) string {
	switch {
	case s.Message == "":
		return s.Reason
	case s.Reason == "" || s.Reason == string(s.Phase):
		return s.Message
	}
	return s.Reason + ": " + s.Message
}

// Describe returns the phase with its explanation.
func Describe(s statelog.Status) string {
	why := Explain(s)
	if why != "" && why != string(s.Phase) {
		return fmt.Sprintf("%s (%s)", s.Phase, why)
	}
	return string(s.Phase)
}

// Cost returns a usage's cost as a number.
func Cost(usage v1alpha1.Usage) float64 {
	cost, _ := v1alpha1.Text(usage.Cost).Amount() // The controller wrote it, so it is a number.
	return cost
}

// Few lists the first names, and counts the rest.
func Few(names []string, most int) string {
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
	}
	return strings.Join(names, ", ")
}
