package manager

import (
	"context"
	"crypto/rand"
	"os"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
)

const (
	leaseName     = "belay-manager"
	leaseDuration = 12 * time.Second
	renewDeadline = 9 * time.Second
)

// term is the leader's Lease, and knows when this manager last held it. Leader election does not
// fence: a leader that wakes from a pause goes on for renewDeadline beside its successor.
type term struct {
	resourcelock.Interface
	clock   clock.PassiveClock
	renewed atomic.Pointer[time.Time]
}

func newTerm(config *rest.Config, namespace string) (*term, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, namespace, leaseName,
		resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()}, config, renewDeadline)
	return &term{Interface: lock, clock: clock.RealClock{}}, err
}

// runs reports whether no other manager can have become the leader.
func (t *term) runs() bool {
	renewed := t.renewed.Load()
	return renewed != nil && t.clock.Since(*renewed) < leaseDuration
}

func (t *term) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return t.write(ctx, record, t.Interface.Create)
}

func (t *term) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return t.write(ctx, record, t.Interface.Update)
}

func (t *term) write(ctx context.Context, record resourcelock.LeaderElectionRecord,
	do func(context.Context, resourcelock.LeaderElectionRecord) error,
) error {
	before := t.clock.Now()
	if record.HolderIdentity != t.Identity() {
		t.renewed.Store(nil)
		return do(ctx, record)
	}
	err := do(ctx, record)
	if err == nil {
		t.renewed.Store(&before)
	}
	return err
}
