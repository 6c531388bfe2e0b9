package modelproxy

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// Every metric is labelled with the AgentModel's namespace and name.
var (
	callSeconds = histogram("belay_model_call_duration_seconds",
		"Time from sending a model call to the end of its reply.", "result")
	firstByte = histogram("belay_model_first_byte_seconds",
		"Time from sending a model call to the provider's response headers.")
	limitWait = histogram("belay_model_limit_wait_seconds",
		"Time that a model call waited for the shared rate limit.")
	budgetWait = histogram("belay_model_budget_wait_seconds",
		"Time that a model call waited because other calls had reserved the rest of a budget.")
	tokensUsed = counter("belay_model_tokens_total",
		"Tokens that model calls used.", "kind")
	costSpent = counter("belay_model_cost_total",
		"Cost of model calls, in the currency of the AgentModel's prices.")
	replays = counter("belay_model_replays_total",
		"Requests answered from a recorded reply or from a call in flight.")
)

func histogram(name, help string, labels ...string) *prometheus.HistogramVec {
	return promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name: name, Help: help, Buckets: []float64{0.01, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 180, 600},
	}, append([]string{"namespace", "model"}, labels...))
}

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help},
		append([]string{"namespace", "model"}, labels...))
}

// observe adds a call that has ended to the metrics.
func (x *exchange) observe(o outcome, took time.Duration) {
	result := "error"
	if o.complete {
		result = "complete"
	} else if x.broken != nil {
		result = "broken"
	}
	namespace, name := x.Model.Namespace, x.Model.Name
	callSeconds.WithLabelValues(namespace, name, result).Observe(took.Seconds())
	costSpent.WithLabelValues(namespace, name).Add(o.usage.Cost)
	tokensUsed.WithLabelValues(namespace, name, "input").Add(float64(o.usage.Input))
	tokensUsed.WithLabelValues(namespace, name, "output").Add(float64(o.usage.Output))
	tokensUsed.WithLabelValues(namespace, name, "cache_read").Add(float64(o.usage.CacheRead))
	tokensUsed.WithLabelValues(namespace, name, "cache_write").Add(float64(o.usage.CacheWrite))
}

// Forget drops the series of an AgentModel that has been deleted.
func Forget(namespace, model string) {
	vectors := []*prometheus.MetricVec{
		callSeconds.MetricVec, firstByte.MetricVec, limitWait.MetricVec, budgetWait.MetricVec,
		tokensUsed.MetricVec, costSpent.MetricVec, replays.MetricVec,
	}
	for _, vector := range vectors {
		vector.DeletePartialMatch(prometheus.Labels{"namespace": namespace, "model": model})
	}
}
