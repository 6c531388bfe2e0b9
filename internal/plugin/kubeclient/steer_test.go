package kubeclient_test

import (
	"encoding/json"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/viewmodel"
)

var retry = v1alpha1.Request{Action: v1alpha1.ActionRetry}

var _ = Describe("Steering", func() {
	It("leaves the rest of the spec as it was stored", func() {
		root := workflow("inputs: {count: 3}")
		Expect(c.Suspend(ctx, root)).To(Succeed())
		stored := &unstructured.Unstructured{}
		stored.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(v1alpha1.KindWorkflow))
		Expect(admin.Get(ctx, client.ObjectKeyFromObject(root), stored)).To(Succeed())
		Expect(stored.Object["spec"]).To(And(
			HaveKeyWithValue("suspend", true), HaveKeyWithValue("inputs", HaveKeyWithValue("count", int64(3)))))
	})

	It("does not reach a new object that has taken the name", func() {
		old := workflow("")
		Expect(admin.Delete(ctx, old)).To(Succeed())
		successor := workflow("")
		Expect(c.Cancel(ctx, old)).To(MatchError("agentworkflow/wf was deleted"))
		Expect(c.Reread(ctx, successor)).To(HaveField("Spec.Cancel", false))
	})
})

var _ = Describe("An answer", func() {
	var task *v1alpha1.AgentTask
	approval := v1alpha1.Answer{Outcome: "approved"}
	BeforeEach(func() {
		task = addRound(workflow(""), "a", "1", "question: {id: 1, text: Go., outcomes: [approved, rejected]}")
	})

	It("outlasts another change of the task", func() {
		setStatus(task.DeepCopy(), "message: changed")
		Expect(c.Answer(ctx, task, approval)).To(Succeed())
		Expect(c.Reread(ctx, task)).To(HaveField("Spec.Answer", &v1alpha1.Answer{Question: 1, Outcome: "approved"}))
	})

	It("never goes to a later question", func() {
		setStatus(task.DeepCopy(), "question: {id: 2}")
		Expect(c.Answer(ctx, task, approval)).To(MatchError(ContainSubstring("now asks question 2")))
	})

	It("never replaces that of another person", func() {
		Expect(c.Answer(ctx, task.DeepCopy(), v1alpha1.Answer{Outcome: "rejected"})).To(Succeed())
		Expect(c.Answer(ctx, task, approval)).To(MatchError(ContainSubstring("answered already")))
	})
})

var _ = Describe("A retry", func() {
	DescribeTable("is refused at once, and not left on the object", func(reason string) {
		root := workflow("")
		setStatus(root, "phase: Failed, message: the cause, reason: "+reason)
		Expect(c.Request(ctx, root, retry, time.Second)).To(MatchError(MatchRegexp("refused the retry: .*the cause")))
		Expect(must(c.Reread(ctx, root)).GetAnnotations()).NotTo(HaveKey(v1alpha1.AnnotationRequest))
	}, Entry("for an invalid spec", "InvalidSpec"), Entry("for a lost journal", "JournalLost"))

	It("returns the manager's refusal", func() {
		root := workflow("")
		done := make(chan error, 1)
		go func() { done <- c.Request(ctx, root.DeepCopyObject().(client.Object), retry, time.Minute) }()
		var sent v1alpha1.Request
		Eventually(func() error {
			text := must(c.Reread(ctx, root)).GetAnnotations()[v1alpha1.AnnotationRequest]
			return json.Unmarshal([]byte(text), &sent)
		}).Should(Succeed())
		setStatus(root, "request: {id: "+sent.ID+", refusal: nothing has failed}")
		Eventually(done).Should(Receive(MatchError("agentworkflow/wf refused the retry: nothing has failed")))
	})

	It("says that it stays on the object when no manager answers", func() {
		Expect(c.Request(ctx, workflow(""), retry, time.Millisecond)).To(MatchError(ContainSubstring("stays on it")))
	})
})

var _ = Describe("Applied work", func() {
	DescribeTable("is replaced only by an edit that changes its results", func(edit string, replaced bool) {
		applied := workflow(`inputs: {pr: "7"}`)
		now := applied.DeepCopyObject().(client.Object)
		Expect(admin.Patch(ctx, now, merge("spec: {"+edit+"}"))).To(Succeed())
		Expect(kubeclient.CheckSameWork(applied, now) != nil).To(Equal(replaced))
	},
		Entry(nil, `inputs: {pr: "8"}`, true),
		Entry(nil, "tasks: [{name: a, description: A., human: true}]", true),
		Entry(nil, "transitions: [{from: a, event: rejected, end: Completed}]", true),
		Entry(nil, "workspace: {git: {url: other}}", true),
		Entry(nil, "suspend: true, cancel: true, parallelism: 1, timeout: 1h, budget: {tokens: 9}", false),
	)

	It("is watched through changes of its tasks, until it is deleted", func() {
		root := workflow("")
		phases := make(chan v1alpha1.Phase, 100)
		done := make(chan error, 1)
		go func() {
			done <- c.Watch(ctx, root, kubeclient.Brief, func(overview *viewmodel.Overview) (bool, error) {
				phases <- overview.Tasks[0].Current().Phase
				return false, nil
			})
		}()
		Eventually(phases).Should(Receive(Equal(v1alpha1.Pending)))
		addRound(root, "a", "1", "phase: Running")
		Eventually(phases).Should(Receive(Equal(v1alpha1.Running)))
		Expect(admin.Delete(ctx, root)).To(Succeed())
		workflow("")
		Eventually(done).Should(Receive(MatchError("agentworkflow/wf was deleted")))
	})
})
