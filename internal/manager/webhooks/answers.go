package webhooks

import (
	"encoding/json"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"belay.dev/belay/api/v1alpha1"
)

// The results of a delivery that never become the reason of a trigger.
const (
	resultAccepted     = "Accepted"
	resultDuplicate    = "Duplicate"
	resultNotFound     = "NotFound"
	resultUnauthorized = "Unauthorized"
	resultTooLarge     = "TooLarge"
	resultIncomplete   = "Incomplete"
	resultBusy         = "Busy"
)

// statusCodes has one for every result. A delivery that was not wanted gets a 200, because GitLab turns off a webhook
// that keeps failing.
var statusCodes = map[string]int{
	resultAccepted:                    http.StatusAccepted,
	resultDuplicate:                   http.StatusAccepted,
	v1alpha1.ReasonDeliveryIgnored:    http.StatusOK,
	v1alpha1.ReasonSuspended:          http.StatusOK,
	resultIncomplete:                  http.StatusBadRequest,
	v1alpha1.ReasonInvalidPayload:     http.StatusBadRequest,
	resultUnauthorized:                http.StatusUnauthorized,
	resultNotFound:                    http.StatusNotFound,
	resultTooLarge:                    http.StatusRequestEntityTooLarge,
	v1alpha1.ReasonExpressionFailed:   http.StatusUnprocessableEntity,
	v1alpha1.ReasonInvalidInputs:      http.StatusUnprocessableEntity,
	resultBusy:                        http.StatusTooManyRequests,
	v1alpha1.ReasonTooManyDeliveries:  http.StatusTooManyRequests,
	v1alpha1.ReasonInvalidSpec:        http.StatusServiceUnavailable,
	v1alpha1.ReasonJournalUnavailable: http.StatusServiceUnavailable,
	v1alpha1.ReasonSecretMissing:      http.StatusServiceUnavailable,
}

var (
	deliveries = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "belay_webhook_deliveries_total",
		Help: "Deliveries to webhooks, by how they were answered.",
	}, []string{"namespace", "template", "result"})
	// notFound has empty labels, since a stranger chooses the path.
	notFound = deliveries.WithLabelValues("", "", resultNotFound)
	duration = promauto.With(metrics.Registry).NewHistogram(prometheus.HistogramOpts{
		Name:    "belay_webhook_duration_seconds",
		Help:    "Time from the headers of an accepted delivery to its answer.",
		Buckets: prometheus.ExponentialBuckets(0.001, 2, 14),
	})
)

// answer is the body of a response.
type answer struct {
	Result  string `json:"result"`
	Run     string `json:"run,omitempty"`
	Message string `json:"message,omitempty"`
}

func refuse(result, message string) *answer { return &answer{Result: result, Message: message} }

func (a *answer) send(w http.ResponseWriter) {
	status := statusCodes[a.Result]
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "10")
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(a) // A sender that has gone cannot be told.
}
