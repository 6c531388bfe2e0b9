package tracing

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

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
	// The conventions have a compatible server go by the name of the API that it speaks.
	provider := "openai"
	switch model.Spec.API {
	case v1alpha1.Anthropic:
		provider = "anthropic"
	case "":
		provider = "unknown"
	}
	about := attributes{}.text("gen_ai.provider.name", provider).text("gen_ai.conversation.id", r.RunID).text("belay.model", call.Model).
		count("gen_ai.usage.input_tokens", call.InputTokens+call.CacheReadTokens+call.CacheWriteTokens).
		count("gen_ai.usage.output_tokens", call.OutputTokens).
		count("gen_ai.usage.cache_read.input_tokens", call.CacheReadTokens).
		count("gen_ai.usage.cache_creation.input_tokens", call.CacheWriteTokens).
		with("belay.cost", &commonpb.AnyValue{Value: &commonpb.AnyValue_DoubleValue{DoubleValue: call.Cost}})
	if call.Stop != "" {
		about = about.with("gen_ai.response.finish_reasons", &commonpb.AnyValue{Value: &commonpb.AnyValue_ArrayValue{
			ArrayValue: &commonpb.ArrayValue{Values: []*commonpb.AnyValue{textValue(call.Stop)}}}})
	}
	name, about := about.operation("chat", "gen_ai.request.model", model.Spec.Model)
	span := tr.step(name, r, r.Time.Add(-time.Duration(call.Seconds*float64(time.Second))), about)
	span.Kind = tracepb.Span_SPAN_KIND_CLIENT
	if call.Status > http.StatusOK {
		return fail(span, true, strconv.Itoa(call.Status))
	}
	return fail(span, call.Error != "", "incomplete_reply")
}

// toolCall takes a call to have begun with the run's last sign of life before its result. That is exact for
// a tool that changes something. Calls that only read are journaled together, so the first gets the time of all.
func (t *Tracer) toolCall(ctx context.Context, tr *trace, r protocol.Record) (*tracepb.Span, error) {
	start := tr.attempts[r.RunID]
	for _, kind := range []string{protocol.RecordCall, string(protocol.EntryToolStart), string(protocol.EntryToolResult)} {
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
	result, calls, tool := decode[protocol.Entry](r), decode[protocol.Entry](reply).Calls, "unknown"
	if i := slices.IndexFunc(calls, func(c protocol.ToolCall) bool { return c.ID == result.CallID }); i >= 0 {
		tool = calls[i].Name
	}
	name, about := attributes{}.text("gen_ai.tool.call.id", result.CallID).operation("execute_tool", "gen_ai.tool.name", tool)
	return fail(tr.step(name, r, start, about), result.IsError, "tool_error"), nil
}
