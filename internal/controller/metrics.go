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
		Name: "belay_task_handoff_seconds", Help: "Time from a task's last blocker ending to a runner getting its lease.",
		Buckets: prometheus.ExponentialBuckets(0.001, 3, 12),
	})
	recoveries = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "belay_recoveries_total", Help: "Recovery steps, by the reason of their Event.",
	}, []string{"namespace", "reason"})
	tasksByPhase = prometheus.NewDesc("belay_tasks", "AgentTasks that are not superseded, by phase.", []string{"namespace", "phase"}, nil)
)

// recoveryReasons bounds the label's values, which a runner could otherwise make up.
var recoveryReasons = []string{"Resumed", "Retrying", "Rewound", "OutputEscalated", "OutputContinued", "ContextCompacted", "ModelBackoff",
	"ContextFull", "ModelFallback", "OutputCapLowered", "OutputRejected", "RequestAdapted", "ToolInterrupted", "CheckpointFailed"}

func countEvent(event journal.Event) {
	switch {
	case slices.Contains(recoveryReasons, event.Reason):
		recoveries.WithLabelValues(event.Object.Namespace, event.Reason).Inc()
	case !slices.Contains(v1alpha1.Phases, v1alpha1.Phase(event.Reason)):
		recoveries.WithLabelValues(event.Object.Namespace, "Other").Inc()
	}
}

// timeHandOffs measures the rounds with blockers that have just got their first lease.
func timeHandOffs(p *pass, state *plan.State, granted []*plan.Round) {
	for _, round := range granted {
		if round.Attempt.Leases == 1 && len(round.Def.BlockedBy) > 0 {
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
	counts := map[[2]string]float64{}
	for _, task := range pointers(list.Items) {
		if !task.Status.Superseded {
			counts[[2]string{task.Namespace, string(task.Status.Phase)}]++
		}
	}
	for labels, count := range counts {
		out <- prometheus.MustNewConstMetric(tasksByPhase, prometheus.GaugeValue, count, labels[:]...)
	}
}

// reportPhases has the leader alone report the gauge, so that a sum over managers is right.
func (d Deps) reportPhases(ctx context.Context) error {
	phases.leader.Store(&d)
	<-ctx.Done()
	phases.leader.CompareAndSwap(&d, nil)
	return nil
}
