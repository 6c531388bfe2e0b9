package controller

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
)

func TestController(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Controller")
}

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// passOver returns a scope and a pass over a running workflow, with a client that has the given functions.
func passOver(functions interceptor.Funcs) (*scope, *pass) {
	scheme := runtime.NewScheme()
	Expect(v1alpha1.AddToScheme(scheme)).To(Succeed())
	workflow := &v1alpha1.AgentWorkflow{Namespace: "team", Name: "wf", UID: "wf"}
	workflow.Status.Phase = v1alpha1.Running
	kube := fake.NewClientBuilder().WithScheme(scheme).WithObjects(workflow).WithStatusSubresource(workflow).
		WithInterceptorFuncs(functions).Build()
	root, err := getRoot(context.Background(), kube, rootOf(workflow).key())
	Expect(err).NotTo(HaveOccurred())
	s := newScopes().of(root.key(), root)
	return s, s.newPass(&Deps{Client: kube, Clock: clocktesting.NewFakePassiveClock(noon)}, root)
}

var _ = Describe("A pass that fails", func() {
	It("keeps no state after a panic, since that may be ahead of the journal", func(ctx context.Context) {
		s, p := passOver(interceptor.Funcs{
			List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { panic("a bug") },
		})
		s.log.state = &plan.State{}
		Expect(func() { _ = s.run(ctx, p) }).To(Panic())
		Expect(s.log.state).To(BeNil())
	})

	DescribeTable("says why in status, and leaves the phase", func(ctx context.Context, cause error, reason string) {
		_, p := passOver(interceptor.Funcs{})
		Expect(reportFailure(ctx, p, cause)).To(MatchError(cause))
		root, err := getRoot(ctx, p.Client, p.root.key())
		Expect(err).NotTo(HaveOccurred())
		Expect(root.status()).To(And(HaveField("Phase", v1alpha1.Running), HaveField("Reason", reason)))
	},
		Entry("for the planner", &plan.Fault{What: "a bug"}, v1alpha1.ReasonInternalError),
		Entry("for the journal", journalError{errors.New("the disk is full")}, v1alpha1.ReasonJournalUnavailable),
		Entry("unless it will pass by itself", errors.New("the cache is behind"), ""))

	It("writes no status over the sign of a copy", func(ctx context.Context) {
		_, p := passOver(interceptor.Funcs{})
		copied, _ := p.root.Object.(*v1alpha1.AgentWorkflow)
		copied.Status.ObservedGeneration = -1
		copied.ManagedFields = []metav1.ManagedFieldsEntry{{Subresource: "status"}}
		cause := journalError{errors.New("the disk is full")}
		Expect(reportFailure(ctx, p, cause)).To(MatchError(cause))
		root, err := getRoot(ctx, p.Client, p.root.key())
		Expect(err).NotTo(HaveOccurred())
		Expect(root.status().Reason).To(BeEmpty())
	})

	It("refuses a request once the journal is lost", func(ctx context.Context) {
		_, p := passOver(interceptor.Funcs{
			List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { return nil },
		})
		p.root.SetAnnotations(map[string]string{v1alpha1.AnnotationRequest: `{"id": "1", "action": "Retry"}`})
		Expect(reportFailure(ctx, p, errJournalLost)).To(Succeed())
		root, err := getRoot(ctx, p.Client, p.root.key())
		Expect(err).NotTo(HaveOccurred())
		Expect(root.status()).To(And(
			HaveField("Reason", v1alpha1.ReasonJournalLost), HaveField("Request.Refusal", errJournalLost.Error())))
	})
})

var _ = Describe("An overlay", func() {
	pod := func(version string) *corev1.Pod {
		return &corev1.Pod{UID: "pod", ResourceVersion: version}
	}
	var writes *overlay[*corev1.Pod]
	BeforeEach(func() {
		writes = &overlay[*corev1.Pod]{}
		writes.put(pod("10"), noon)
	})

	It("shows a write until the cache has a version as new", func() {
		Expect(writes.over([]*corev1.Pod{pod("9")}, noon)).To(Equal([]*corev1.Pod{pod("10")}))
		Expect(writes.over([]*corev1.Pod{pod("11")}, noon)).To(Equal([]*corev1.Pod{pod("11")}))
	})

	It("believes for a while in an object that the cache has never had", func() {
		Expect(writes.over(nil, noon.Add(cacheLag/2))).To(HaveLen(1))
		Expect(writes.over(nil, noon.Add(cacheLag))).To(BeEmpty())
	})

	It("takes an object that has left the cache for gone", func() {
		writes.over([]*corev1.Pod{pod("9")}, noon)
		Expect(writes.over(nil, noon)).To(BeEmpty())
	})
})

var _ = Describe("A refusal", func() {
	overQuota := func(name string) error {
		return apierrors.NewForbidden(corev1.Resource("pods"), name, errors.New("exceeded quota"))
	}

	It("holds back the next try, keeps its words for a while, and ends with a success", func() {
		var refused refusal
		refused.note(&pass{now: noon}, overQuota("first"))
		Expect(refused.forQuota).To(BeTrue())
		Expect(refused.mayTry(&pass{now: noon.Add(retryCreate / 2)})).To(BeFalse())
		Expect(refused.mayTry(&pass{now: noon.Add(retryCreate)})).To(BeTrue())

		refused.note(&pass{now: noon.Add(retryCreate)}, overQuota("second"))
		Expect(refused.message).To(ContainSubstring("first"))
		refused.note(&pass{now: noon.Add(2 * rewordEvery)}, overQuota("third"))
		Expect(refused.message).To(ContainSubstring("third"))
		refused.note(&pass{now: noon.Add(3 * rewordEvery)}, nil)
		Expect(refused).To(BeZero())
	})
})

var _ = Describe("The name of a child", func() {
	It("is valid however long the root's is, and is another for a later root of that name", func() {
		long := strings.Repeat("a.", 120) + "z"
		Expect(childName(long, "first", "workspace")).NotTo(Equal(childName(long, "second", "workspace")))
		Expect(validation.IsDNS1123Subdomain(childName(long, "first", "workspace"))).To(BeEmpty())
		Expect(validation.IsValidLabelValue(childName(long, "first", "workspace"))).To(BeEmpty())
	})

	It("stays the same in every release, or volumes would be lost", func() {
		Expect(childName("report", "uid", "workspace")).To(Equal("report-7e0867f6-workspace"))
	})
})

var _ = DescribeTable("A task's status differs", func(change func(*v1alpha1.AgentTaskStatus), want difference) {
	was := v1alpha1.AgentTaskStatus{BlockedBy: "a,b,c and 9 more"}
	now := was
	change(&now)
	Expect(compareTasks(now, was)).To(Equal(want))
},
	Entry("not at all", func(*v1alpha1.AgentTaskStatus) {}, noDifference),
	Entry("in progress for usage", func(s *v1alpha1.AgentTaskStatus) { s.Usage.Calls++ }, progressOnly),
	Entry("in progress for a long list of blockers", func(s *v1alpha1.AgentTaskStatus) { s.BlockedBy = "b,c,d and 8 more" }, progressOnly),
	Entry("in news for the last few blockers", func(s *v1alpha1.AgentTaskStatus) { s.BlockedBy = "z" }, news),
	Entry("in news for a phase", func(s *v1alpha1.AgentTaskStatus) { s.Phase = v1alpha1.Running }, news),
)
