package controller

import (
	"context"
	"encoding/json"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

var _ = Describe("The state of a workflow that lone tasks depend on", func() {
	var p *pass
	var own *scope
	BeforeEach(func(ctx context.Context) {
		own, p = passOver(interceptor.Funcs{})
		var err error
		p.Journal, err = journal.OpenSQLite(ctx, GinkgoT().TempDir())
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(p.Journal.Close)
		p.blockerStates = newBlockerStates()
	})

	// commit gives a workflow the tasks a and b, and puts them in the round after the given version.
	commit := func(ctx context.Context, workflow string, version int32) {
		GinkgoHelper()
		spec := &statelog.Spec{
			Agents: []v1alpha1.NamedAgent{{Name: "worker"}},
			Tasks:  []v1alpha1.WorkflowTask{{Name: "a", Description: "Work."}, {Name: "b", Description: "Work."}},
		}
		c := journal.Commit{Scope: journal.Scope{ID: workflow, Name: workflow, Version: int64(version)}}
		for _, record := range []statelog.Record{
			{Spec: spec},
			{Round: &statelog.Round{ID: "a", Number: version + 1}},
			{Round: &statelog.Round{ID: "b", Number: version + 1}},
		} {
			record.Format = statelog.Format
			data, err := json.Marshal(record)
			Expect(err).NotTo(HaveOccurred())
			c.Records = append(c.Records, protocol.Record{Kind: protocol.RecordState, Data: data})
		}
		Expect(p.Journal.Commit(ctx, c)).To(Succeed())
	}
	// read asks about a blocker as a dependent that has never asked before.
	read := func(ctx context.Context, workflow, id string) plan.External {
		GinkgoHelper()
		owner := &v1alpha1.AgentWorkflow{Name: workflow, UID: types.UID(workflow)}
		kind := v1alpha1.GroupVersion.WithKind(v1alpha1.KindWorkflow)
		external, err := new(blockerReader).read(ctx, p, &v1alpha1.AgentTask{
			Name: workflow + "-" + id, UID: types.UID(id),
			Labels:          map[string]string{v1alpha1.LabelTask: id},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, kind)},
		})
		Expect(err).NotTo(HaveOccurred())
		return external
	}

	It("is reduced once for each version, for all dependents and blockers", func(ctx context.Context) {
		commit(ctx, "wf", 0)
		Expect(read(ctx, "wf", "a")).To(And(HaveField("Identity", "wf/a"), HaveField("Round", int32(1))))
		first := p.blockerStates.of("wf").state
		Expect(first).NotTo(BeNil())
		Expect(read(ctx, "wf", "b")).To(And(HaveField("Identity", "wf/b"), HaveField("Result.Task", "wf-b")))
		Expect(p.blockerStates.of("wf").state).To(BeIdenticalTo(first))

		commit(ctx, "wf", 1)
		Expect(read(ctx, "wf", "b").Round).To(BeEquivalentTo(2))
	})

	It("is kept for only so many workflows", func(ctx context.Context) {
		for i := range mostBlockerStates + 1 {
			workflow := fmt.Sprint("wf", i)
			commit(ctx, workflow, 0)
			read(ctx, workflow, "a")
		}
		Expect(p.blockerStates.byScope.Len()).To(Equal(mostBlockerStates))
	})

	It("goes when the workflow does", func(ctx context.Context) {
		commit(ctx, string(own.uid), 0)
		read(ctx, "wf", "a")
		Expect(p.blockerStates.byScope.Len()).To(Equal(1))

		p.Leading = func() bool { return true }
		r := &scopeReconciler{Deps: *p.Deps, scopes: newScopes()}
		r.scopes.of(p.root.key(), p.root)
		Expect(p.Client.Delete(ctx, p.root.Object)).To(Succeed())
		Expect(r.Reconcile(ctx, p.root.key())).To(BeZero())
		Expect(p.blockerStates.byScope.Len()).To(BeZero())

		By("not coming back for a dependent that was already asking")
		_, err := p.blockerStates.offer(ctx, p.Journal, "wf", "a")
		Expect(err).To(MatchError(journal.ErrNotFound))
		Expect(p.blockerStates.byScope.Len()).To(BeZero())
	})
})
