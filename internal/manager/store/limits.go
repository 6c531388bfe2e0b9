package store

import (
	"cmp"
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"belay.dev/belay/internal/protocol"
)

var (
	refusals = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "belay_store_refusals_total", Help: "Packs of files that could not be written or read, by reason.",
	}, []string{"reason"})
	// Both series exist from the start, so that the first refusal shows as a rise.
	refusedAsFull        = refusals.WithLabelValues("Full")
	refusedAsUnavailable = refusals.WithLabelValues("Unavailable")

	damagedPacks = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: "belay_store_damaged_packs_total", Help: "Packs of files that were found missing or altered.",
	})
)

// Limits are in bytes. Zero stands for the default.
type Limits struct {
	// Quota bounds the files of each namespace.
	Quota int64
	// Database bounds all files together in PostgreSQL, whose free room cannot be asked for.
	Database int64
}

func (l Limits) withDefaults() Limits {
	return Limits{Quota: cmp.Or(l.Quota, 10<<30), Database: cmp.Or(l.Database, 20<<30)}
}

// LimitsFromEnv reads the BELAY_STORE_ variables.
func LimitsFromEnv(getenv func(string) string) (limits Limits, err error) {
	limits.Quota, err = parseSize(getenv, "BELAY_STORE_QUOTA")
	if err != nil {
		return limits, err
	}
	limits.Database, err = parseSize(getenv, "BELAY_STORE_DATABASE_LIMIT")
	return limits, err
}

func parseSize(getenv func(string) string, name string) (int64, error) {
	if getenv(name) == "" {
		return 0, nil
	}
	size, err := resource.ParseQuantity(getenv(name))
	if err != nil || size.Value() < 1<<20 {
		return 0, fmt.Errorf("%s is %q; it must be a size of 1Mi or more, such as 10Gi", name, getenv(name))
	}
	return size.Value(), nil
}

// checkRoom refuses a pack that the namespace has no room for.
//
// Beside the journal, a namespace may never hold more than is still free. So one alone gets half of the room, and
// whatever its quota, it cannot stop the checkpoints of another.
func (s *Store) checkRoom(ctx context.Context, namespace string, size int64) error {
	used, err := s.journal.StoreUse(ctx, namespace)
	if err != nil {
		return err
	}
	if used+size > s.limits.Quota {
		return s.overQuota(namespace)
	}
	if s.bucket != nil {
		return nil
	}
	room, known := s.journal.RoomForPacks()
	where, remedy := "on the journal's volume", "enlarge that volume"
	if !known {
		total, err := s.journal.TotalStoreUse(ctx)
		if err != nil {
			return err
		}
		room = s.limits.Database - total
		where, remedy = "in the journal's database", "raise store.databaseLimit"
	}
	if used+size > room-size {
		return full("namespace "+namespace+" has its share of the room "+where, "configure a bucket or "+remedy)
	}
	return nil
}

func (s *Store) overQuota(namespace string) error {
	quota := resource.NewQuantity(s.limits.Quota, resource.BinarySI)
	return full(fmt.Sprintf("namespace %s has used its quota of %s", namespace, quota), "raise store.quota")
}

func full(cause, remedy string) error {
	refusedAsFull.Inc()
	return refuse(protocol.StatusStoreFull,
		"the store is full: %s; delete old workflows, set workspace.exclude, or have an administrator %s",
		cause, remedy)
}
