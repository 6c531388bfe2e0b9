package manager

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestManager(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Manager")
}

// lease is a lock whose updates end as update says.
type lease struct {
	resourcelock.Interface
	update func() error
}

func (*lease) Identity() string { return "me" }

func (l *lease) Update(context.Context, resourcelock.LeaderElectionRecord) error { return l.update() }

var _ = It("A leader acts only while no other can have its Lease", func(ctx context.Context) {
	now, lock := clocktesting.NewFakeClock(time.Now()), &lease{update: func() error { return nil }}
	t, mine := &term{Interface: lock, clock: now}, resourcelock.LeaderElectionRecord{HolderIdentity: "me"}
	Expect(t.runs()).To(BeFalse())
	Expect(t.Update(ctx, mine)).To(Succeed())
	Expect(t.runs()).To(BeTrue())

	By("giving it up")
	Expect(t.Update(ctx, resourcelock.LeaderElectionRecord{})).To(Succeed())
	Expect(t.runs()).To(BeFalse())

	By("pausing in the middle of a renewal")
	lock.update = func() error { now.Step(leaseDuration); return nil }
	Expect(t.Update(ctx, mine)).To(Succeed())
	Expect(t.runs()).To(BeFalse())

	By("failing to renew")
	lock.update = func() error { return context.DeadlineExceeded }
	Expect(t.Update(ctx, mine)).NotTo(Succeed())
	Expect(t.runs()).To(BeFalse())
})
