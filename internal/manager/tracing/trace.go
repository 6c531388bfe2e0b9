package tracing

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// trace is what a scope's state records have told so far. A scope that goes on after its end starts
// another trace, since a span cannot end twice.
type trace struct {
	scope journal.Scope
	used  time.Time

	reader  statelog.Reader
	number  int
	started time.Time
	ended   bool
	// agents are the names of the spec's agents by task ID.
	agents map[string]string
	// attempts are the starts of the runs that are under way.
	attempts map[string]time.Time
}

// traceOf returns the trace as it stood just before a record.
func (t *Tracer) traceOf(ctx context.Context, r journal.ScopedRecord) (*trace, error) {
	if known := t.traces[r.Scope]; known != nil {
		known.used = time.Now()
		return known, nil
	}
	scope, err := t.Journal.Scope(ctx, r.Scope)
	if err != nil {
		return nil, err
	}
	tr := &trace{scope: scope, used: time.Now(), attempts: map[string]time.Time{}}
	for query, more := (journal.Query{Scope: r.Scope, Kind: protocol.RecordState}), true; more; {
		page, err := t.Journal.History(ctx, query)
		if err != nil {
			return nil, err
		}
		more = false
		for _, earlier := range page {
			more = earlier.ID < r.ID
			if more {
				tr.change(earlier)
			}
			query.After = earlier.ID
		}
	}
	t.traces[r.Scope] = tr
	return tr, nil
}

// decode leaves a record that cannot be read blank, so that it holds up no other.
func decode[T any](r protocol.Record) (v T) {
	_ = json.Unmarshal(r.Data, &v)
	return v
}

// change takes a state record, and returns the span that it ends, if any.
func (tr *trace) change(stored protocol.Record) (span *tracepb.Span) {
	if tr.started.IsZero() {
		tr.started = stored.Time
	}
	// A record that cannot be read is left blank, so that it holds up no other.
	record, _ := tr.reader.Read(stored)
	if record.Spec != nil {
		tr.noteAgents(record.Spec)
	}
	for _, transition := range record.Transitions {
		if record.Round != nil {
			span = cmp.Or(tr.roundMoved(stored, record.Round, transition), span)
		} else {
			span = cmp.Or(tr.scopeMoved(stored, transition), span)
		}
	}
	return span
}

func (tr *trace) noteAgents(spec *statelog.Spec) {
	tr.agents = map[string]string{}
	for _, task := range spec.Tasks {
		if !task.Human && task.Push == nil {
			tr.agents[string(task.Name)] = string(cmp.Or(task.Agent, spec.Agents[0].Name))
		}
	}
}

func (tr *trace) scopeMoved(stored protocol.Record, transition statelog.Transition) *tracepb.Span {
	if transition.Phase.Ended() == transition.From.Ended() {
		return nil
	}
	tr.ended = transition.Phase.Ended()
	if tr.ended {
		return tr.rootSpan(stored, transition.Status)
	}
	tr.number++
	tr.started = stored.Time
	// A commit has its rounds before its scope, so the attempts that it starts have come already.
	for _, start := range tr.attempts {
		if start.Before(tr.started) {
			tr.started = start
		}
	}
	return nil
}

func (tr *trace) rootSpan(stored protocol.Record, status statelog.Status) *tracepb.Span {
	name := tr.scope.Kind + " " + tr.scope.Name
	about := attributes{}.text("belay.phase", string(status.Phase))
	if tr.scope.Kind == v1alpha1.KindWorkflow {
		invoke := semconv.GenAIOperationNameInvokeWorkflow.Value.AsString()
		name, about = about.operation(invoke, string(semconv.GenAIWorkflowNameKey), tr.scope.Name)
	}
	span := tr.span(name, "", tr.started, stored.Time, about)
	span.ParentSpanId = nil
	return fail(span, status.Phase == v1alpha1.Failed, status.Reason)
}

