package kubeclient_test

import (
	"encoding/json"
	"net/http"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/protocol"
)

// serveOutputs plays a gateway whose journal has an output for each run, and which gives one record a page.
func serveOutputs(runs ...string) {
	gateway = func(w http.ResponseWriter, r *http.Request) {
		Expect(r.Header.Get(protocol.HeaderToken)).NotTo(BeEmpty())
		after := must(strconv.Atoi(r.URL.Query().Get("after")))
		page := []protocol.Record{}
		if after < len(runs) && r.URL.Query().Get("kind") == protocol.RecordOutput {
			data := must(json.Marshal(protocol.Output{Text: "of " + runs[after]}))
			page = append(page, protocol.Record{ID: int64(after + 1), RunID: runs[after], Data: data})
		}
		Expect(json.NewEncoder(w).Encode(page)).To(Succeed())
	}
}

var _ = Describe("A workflow's results", func() {
	It("are those of the rounds that stand", func() {
		root := workflow("")
		addRound(root, "a", "1", "phase: Completed, runID: old, superseded: true")
		addRound(root, "a", "2", "phase: Completed, runID: new")
		setStatus(root, "phase: Completed")
		serveOutputs("new", "old")
		Expect(c.Results(ctx, root)).To(Equal([]kubeclient.Result{{Task: "wf-a2", Output: "of new"}}))

		serveOutputs("old")
		Expect(c.Results(ctx, root)).Error().To(MatchError("the journal has no output of task wf-a2"))
	})

	It("are a fan-out's items with failures marked, and not a finally task's output", func() {
		root := apply(v1alpha1.KindWorkflow, "wf", `inputs: {l: [1, 2]}, tasks: [
			{name: a, description: A., human: true, forEach: {input: l}},
			{name: b, description: B., human: true, finally: true, blockedBy: [a]}]`)
		fanOut := addRound(root, "a", "1", "phase: Completed, runID: all")
		addRound(root, "b", "1", "phase: Completed, runID: tidy")
		for _, item := range []*v1alpha1.AgentTask{
			addRound(root, "a.1", "1", "phase: Failed, subject: one, reason: Timeout, message: too slow"),
			addRound(root, "a.2", "1", "phase: Completed, subject: two, runID: second"),
		} {
			Expect(admin.Patch(ctx, item, merge("metadata: {labels: {belay.dev/item-of: a}}"))).To(Succeed())
		}
		setStatus(root, "phase: Completed")
		serveOutputs("second", "all", "tidy")
		want := []kubeclient.Result{
			{Task: "wf-a.11", Subject: "one", Output: "Failed (Timeout: too slow)", Failed: true},
			{Task: "wf-a.21", Subject: "two", Output: "of second"},
		}
		Expect(c.Results(ctx, root)).To(Equal(want))
		Expect(c.Results(ctx, fanOut)).To(Equal(want))
	})

	It("show how far a failed one came, and why it failed", func() {
		root := workflow("")
		addRound(root, "a", "1", "phase: Completed, runID: first")
		addRound(root, "b", "1", "phase: Failed, runID: second, reason: Timeout, message: too slow")
		setStatus(root, "phase: Failed")
		serveOutputs("first")
		Expect(c.Results(ctx, root)).To(HaveExactElements(
			kubeclient.Result{Task: "wf-a1", Output: "of first"},
			And(
				HaveField("Task", "wf-b1"),
				HaveField("Failed", true),
				HaveField("Output", ContainSubstring("too slow")),
			),
		))
	})

	DescribeTable("are refused with the cause", func(status, cause string) {
		root := workflow("")
		setStatus(root, status)
		Expect(c.Results(ctx, root)).Error().To(MatchError(ContainSubstring(cause)))
	},
		Entry("while it runs", "phase: Running", "since it is Running"),
		Entry("if nothing ran", "phase: Failed, reason: InvalidSpec", "Failed (InvalidSpec)"),
	)
})

var _ = Describe("A request to the gateway", func() {
	DescribeTable("fails with what to do", func(code int, advice string) {
		gateway = func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", code) }
		Expect(c.ManagerVersion(ctx)).Error().To(MatchError(ContainSubstring(advice)))
	},
		Entry("while the manager is down", http.StatusServiceUnavailable, "is the manager in namespace belay-system"),
		Entry("for an older manager", http.StatusNotFound, "too old"),
	)

	It("names the flag when Belay is not in that namespace", func() {
		Expect(c.ManagerVersion(ctx)).Error().To(MatchError(ContainSubstring("set --belay-namespace")))
	})
})
