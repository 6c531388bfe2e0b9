// Package tracing follows the journal and sends what happened as OpenTelemetry spans. Their ids come
// from UIDs and record ids, so a trace stays whole across restarts, and runners know nothing of it.
package tracing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/internal/manager/journal"
)

var log = logf.Log.WithName("tracing")

const (
	cursorName = "traces"
	// idleTime is how long a scope with no new record is remembered.
	idleTime = 5 * time.Minute
)

// FromEnv returns the client that the standard OTEL_ variables describe, or nil if they name no
// endpoint or turn traces off. It does not connect.
func FromEnv(getenv func(string) string) (otlptrace.Client, error) {
	get := func(name string) string {
		return strings.TrimSpace(cmp.Or(getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), getenv("OTEL_EXPORTER_OTLP_"+name)))
	}
	turnedOff := strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true") || getenv("OTEL_TRACES_EXPORTER") == "none"
	if turnedOff || get("ENDPOINT") == "" {
		return nil, nil
	}
	// The library would fall back to localhost.
	if !isHTTPURL(get("ENDPOINT")) {
		return nil, errors.New("OTEL_EXPORTER_OTLP_ENDPOINT must be a URL such as http://collector.monitoring:4318")
	}
	protocol := cmp.Or(get("PROTOCOL"), "http/protobuf")
	if protocol != "http/protobuf" {
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q, "+
			"but Belay sends only http/protobuf, which collectors take on port 4318", protocol)
	}
	// With no MaxElapsedTime a busy collector is waited for, while the journal keeps the backlog.
	retry := otlptracehttp.RetryConfig{Enabled: true, InitialInterval: time.Second, MaxInterval: time.Minute}
	return otlptracehttp.NewClient(otlptracehttp.WithRetry(retry)), nil
}

func isHTTPURL(text string) bool {
	address, err := url.Parse(text)
	return err == nil && address.Host != "" && (address.Scheme == "http" || address.Scheme == "https")
}

// Tracer is run by the leader.
type Tracer struct {
	Journal *journal.Journal
	// Models is read for the provider's names of AgentModels.
	Models    client.Reader
	Collector otlptrace.Client

	resource *resourcepb.Resource
	traces   map[string]*trace
}

// Start sends spans until ctx ends.
func (t *Tracer) Start(ctx context.Context) error {
	if err := t.Collector.Start(ctx); err != nil {
		return fmt.Errorf("the OTEL_EXPORTER_OTLP_ settings: %w", err)
	}
	t.resource = &resourcepb.Resource{}
	given := resource.Environment()
	if !given.Set().HasValue(semconv.ServiceNameKey) {
		t.resource.Attributes = attributes{}.text(string(semconv.ServiceNameKey), "belay")
	}
	for _, a := range given.Attributes() {
		t.resource.Attributes = attributes(t.resource.Attributes).text(string(a.Key), a.Value.AsString())
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := t.follow(ctx)
		if ctx.Err() == nil {
			log.Error(err, "Spans are held back, and will be sent later")
		}
	}, 5*time.Second)
	return nil
}

// follow goes on from the journal's cursor, until something fails.
func (t *Tracer) follow(ctx context.Context) error {
	t.traces = map[string]*trace{}
	after, err := t.Journal.Cursor(ctx, cursorName)
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		maps.DeleteFunc(t.traces, func(_ string, tr *trace) bool { return tr.ended || time.Since(tr.used) > idleTime })
		for {
			page, err := t.Journal.Follow(ctx, after)
			if err != nil || len(page) == 0 {
				return false, err
			}
			if err := t.send(ctx, page); err != nil {
				return false, err
			}
			after = page[len(page)-1].ID
			// A shutdown between the two would have the page sent twice.
			if err := t.Journal.SetCursor(context.WithoutCancel(ctx), cursorName, after); err != nil {
				return false, err
			}
		}
	})
}

func (t *Tracer) send(ctx context.Context, page []journal.ScopedRecord) error {
	var spans []*tracepb.Span
	for _, r := range page {
		span, err := t.span(ctx, r)
		// A scope that is not found has just been deleted.
		if err != nil && !errors.Is(err, journal.ErrNotFound) {
			return err
		}
		if span != nil {
			spans = append(spans, span)
		}
	}
	if len(spans) == 0 {
		return nil
	}
	ours := &tracepb.ScopeSpans{Scope: &commonpb.InstrumentationScope{Name: "belay.dev/belay"}, Spans: spans}
	batch := &tracepb.ResourceSpans{Resource: t.resource, ScopeSpans: []*tracepb.ScopeSpans{ours}}
	err := t.Collector.UploadTraces(ctx, []*tracepb.ResourceSpans{batch})
	_, unreachable := errors.AsType[*url.Error](err)
	if err == nil || unreachable || ctx.Err() != nil {
		return err
	}
	log.Error(err, "The collector has refused spans, which OTLP forbids to send again", "spans", len(spans))
	return nil
}
