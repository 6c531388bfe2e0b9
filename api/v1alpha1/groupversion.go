// Package v1alpha1 is Belay's API.
// +kubebuilder:object:generate=true
// +groupName=belay.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of every Belay kind.
var GroupVersion = schema.GroupVersion{Group: "belay.dev", Version: "v1alpha1"}

// The kinds.
const (
	KindWorkflow = "AgentWorkflow"
	KindTask     = "AgentTask"
	KindJob      = "BackgroundJob"
	KindModel    = "AgentModel"
)

// Labels and annotations that Belay sets or reads.
const (
	// LabelWorkflow is the workflow's name, shortened if it is too long for a label.
	LabelWorkflow = "belay.dev/workflow"
	// LabelScope is the UID of the workflow, lone task or lone job that an object works for.
	LabelScope = "belay.dev/scope"
	// LabelTask is a task's name within its workflow, the same in every round.
	LabelTask = "belay.dev/task"
	// LabelItemOf, on the AgentTask of an item, is the name of the task with forEach.
	LabelItemOf = "belay.dev/item-of"
	// LabelRound is the round of a task that Belay made.
	LabelRound = "belay.dev/round"
	// LabelRole tells Belay's Pods apart: runner, workspace or job.
	LabelRole = "belay.dev/role"
	// AnnotationRunnerImage, on a workspace's claim, is an image that can read it.
	AnnotationRunnerImage = "belay.dev/runner-image"
	// AnnotationRequest holds a Request, as JSON.
	AnnotationRequest = "belay.dev/request"
)

// AddToScheme registers Belay's kinds.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&AgentWorkflow{}, &AgentWorkflowList{}, &AgentTask{}, &AgentTaskList{},
		&BackgroundJob{}, &BackgroundJobList{}, &AgentModel{}, &AgentModelList{},
		&AgentWorkflowTemplate{}, &AgentWorkflowTemplateList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
