package gitops_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"belay.dev/belay/api/v1alpha1"
)

func expectHealth(object runtime.Object, argo string, flux kstatus.Status) {
	GinkgoHelper()
	kind := object.GetObjectKind().GroupVersionKind().Kind
	Expect(healthOf(object).Status).To(Equal(argo), kind)
	content := must(runtime.DefaultUnstructuredConverter.ToUnstructured(object))
	Expect(must(kstatus.Compute(&unstructured.Unstructured{Object: content})).Status).To(Equal(flux), kind)
}

var _ = Describe("Health, in Argo CD and by kstatus", func() {
	DescribeTable("follows the phase of a workflow, a task and a job",
		func(phase v1alpha1.Phase, argo string, flux kstatus.Status) {
			p := progress(phase)
			for _, object := range []runtime.Object{workflow(p), task(p), job(p)} {
				expectHealth(object, argo, flux)
			}
		},
		EntryDescription("%s is %s and %s"),
		Entry(nil, v1alpha1.Pending, "Progressing", kstatus.InProgressStatus),
		Entry(nil, v1alpha1.Blocked, "Progressing", kstatus.InProgressStatus),
		Entry(nil, v1alpha1.Running, "Progressing", kstatus.InProgressStatus),
		Entry(nil, v1alpha1.WaitingInput, "Suspended", kstatus.InProgressStatus),
		Entry(nil, v1alpha1.Suspended, "Suspended", kstatus.InProgressStatus),
		Entry(nil, v1alpha1.Completed, "Healthy", kstatus.CurrentStatus),
		Entry(nil, v1alpha1.Skipped, "Healthy", kstatus.CurrentStatus),
		Entry(nil, v1alpha1.Failed, "Degraded", kstatus.FailedStatus),
		Entry(nil, v1alpha1.Cancelled, "Degraded", kstatus.FailedStatus),
	)

	It("counts a task that was skipped for its blocker's failure as failed", func() {
		p := progress(v1alpha1.Skipped)
		p.Reason = v1alpha1.ReasonBlockerFailed
		p.SetConditions(p.Phase, metav1.Now())
		expectHealth(task(p), "Degraded", kstatus.FailedStatus)
	})

	It("follows the conditions of a model, which has no phase", func() {
		expectHealth(model(progress(v1alpha1.Completed)), "Healthy", kstatus.CurrentStatus)
		expectHealth(model(progress(v1alpha1.Pending)), "Progressing", kstatus.InProgressStatus)
		expectHealth(model(progress(v1alpha1.Failed)), "Degraded", kstatus.FailedStatus)
	})

	It("follows a template's own state, and not that of its runs", func() {
		t := template(progress(v1alpha1.Completed))
		t.Status.LastRun = &v1alpha1.RunStatus{Name: "report-1", Phase: v1alpha1.Failed}
		expectHealth(t, "Healthy", kstatus.CurrentStatus)
		expectHealth(template(progress(v1alpha1.Failed)), "Degraded", kstatus.FailedStatus)
	})

	DescribeTable("does not believe a status of another generation",
		func(p v1alpha1.Progress, generation int) {
			p.ObservedGeneration = int64(generation)
			for _, object := range []runtime.Object{workflow(p), task(p), job(p), model(p), template(p)} {
				expectHealth(object, "Progressing", kstatus.InProgressStatus)
			}
		},
		Entry("on a new object", v1alpha1.Progress{}, -1),
		Entry("on a completed one that was edited", progress(v1alpha1.Completed), 1),
		Entry("on a failed one that was edited", progress(v1alpha1.Failed), 1),
	)

	It("is Progressing in Argo CD without any status", func() {
		Expect(healthOf(workflow(v1alpha1.Progress{})).Status).To(Equal("Progressing"))
	})

	It("says in Argo CD how far the work is and why it has stopped", func() {
		failed := workflow(progress(v1alpha1.Failed))
		failed.Status.Tasks, failed.Status.Message = "2/3", `task "review" failed`
		Expect(healthOf(failed).Message).To(Equal(`Failed, 2/3 tasks, task "review" failed`))

		replaced := task(progress(v1alpha1.Completed))
		replaced.Status.Superseded, replaced.Status.Outcome = true, "needs-fix"
		Expect(healthOf(replaced).Message).To(Equal("Completed, superseded, needs-fix"))
	})
})
