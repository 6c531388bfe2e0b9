package tracing

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
)

// trace is what a scope's state records have told so far. A scope that goes on after its end starts
// another trace, since a span cannot end twice.
type trace struct {
	scope journal.Scope
	used  time.Time

	number  int
	started time.Time
	ended   bool
	// agents are the names of the spec's agents by task ID.
	agents map[string]string
	// attempts are the starts of the runs, and zero for one that is over.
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
			if more = earlier.ID < r.ID; more {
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
func (tr *trace) change(r protocol.Record) *tracepb.Span {
	if tr.started.IsZero() {
		tr.started = r.Time
	}
	switch c := decode[plan.Change](r); {
	case c.Spec != nil:
		if state, err := plan.Reduce([]plan.Change{c}); err == nil {
			tr.agents = map[string]string{}
			for _, def := range state.Spec.Order {
				if def.Agent != nil {
					tr.agents[def.ID] = def.Agent.Name
				}
			}
		}
	case c.Task != nil && c.Task.RunID != "":
		return tr.attempt(r, c.Task)
	case c.Root != nil && c.Root.Phase.Ended() != tr.ended:
		if tr.ended = !tr.ended; tr.ended {
			return tr.root(r, c.Root)
		}
		tr.number, tr.started = tr.number+1, r.Time
		// A commit has its tasks before its root.
		for _, start := range tr.attempts {
			if !start.IsZero() && start.Before(tr.started) {
				tr.started = start
			}
		}
	}
	return nil
}

func (tr *trace) root(r protocol.Record, root *plan.RootState) *tracepb.Span {
	name, about := tr.scope.Kind+" "+tr.scope.Name, attributes{}.text("belay.phase", string(root.Phase))
	if tr.scope.Kind == v1alpha1.KindWorkflow {
		name, about = about.operation("invoke_workflow", "gen_ai.workflow.name", tr.scope.Name)
	}
	span := tr.span(name, "", tr.started, r.Time, about)
	span.ParentSpanId = nil
	return fail(span, root.Phase == v1alpha1.Failed, root.Reason)
}

func (tr *trace) attempt(r protocol.Record, task *plan.TaskState) *tracepb.Span {
	start, known := tr.attempts[task.RunID]
	if !known {
		start, tr.attempts[task.RunID] = r.Time, r.Time
	}
	retried := !task.RetryAt.IsZero()
	if start.IsZero() || task.Ended.IsZero() && task.Retired.IsZero() && !retried {
		return nil
	}
	tr.attempts[task.RunID] = time.Time{}

	phase, reason := task.Phase, task.Reason
	if retried {
		phase, reason = v1alpha1.Failed, "Retrying"
	}
	name, about := "task "+task.Name, attributes{}.text("belay.task", task.Name).count("belay.round", int64(task.Round)).
		count("belay.attempt", int64(task.Attempt)).text("belay.phase", string(phase)).text("belay.outcome", task.Outcome)
	agent, hasAgent := tr.agents[task.ID]
	if task.Created != nil {
		agent, hasAgent = task.Created.Agent, true
	}
	if hasAgent {
		name, about = about.text("gen_ai.conversation.id", task.RunID).operation("invoke_agent", "gen_ai.agent.name", agent)
	}
	return fail(tr.span(name, task.RunID, start, r.Time, about), phase == v1alpha1.Failed, reason)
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
	return strings.TrimSpace(operation + " " + short(subject)), a.text("gen_ai.operation.name", operation).text(subjectKey, subject)
}
