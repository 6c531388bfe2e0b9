package templates

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"belay.dev/belay/api/v1alpha1"
)

var (
	triggersTotal = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "belay_template_triggers_total",
		Help: "Ticks, deliveries and requests, by what became of them.",
	}, []string{"namespace", "template", "reason"})
	openRuns = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "belay_template_runs",
		Help: "Runs of a template that have not ended, active or queued.",
	}, []string{"namespace", "template", "state"})
	nextRun = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "belay_template_next_run_timestamp_seconds",
		Help: "The next tick of a template's schedules.",
	}, []string{"namespace", "template"})
)

func reportMetrics(template types.NamespacedName, status *v1alpha1.AgentWorkflowTemplateStatus) {
	openRuns.WithLabelValues(template.Namespace, template.Name, "active").Set(float64(status.Active))
	openRuns.WithLabelValues(template.Namespace, template.Name, "queued").Set(float64(status.Queued))
	if status.NextRunTime == nil {
		nextRun.DeleteLabelValues(template.Namespace, template.Name)
		return
	}
	nextRun.WithLabelValues(template.Namespace, template.Name).Set(float64(status.NextRunTime.Unix()))
}

func forgetMetrics(template types.NamespacedName) {
	labels := prometheus.Labels{"namespace": template.Namespace, "template": template.Name}
	triggersTotal.DeletePartialMatch(labels)
	openRuns.DeletePartialMatch(labels)
	nextRun.DeletePartialMatch(labels)
}
