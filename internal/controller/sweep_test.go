package controller

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
)

var _ = Describe("The sweep of a full journal, whose objects are all missing", func() {
	var j *journal.Journal
	// sweepAfter lets time pass, sweeps, and returns the scopes that are left.
	var sweepAfter func(pause time.Duration, full bool) []journal.Scope
	archived, plain := HaveField("ID", "archived"), HaveField("ID", "plain")

	BeforeEach(func() {
		ctx := context.Background()
		var err error
		j, err = journal.OpenSQLite(ctx, GinkgoT().TempDir())
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(j.Close)
		for _, id := range []string{"archived", "plain"} {
			scope := journal.Scope{ID: id, Namespace: "team", Kind: v1alpha1.KindWorkflow, Name: id}
			Expect(j.Commit(ctx, journal.Commit{Scope: scope})).To(Succeed())
		}
		Expect(j.BeginCopy(ctx, "archived", "folder")).To(Succeed())
		Expect(j.Evict(ctx, "archived", "digest", journal.Extent{Version: 1})).To(Succeed())

		scheme := runtime.NewScheme()
		Expect(v1alpha1.AddToScheme(scheme)).To(Succeed())
		kube := fake.NewClientBuilder().WithScheme(scheme).Build()
		clock := clocktesting.NewFakeClock(noon)
		s := newSweeper(Deps{Client: kube, Live: kube, Journal: j, Clock: clock})
		sweepAfter = func(pause time.Duration, full bool) []journal.Scope {
			clock.Step(pause)
			Expect(s.sweepOnce(ctx, full)).To(Succeed())
			left, err := j.Scopes(ctx)
			Expect(err).NotTo(HaveOccurred())
			return left
		}
	})

	It("makes room if the journal stays full, but keeps what is archived for its week", func(ctx context.Context) {
		sweepAfter(0, true)
		Expect(sweepAfter(30*time.Second, true)).To(ConsistOf(archived))
		Expect(j.StrayCopies(ctx)).To(BeEmpty())
		Expect(sweepAfter(absenceLimit, true)).To(BeEmpty())
	})

	It("deletes nothing for single errors", func() {
		for range 2 {
			Expect(sweepAfter(time.Hour, true)).To(ConsistOf(archived, plain))
			Expect(sweepAfter(sweepFullEvery, true)).To(ConsistOf(archived, plain))
			Expect(sweepAfter(sweepEvery, false)).To(ConsistOf(archived, plain))
		}
	})
})
