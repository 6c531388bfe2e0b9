package templateplan_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/api/v1alpha1"
)

func TestTemplatePlan(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Template plan")
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

// at reads a time such as "2026-03-29 01:30", in UTC.
func at(text string) time.Time { return must(time.Parse("2006-01-02 15:04", text)) }

// template returns one with a task, and with the given fields of its spec in YAML's flow style.
func template(fields string) *v1alpha1.AgentWorkflowTemplate {
	GinkgoHelper()
	t := &v1alpha1.AgentWorkflowTemplate{Namespace: "team", Name: "nightly", UID: "uid", Generation: 1}
	t.Spec.Workflow.Tasks = []v1alpha1.WorkflowTask{{Name: "ship", Description: "Ship it.", Human: true}}
	Expect(yaml.UnmarshalStrict([]byte("{"+fields+"}"), &t.Spec)).To(Succeed())
	return t
}
