// Package gitops_test checks what Argo CD, Flux and Helm make of Belay's objects and manifests. It needs no cluster.
package gitops_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/api/v1alpha1"
)

func TestGitOps(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "GitOps")
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind}
}

func objectMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: "report", Namespace: "agents", Generation: 2, ResourceVersion: "41"}
}

// progress is a current status, with the conditions that the controller would set.
func progress(phase v1alpha1.Phase) v1alpha1.Progress {
	p := v1alpha1.Progress{Phase: phase, ObservedGeneration: objectMeta().Generation}
	p.SetConditions(phase, metav1.Now())
	return p
}

func workflow(p v1alpha1.Progress) *v1alpha1.AgentWorkflow {
	return &v1alpha1.AgentWorkflow{
		TypeMeta: typeMeta(v1alpha1.KindWorkflow), ObjectMeta: objectMeta(),
		Spec:   v1alpha1.AgentWorkflowSpec{Tasks: []v1alpha1.WorkflowTask{{Name: "write", Description: "Write."}}},
		Status: v1alpha1.AgentWorkflowStatus{Progress: p},
	}
}

func template(p v1alpha1.Progress) *v1alpha1.AgentWorkflowTemplate {
	return &v1alpha1.AgentWorkflowTemplate{
		TypeMeta: typeMeta(v1alpha1.KindTemplate), ObjectMeta: objectMeta(),
		Spec:   v1alpha1.AgentWorkflowTemplateSpec{Workflow: workflow(p).Spec},
		Status: v1alpha1.AgentWorkflowTemplateStatus{Observed: p.Observed},
	}
}

func task(p v1alpha1.Progress) *v1alpha1.AgentTask {
	return &v1alpha1.AgentTask{
		TypeMeta: typeMeta(v1alpha1.KindTask), ObjectMeta: objectMeta(),
		Spec:   v1alpha1.AgentTaskSpec{Work: v1alpha1.Work{Description: "Sign off.", Human: true}},
		Status: v1alpha1.AgentTaskStatus{Progress: p},
	}
}

func job(p v1alpha1.Progress) *v1alpha1.BackgroundJob {
	return &v1alpha1.BackgroundJob{
		TypeMeta: typeMeta(v1alpha1.KindJob), ObjectMeta: objectMeta(),
		Spec:   v1alpha1.BackgroundJobSpec{Command: "true"},
		Status: v1alpha1.BackgroundJobStatus{Progress: p},
	}
}

func model(p v1alpha1.Progress) *v1alpha1.AgentModel {
	return &v1alpha1.AgentModel{
		TypeMeta: typeMeta(v1alpha1.KindModel), ObjectMeta: objectMeta(),
		Status: v1alpha1.AgentModelStatus{Observed: p.Observed},
	}
}