// roundMoved returns the span of the attempt that a transition ends, if it does.
func (tr *trace) roundMoved(stored protocol.Record, round *statelog.Round, t statelog.Transition) *tracepb.Span {
	if t.Cause == statelog.Started {
		tr.attempts[t.RunID] = stored.Time
	}
	status := t.Status
	switch {
	case t.Cause == statelog.AttemptFailed, t.Cause == statelog.Conflicted:
		status.Phase = v1alpha1.Failed
	case t.Cause == statelog.Unclaimed:
		// The claimer's attempt is over, and a runner will start another.
		status = statelog.Status{Phase: v1alpha1.Pending}
	case !t.Cause.EndsRound():
		return nil
	}
	start, underWay := tr.attempts[t.RunID]
	if !underWay {
		return nil
	}
	delete(tr.attempts, t.RunID)

	name := "task " + round.Name
	about := attributes{}.text("belay.task", round.Name).
		count("belay.round", int64(round.Number)).count("belay.attempt", int64(t.Attempt)).
		text("belay.phase", string(status.Phase)).text("belay.outcome", round.Result.Outcome)
	agent, hasAgent := tr.agents[round.ID]
	switch {
	case round.Kind == statelog.KindFanOut:
		hasAgent = false
	case round.IsItem():
		agent, hasAgent = tr.agents[round.Created.By]
		about = about.count("belay.item", int64(round.Created.Item.Position))
	case round.Created != nil:
		agent, hasAgent = round.Created.Agent, true
	}
	if hasAgent {
		invoke := semconv.GenAIOperationNameInvokeAgent.Value.AsString()
		about = about.text(string(semconv.GenAIConversationIDKey), t.RunID)
		name, about = about.operation(invoke, string(semconv.GenAIAgentNameKey), agent)
	}
	return fail(tr.span(name, t.RunID, start, stored.Time, about), status.Phase == v1alpha1.Failed, status.Reason)
}

// span returns a child of the root. Its id is made from key, which is "" for the root itself.
func (tr *trace) span(name, key string, start, end time.Time, about attributes) *tracepb.Span {
	return &tracepb.Span{Name: name, Kind: tracepb.Span_SPAN_KIND_INTERNAL,
		TraceId: tr.id("")[16:], SpanId: tr.id(key)[:8], ParentSpanId: tr.id("")[:8],
		StartTimeUnixNano: uint64(min(start.UnixNano(), end.UnixNano())), EndTimeUnixNano: uint64(end.UnixNano()),
		Attributes: about.text("k8s.namespace.name", tr.scope.Namespace).text("belay.uid", tr.scope.ID)}
}

// step returns the span that a record ends, as a child of its attempt.
func (tr *trace) step(name string, r protocol.Record, start time.Time, about attributes) *tracepb.Span {
	span := tr.span(name, fmt.Sprint(r.ID), start, r.Time, about.text("belay.task", r.Task))
	span.ParentSpanId = tr.id(r.RunID)[:8]
	return span
}

func (tr *trace) id(key string) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d/%s", tr.scope.ID, tr.number, key))
	return sum[:]
}

// fail gives no message, since one may quote a prompt.
func fail(span *tracepb.Span, failed bool, kind string) *tracepb.Span {
	if failed {
		span.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR}
		span.Attributes = attributes(span.Attributes).text("error.type", cmp.Or(kind, "_OTHER"))
	}
	return span
}

type attributes []*commonpb.KeyValue

func (a attributes) with(key string, value *commonpb.AnyValue) attributes {
	return append(a, &commonpb.KeyValue{Key: key, Value: value})
}

func (a attributes) text(key, value string) attributes {
	if value == "" {
		return a
	}
	return a.with(key, textValue(value))
}

// textValue bounds what a model or a provider may have made up.
func textValue(value string) *commonpb.AnyValue {
	return &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: short(value)}}
}

func short(text string) string { return strings.ToValidUTF8(protocol.Cut(text, 256), "") }

func (a attributes) count(key string, value int64) attributes {
	return a.with(key, &commonpb.AnyValue{Value: &commonpb.AnyValue_IntValue{IntValue: value}})
}

// operation follows the GenAI conventions, by which a span is named for its operation and subject.
func (a attributes) operation(operation, subjectKey, subject string) (name string, _ attributes) {
	name = strings.TrimSpace(operation + " " + short(subject))
	return name, a.text(string(semconv.GenAIOperationNameKey), operation).text(subjectKey, subject)
}
