package tracing

import (
	"context"
	"net/http"
	"strconv"
	"time"

	// This is the last version that has the GenAI conventions.
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
)

// span returns the span that a record ends, if any.
func (t *Tracer) span(ctx context.Context, r journal.ScopedRecord) (*tracepb.Span, error) {
	tr, err := t.traceOf(ctx, r)
	switch {
	case err != nil:
		return nil, err
	case r.Kind == protocol.RecordState:
		return tr.change(r.Record), nil
	case r.Kind == protocol.RecordCall:
		return t.modelCall(ctx, tr, r.Record), nil
	}
	return t.toolCall(ctx, tr, r.Record)
}

func (t *Tracer) modelCall(ctx context.Context, tr *trace, r protocol.Record) *tracepb.Span {
	call := decode[protocol.CallSummary](r)
	var model v1alpha1.AgentModel
	// If it is gone, or its namespace is no longer served, the span only says less.
	_ = t.Models.Get(ctx, client.ObjectKey{Namespace: tr.scope.Namespace, Name: call.Model}, &model)
	about := attributes{}.
		text(string(semconv.GenAIProviderNameKey), providerName(model.Spec.API)).
		text(string(semconv.GenAIConversationIDKey), r.RunID).
		text("belay.model", call.Model).
		count(string(semconv.GenAIUsageInputTokensKey), call.InputTokens+call.CacheReadTokens+call.CacheWriteTokens).
		count(string(semconv.GenAIUsageOutputTokensKey), call.OutputTokens).
		count(string(semconv.GenAIUsageCacheReadInputTokensKey), call.CacheReadTokens).
		count(string(semconv.GenAIUsageCacheCreationInputTokensKey), call.CacheWriteTokens).
		with("belay.cost", &commonpb.AnyValue{Value: &commonpb.AnyValue_DoubleValue{DoubleValue: call.Cost}})
	if call.Stop != "" {
		reasons := &commonpb.ArrayValue{Values: []*commonpb.AnyValue{textValue(call.Stop)}}
		value := &commonpb.AnyValue{Value: &commonpb.AnyValue_ArrayValue{ArrayValue: reasons}}
		about = about.with(string(semconv.GenAIResponseFinishReasonsKey), value)
	}
	chat := semconv.GenAIOperationNameChat.Value.AsString()
	name, about := about.operation(chat, string(semconv.GenAIRequestModelKey), model.Spec.Model)
	start := r.Time.Add(-time.Duration(call.Seconds * float64(time.Second)))
	span := tr.step(name, r, start, about)
	span.Kind = tracepb.Span_SPAN_KIND_CLIENT
	if call.Status > http.StatusOK {
		return fail(span, true, strconv.Itoa(call.Status))
	}
	return fail(span, call.Error != "", "incomplete_reply")
}

// providerName follows the conventions, by which a compatible server goes by the name of the API that it speaks.
func providerName(api v1alpha1.API) string {
	switch api {
	case "":
		return "unknown"
	case v1alpha1.Anthropic:
		return semconv.GenAIProviderNameAnthropic.Value.AsString()
	}
	return semconv.GenAIProviderNameOpenAI.Value.AsString()
}

// toolCall takes a call to have begun with the run's last sign of life before its result. That is exact for
// a tool that changes something. Calls that only read are journaled together, so the first gets the time of all.
func (t *Tracer) toolCall(ctx context.Context, tr *trace, r protocol.Record) (*tracepb.Span, error) {
	start := tr.attempts[r.RunID]
	signsOfLife := []string{protocol.RecordCall, string(protocol.EntryToolStart), string(protocol.EntryToolResult)}
	for _, kind := range signsOfLife {
		last, err := t.Journal.Before(ctx, r, kind)
		if err != nil {
			return nil, err
		}
		if last.Time.After(start) {
			start = last.Time
		}
	}
	if start.IsZero() {
		start = r.Time
	}
	reply, err := t.Journal.Before(ctx, r, string(protocol.EntryAssistant))
	if err != nil {
		return nil, err
	}
	result := decode[protocol.Entry](r)
	about := attributes{}.text(string(semconv.GenAIToolCallIDKey), result.CallID)
	execute := semconv.GenAIOperationNameExecuteTool.Value.AsString()
	tool := toolName(decode[protocol.Entry](reply), result.CallID)
	name, about := about.operation(execute, string(semconv.GenAIToolNameKey), tool)
	return fail(tr.step(name, r, start, about), result.IsError, "tool_error"), nil
}

// toolName returns the tool of one of a reply's calls.
func toolName(reply protocol.Entry, callID string) string {
	for _, call := range reply.Calls {
		if call.ID == callID {
			return call.Name
		}
	}
	return "unknown"
}
