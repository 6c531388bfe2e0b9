package gitops_test

import (
	"encoding/json"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/api/v1alpha1"
)

// asking is a workflow's task with an open question, and the answer to the one before still in its spec.
func asking(outcomes ...string) *v1alpha1.AgentTask {
	t := task(progress(v1alpha1.WaitingInput))
	t.OwnerReferences = []metav1.OwnerReference{{Kind: v1alpha1.KindWorkflow, Name: "report"}}
	t.Spec.Answer = &v1alpha1.Answer{Question: 2, Outcome: "rejected", Text: "Not that command."}
	t.Status.Question = &v1alpha1.Question{ID: 3, Text: "Go on?", Outcomes: outcomes}
	return t
}

var _ = Describe("Argo CD's actions", func() {
	DescribeTable("are offered on a workflow and a lone task when they would do something",
		func(phase v1alpha1.Phase, names ...string) {
			Expect(enabled(workflow(progress(phase)))).To(ConsistOf(names))
			Expect(enabled(task(progress(phase)))).To(ConsistOf(names))
		},
		Entry("running", v1alpha1.Running, "suspend", "cancel"),
		Entry("failed", v1alpha1.Failed, "retry"),
		Entry("cancelled", v1alpha1.Cancelled, "retry"),
		Entry("completed", v1alpha1.Completed),
	)

	It("offer only cancel on a job, until it ends", func() {
		Expect(enabled(job(progress(v1alpha1.Running)))).To(ConsistOf("cancel"))
		Expect(enabled(job(progress(v1alpha1.Failed)))).To(BeEmpty())
	})

	It("offer only cancel and the fitting answers on a task that Belay made", func() {
		Expect(enabled(asking("approved", "rejected"))).To(ConsistOf("cancel", "approve", "reject", "answer"))
		Expect(enabled(asking("ship", "hold"))).To(ConsistOf("cancel", "answer"))
		Expect(enabled(asking())).To(ConsistOf("cancel", "answer"))
	})

	It("suspend, and resume by removing the field, so that the spec is Git's again", func() {
		running := workflow(progress(v1alpha1.Running))
		suspended := must(act("suspend", running, nil))
		Expect(suspended.Spec.Suspend).To(BeTrue())
		Expect(enabled(suspended)).To(ConsistOf("resume", "cancel"))

		_, defined := scripts(suspended)
		resumed := must(evaluate[map[string]json.RawMessage](defined["resume"], suspended, nil))
		Expect(resumed["spec"]).To(MatchJSON(must(json.Marshal(running.Spec))))
	})

	It("run a template under a new id each time, if it needs no inputs, and leave its spec as it is", func() {
		t := template(progress(v1alpha1.Completed))
		t.Spec.Parameters = []v1alpha1.Parameter{{Name: "note", Default: new(v1alpha1.Text(""))}}
		Expect(enabled(t)).To(ConsistOf("run", "suspend"))
		asked := must(act("run", t, nil))
		Expect(asked.Spec).To(Equal(t.Spec))
		Expect(asked.Annotations[v1alpha1.AnnotationRequest]).To(MatchJSON(`{"id": "argocd-41", "action": "Run"}`))
		Expect(enabled(must(act("suspend", t, nil)))).To(ConsistOf("run", "resume"))

		t.Spec.Parameters = append(t.Spec.Parameters, v1alpha1.Parameter{Name: "repo"})
		Expect(enabled(t)).To(ConsistOf("suspend"))
	})

	It("cancel a workflow, a task and a job", func() {
		p := progress(v1alpha1.Running)
		Expect(must(act("cancel", workflow(p), nil)).Spec.Cancel).To(BeTrue())
		Expect(must(act("cancel", task(p), nil)).Spec.Cancel).To(BeTrue())
		Expect(must(act("cancel", job(p), nil)).Spec.Cancel).To(BeTrue())
	})

	It("retry under a new id each time, and lift a cancel", func() {
		request := func(w *v1alpha1.AgentWorkflow) (r v1alpha1.Request) {
			Expect(json.Unmarshal([]byte(w.Annotations[v1alpha1.AnnotationRequest]), &r)).To(Succeed())
			return r
		}
		cancelled := workflow(progress(v1alpha1.Cancelled))
		cancelled.Spec.Cancel = true
		first := must(act("retry", cancelled, nil))
		Expect(first.Spec.Cancel).To(BeFalse())
		Expect(request(first).Action).To(Equal(v1alpha1.ActionRetry))

		first.ResourceVersion = "57"
		Expect(request(must(act("retry", first, nil))).ID).NotTo(Equal(request(first).ID))
	})

	DescribeTable("answer the open question, and keep nothing of the last answer",
		func(name string, t *v1alpha1.AgentTask, params map[string]string, want v1alpha1.Answer) {
			Expect(must(act(name, t, params)).Spec.Answer).To(Equal(&want))
		},
		Entry("approve", "approve", asking("approved", "rejected"), nil, v1alpha1.Answer{Question: 3, Outcome: "approved"}),
		Entry("reject", "reject", asking("approved", "rejected"), nil, v1alpha1.Answer{Question: 3, Outcome: "rejected"}),
		Entry("with an outcome", "answer", asking("ship", "hold"), map[string]string{"outcome": "hold", "text": "Friday."},
			v1alpha1.Answer{Question: 3, Outcome: "hold", Text: "Friday."}),
		Entry("with text", "answer", asking(), map[string]string{"outcome": "", "text": `"Blue"`},
			v1alpha1.Answer{Question: 3, Text: `"Blue"`}),
	)

	DescribeTable("refuse an answer that does not fit",
		func(t *v1alpha1.AgentTask, message string) {
			Expect(act("approve", t, nil)).Error().To(MatchError(ContainSubstring(message)))
		},
		Entry("no question", task(progress(v1alpha1.Running)), "task report has no open question"),
		Entry("other outcomes", asking("ship", "hold"), "takes one of the outcomes ship, hold"),
		Entry("no outcomes", asking(), "takes text and no outcome"),
	)
})
