package templates

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
)

func TestTemplates(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Templates")
}

var _ = Describe("A request", func() {
	key := types.NamespacedName{Namespace: "team", Name: "nightly"}
	var j *journal.Journal
	BeforeEach(func(ctx context.Context) {
		var err error
		j, err = journal.OpenSQLite(ctx, GinkgoT().TempDir())
		Expect(err).NotTo(HaveOccurred())
	})

	// firstPass is that of a new template which has a request.
	firstPass := func(uid types.UID, signOfCopy string) *pass {
		deps := Deps{Journal: j, SignOfCopy: func(client.Object) string { return signOfCopy }}
		p := &pass{reconciler: &reconciler{Deps: deps}, key: key, now: time.Unix(1, 0)}
		p.template = &v1alpha1.AgentWorkflowTemplate{
			UID: uid, Annotations: map[string]string{v1alpha1.AnnotationRequest: `{"id": "1", "action": "Run"}`},
		}
		p.status.ObservedGeneration = -1
		return p
	}

	It("counts once for each template, though an earlier one of that name had its id", func(ctx context.Context) {
		DeferCleanup(j.Close)
		for _, uid := range []types.UID{"old", "new", "new"} {
			Expect(firstPass(uid, "").addRequest(ctx)).To(Succeed())
		}
		Expect(j.OldestTriggers(ctx, key, journal.TriggerWaiting, batch)).To(HaveLen(2))
	})

	It("waits while the journal fails, unless it came with a copy", func(ctx context.Context) {
		Expect(j.Close()).To(Succeed())
		own, copied := firstPass("own", ""), firstPass("copied", "it is a copy")
		Expect(own.addRequest(ctx)).NotTo(Succeed())
		Expect(own.status.Request).To(BeNil())
		Expect(copied.addRequest(ctx)).NotTo(Succeed())
		Expect(copied.status.Request).To(HaveField("Refusal", ContainSubstring("it is a copy")))
	})
})
