package controller

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
)

var (
	handOff = promauto.With(metrics.Registry).NewHistogram(prometheus.HistogramOpts{
		Name:    "belay_task_handoff_seconds",
		Help:    "Time from a task's last blocker ending to a runner getting its lease.",
		Buckets: prometheus.ExponentialBuckets(0.001, 3, 12),
	})
	recoveries = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "belay_recoveries_total",
		Help: "Recovery steps, by the reason of their Event.",
	}, []string{"namespace", "reason"})
	tasksByPhase = prometheus.NewDesc("belay_tasks", "AgentTasks that are not superseded, by phase.",
		[]string{"namespace", "phase"}, nil)
)

// recoveryReasons bounds the label's values, which a runner could otherwise make up.
var recoveryReasons = []string{
	v1alpha1.ReasonCheckpointFailed,
	v1alpha1.ReasonContextCompacted,
	v1alpha1.ReasonContextFull,
	v1alpha1.ReasonFilesLost,
	v1alpha1.ReasonModelBackoff,
	v1alpha1.ReasonModelFallback,
	v1alpha1.ReasonOutputCapLowered,
	v1alpha1.ReasonOutputContinued,
	v1alpha1.ReasonOutputEscalated,
	v1alpha1.ReasonOutputRejected,
	v1alpha1.ReasonRequestAdapted,
	v1alpha1.ReasonResumed,
	v1alpha1.ReasonRetrying,
	v1alpha1.ReasonRewound,
	v1alpha1.ReasonToolInterrupted,
	v1alpha1.ReasonWorkspaceKept,
	v1alpha1.ReasonWorkspaceMoved,
}

func countEvent(event journal.Event) {
	switch {
	case slices.Contains(recoveryReasons, event.Reason):
		recoveries.WithLabelValues(event.Object.Namespace, event.Reason).Inc()
	case event.Reason == v1alpha1.ReasonNotifyFailed, event.Reason == v1alpha1.ReasonNotifyAbandoned:
		// These have a counter of their own.
	case !isPhaseChange(event):
		recoveries.WithLabelValues(event.Object.Namespace, "Other").Inc()
	}
}

// timeHandOffs measures the rounds with blockers that have just got their first lease.
func timeHandOffs(p *pass, state *plan.State, granted []*plan.Round) {
	for _, round := range granted {
		if round.Attempt.Leases == 1 && len(round.Def.BlockedBy) > 0 && !round.Def.Finally {
			handOff.Observe(p.Clock.Since(state.ReadySince(round)).Seconds())
		}
	}
}

// phaseCollector counts the tasks in the leader's cache when it is scraped.
type phaseCollector struct{ leader atomic.Pointer[Deps] }

var phases phaseCollector

func init() { metrics.Registry.MustRegister(&phases) }

func (*phaseCollector) Describe(out chan<- *prometheus.Desc) { out <- tasksByPhase }

func (c *phaseCollector) Collect(out chan<- prometheus.Metric) {
	leader := c.leader.Load()
	if leader == nil {
		return
	}
	var list v1alpha1.AgentTaskList
	if err := leader.Client.List(context.Background(), &list, client.UnsafeDisableDeepCopy); err != nil {
		out <- prometheus.NewInvalidMetric(tasksByPhase, err)
		return
	}
	type labels struct{ namespace, phase string }
	counts := map[labels]float64{}
	for _, task := range pointers(list.Items) {
		if !task.Status.Superseded {
			counts[labels{task.Namespace, string(task.Status.Phase)}]++
		}
	}
	for of, count := range counts {
		out <- prometheus.MustNewConstMetric(tasksByPhase, prometheus.GaugeValue, count, of.namespace, of.phase)
	}
}

// reportPhases has the leader alone report the gauge, so that a sum over managers is right.
func (d Deps) reportPhases(ctx context.Context) error {
	phases.leader.Store(&d)
	<-ctx.Done()
	phases.leader.CompareAndSwap(&d, nil)
	return nil
}
