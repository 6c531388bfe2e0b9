package webhooks

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/manager/secrets"
	"belay.dev/belay/internal/webhookrules"
)

const (
	// bufferedBytes bounds the bodies that are being received, in memory and in files.
	bufferedBytes = 1 << 30
	// bodyCopies counts those of a body while it is verified and decoded, and tokenBytes is what a token decodes to.
	bodyCopies = 4
	tokenBytes = 50
	// answerWithin is counted from the end of the body. GitHub and GitLab wait for 10 s.
	answerWithin = 8 * time.Second
)

// Handler answers POST /hooks/NAMESPACE/TEMPLATE/NAME.
type Handler struct {
	http.Handler
	endpoints endpoints
	secrets   *secrets.Reader
	journal   *journal.Journal
	quota     *memory.Quota
	clock     clock.PassiveClock
}

// NewHandler returns a Handler that works in about memoryLimit bytes. It reads templates from a cache.
func NewHandler(
	templates client.Reader, reader *secrets.Reader, j *journal.Journal, memoryLimit int64, clock clock.PassiveClock,
) *Handler {
	mux := http.NewServeMux()
	h := &Handler{Handler: mux, secrets: reader, journal: j, clock: clock}
	h.quota = memory.NewQuotaBuffering(memoryLimit, bufferedBytes)
	h.endpoints.templates = templates
	h.endpoints.known = map[types.NamespacedName]map[v1alpha1.Name]*endpoint{}
	mux.HandleFunc("POST /hooks/{namespace}/{template}/{name}", h.serve)
	return h
}

// forget drops what is kept for a template that has been deleted.
func (h *Handler) forget(template types.NamespacedName) {
	h.endpoints.forget(template)
	deliveries.DeletePartialMatch(prometheus.Labels{"namespace": template.Namespace, "template": template.Name})
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	template := types.NamespacedName{Namespace: r.PathValue("namespace"), Name: r.PathValue("template")}
	e := h.endpoints.find(r.Context(), template, v1alpha1.Name(r.PathValue("name")))
	if e == nil {
		notFound.Inc()
		refuse(resultNotFound, "there is no such webhook").send(w)
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, webhookrules.MaxBody)
	a := h.receive(r, e)
	deliveries.WithLabelValues(template.Namespace, template.Name, a.Result).Inc()
	if a.Result == resultAccepted {
		duration.Observe(time.Since(began).Seconds())
	}
	a.send(w)
}

// receive reads a delivery and proves its sender, with the cheapest checks first.
func (h *Handler) receive(r *http.Request, e *endpoint) *answer {
	if r.ContentLength > webhookrules.MaxBody {
		return tooLarge()
	}
	leave, err := h.quota.Admit(e.owner())
	if err != nil {
		return busy()
	}
	defer leave()
	sender, refusal := h.schemeOf(r.Context(), e)
	if refusal != nil {
		return refusal
	}
	if err := sender.checkHeader(r.Header, h.clock.Now()); err != nil {
		return refuse(resultUnauthorized, err.Error())
	}

	buffer := h.quota.NewBuffer(e.owner())
	defer buffer.Close()
	if err := buffer.Receive(r.Body, r.ContentLength, webhookrules.MaxBody); err != nil {
		return unreadable(err)
	}
	// A sender that gives up now may never send again, so its delivery is seen through without it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), answerWithin)
	defer cancel()
	room := h.quota.NewReservation(e.owner())
	defer room.Release()
	if err := room.Resize(ctx, bodyCopies*buffer.Len()+tokenBytes*min(buffer.Len(), webhookrules.MaxTokens)); err != nil {
		return busy()
	}
	body, err := buffer.Bytes()
	if err != nil {
		return unreadable(err)
	}
	if err := sender.checkBody(r.Header, body); err != nil {
		return refuse(resultUnauthorized, err.Error())
	}

	d := delivery{endpoint: e, journal: h.journal, now: h.clock.Now(), id: hash([]byte(sender.identity(r.Header, body)))}
	if repeat := d.earlierAnswer(ctx); repeat != nil {
		return repeat
	}
	inputs, refusal := d.judge(ctx, r.Header, body)
	room.Release()
	if refusal != nil {
		return d.note(ctx, refusal)
	}
	return d.accept(ctx, inputs)
}

// schemeOf reads the webhook's secret. A stranger learns only that it cannot be used, and the template's status why.
func (h *Handler) schemeOf(ctx context.Context, e *endpoint) (scheme, *answer) {
	secret, err := h.secrets.Get(ctx, e.template.Namespace, e.SecretRef)
	if err == nil {
		var sender scheme
		sender, err = newScheme(e.Scheme, secret)
		if err == nil {
			return sender, nil
		}
		err = fmt.Errorf("the key %q of Secret %q does not hold whsec_ and base64", e.SecretRef.Key, e.SecretRef.Name)
	}
	// Nobody has proved anything yet, so all the deliveries of a minute make one note.
	now := h.clock.Now()
	d := delivery{endpoint: e, journal: h.journal, now: now, id: fmt.Sprint(now.Truncate(time.Minute).Unix())}
	d.note(ctx, refuse(v1alpha1.ReasonSecretMissing, err.Error()))
	return nil, refuse(v1alpha1.ReasonSecretMissing, "the webhook's secret cannot be used; the template's status says why")
}

func tooLarge() *answer {
	return refuse(resultTooLarge, fmt.Sprintf("the body is larger than %d MiB", webhookrules.MaxBody>>20))
}

func busy() *answer {
	return refuse(resultBusy, "the manager holds as many deliveries of this webhook as it has room for")
}

func unreadable(err error) *answer {
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return tooLarge()
	}
	if errors.Is(err, memory.ErrBusy) || errors.Is(err, memory.ErrFile) {
		return busy()
	}
	return refuse(resultIncomplete, "the body did not arrive whole and in time")
}
