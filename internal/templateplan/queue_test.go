package templateplan_test

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/templateplan"
)

var noon = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)

// runsOf returns runs in the order of their creation, from texts such as "a2 Running". The first letter is the value
// of the input "repo", and a run with no phase is queued.
func runsOf(t *v1alpha1.AgentWorkflowTemplate, texts ...string) (runs []*v1alpha1.AgentWorkflow) {
	t.Spec.Parameters = []v1alpha1.Parameter{{Name: "repo"}}
	for i, text := range texts {
		name, phase, hasStarted := strings.Cut(text, " ")
		start := templateplan.Start{Name: name, Time: noon.Add(time.Duration(i)), Inputs: map[string]string{"repo": name[:1]}}
		run := must(templateplan.NewRun(t, start))
		if hasStarted {
			delete(run.Annotations, v1alpha1.AnnotationQueued)
			run.Status.Phase = v1alpha1.Phase(phase)
			run.Status.CompletionTime = new(metav1.NewTime(noon))
		}
		runs = append(runs, run)
	}
	return runs
}

func movesOf(runs []*v1alpha1.AgentWorkflow) (texts []string) {
	for _, move := range templateplan.Moves(runs) {
		if move.Cancel == "" {
			texts = append(texts, "start "+move.Run.Name)
		} else {
			texts = append(texts, "cancel "+move.Run.Name)
		}
	}
	return texts
}

var _ = Describe("The queue", func() {
	DescribeTable("moves",
		func(concurrency string, runs []string, moves ...string) {
			Expect(movesOf(runsOf(template("concurrency: {"+concurrency+"}"), runs...))).To(ConsistOf(moves))
		},
		Entry("the oldest first", "policy: Queue", []string{"a1 Failed", "z2", "a3"}, "start z2"),
		Entry("nothing past a run that waits for a person", "policy: Queue", []string{"a1 WaitingInput", "b2"}),
		Entry("each value by itself", "policy: Queue, by: repo", []string{"a1 Running", "a2", "b3", "b4", "c5"}, "start b3", "start c5"),
		Entry("one of two that came at once", "policy: Skip", []string{"a1", "a2"}, "start a1", "cancel a2"),
		Entry("only the newest", "policy: Replace", []string{"a1", "a2", "a3"}, "cancel a1", "cancel a2", "start a3"),
		Entry("the newest only once its rival has ended", "policy: Replace, by: repo",
			[]string{"a1 Running", "b2 Running", "a3"}, "cancel a1"),
		Entry("nothing for a retried run while a later one works", "policy: Replace", []string{"a1", "a2 Running"}),
	)

	It("waits for a cancelled run to end, and for one that is being retried", func() {
		runs := runsOf(template("concurrency: {policy: Replace}"), "a1 Running", "a2")
		runs[0].Spec.Cancel = true
		Expect(movesOf(runs)).To(BeEmpty())

		runs = runsOf(template("concurrency: {policy: Queue}"), "a1 Failed", "a2")
		runs[0].Annotations[v1alpha1.AnnotationRequest] = `{"id": "1", "action": "Retry"}`
		Expect(movesOf(runs)).To(BeEmpty())
	})

	DescribeTable("neither cancels nor waits for a workflow that",
		func(change func(*v1alpha1.AgentWorkflow)) {
			runs := runsOf(template("concurrency: {policy: Replace}"), "a1 Running", "a2")
			change(runs[0])
			Expect(movesOf(runs)).To(ConsistOf("start a2"))
		},
		Entry("only has the label", func(w *v1alpha1.AgentWorkflow) { w.Annotations = nil }),
		Entry("is a copy of a run", func(w *v1alpha1.AgentWorkflow) { w.Name = "mine" }),
	)
})

var _ = Describe("Keep", func() {
	surplus := func(t *v1alpha1.AgentWorkflowTemplate, runs []*v1alpha1.AgentWorkflow) (names []string) {
		doomed, _ := templateplan.Surplus(t, runs, noon.Add(time.Hour))
		for _, run := range doomed {
			names = append(names, run.Name)
		}
		return names
	}

	It("counts completed and failed runs apart, and keeps the newest", func() {
		t := template("keep: {completed: 1, failed: 2}")
		runs := runsOf(t, "a1 Failed", "a2 Completed", "a3 Cancelled", "a4 Running", "a5 Completed", "a6 Failed")
		Expect(surplus(t, runs)).To(ConsistOf("a1", "a2"))
	})

	It("lets no run that was replaced push out a failure", func() {
		t := template("keep: {failed: 2}")
		runs := runsOf(t, "a1 Failed", "a2 Cancelled", "a3 Cancelled")
		for _, run := range runs[1:] {
			run.Annotations[v1alpha1.AnnotationDisplaced] = "replaced by run a4"
		}
		Expect(surplus(t, runs)).To(ConsistOf("a2"))
	})

	It("leaves time to read a result", func() {
		t := template("keep: {completed: 0}")
		doomed, again := templateplan.Surplus(t, runsOf(t, "a1 Completed"), noon.Add(time.Second))
		Expect(doomed).To(BeEmpty())
		Expect(again).To(BeTemporally("==", noon.Add(10*time.Second)))
	})

	DescribeTable("spares a workflow that",
		func(change func(*v1alpha1.AgentWorkflow)) {
			t := template("keep: {failed: 0}")
			runs := runsOf(t, "a1 Failed")
			Expect(surplus(t, runs)).To(HaveLen(1))
			change(runs[0])
			Expect(surplus(t, runs)).To(BeEmpty())
		},
		Entry("only has the label", func(w *v1alpha1.AgentWorkflow) { w.Annotations = nil }),
		Entry("is a copy of a run", func(w *v1alpha1.AgentWorkflow) { w.Name = "mine" }),
		Entry("was just edited", func(w *v1alpha1.AgentWorkflow) { w.Generation++ }),
		Entry("is to be retried", func(w *v1alpha1.AgentWorkflow) {
			w.Annotations[v1alpha1.AnnotationRequest] = `{"id": "1", "action": "Retry"}`
		}),
		Entry("waits for its journal", func(w *v1alpha1.AgentWorkflow) { w.Status.Reason = v1alpha1.ReasonJournalLost }),
		Entry("has work behind a bad edit", func(w *v1alpha1.AgentWorkflow) {
			w.Status.Reason, w.Status.StartTime = v1alpha1.ReasonInvalidSpec, w.Status.CompletionTime
		}),
	)
})
