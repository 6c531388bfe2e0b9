package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/notify"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// commit writes a decision in one transaction, which also wakes the runners that it concerns.
func (l *scopeLog) commit(ctx context.Context, p *pass, d plan.Decision, external map[string]plan.External) error {
	if len(d.Records) == 0 && len(d.Replies) == 0 {
		return nil
	}
	if err := l.checkCache(ctx, p); err != nil {
		return err
	}
	records, err := encodeRecords(d)
	if err != nil {
		return err
	}
	root := p.root.reference()
	commit := journal.Commit{
		Scope: journal.Scope{
			ID: p.scopeID(), Namespace: root.Namespace, Kind: root.Kind, Name: root.Name, Version: l.version,
		},
		Records: records, Replies: d.Replies, Revoke: d.Revoked,
		Attribution:   attribution(p, l.state, d.Records),
		Notifications: notify.Messages(p.root.controls().Notify, root, l.state, d.Records, p.now),
	}
	for _, output := range d.Outputs {
		commit.Completed = append(commit.Completed, output.Round.Attempt.RunID)
	}
	for _, round := range d.Granted {
		commit.Grant = append(commit.Grant, l.lease(p, round, external))
	}
	for _, event := range d.Events {
		commit.Events = append(commit.Events, journal.Event{Object: objectOf(p.root, event.Round),
			Time: p.now, Reason: event.Reason, Message: event.Message, Warning: event.Warning})
	}

	if d.Reopens {
		if err := recall(ctx, p); err != nil {
			return err
		}
	}
	if err := p.Journal.Commit(ctx, commit); err != nil {
		return journalError{err}
	}
	l.version++
	l.state.LogSize += logSize(records)
	timeHandOffs(p, l.state, d.Granted)
	logTransitions(ctx, d.Records)
	return nil
}

// checkCache keeps a manager that takes a scope over from acting on an older spec than the last one did.
// That would count as an edit, and run finished tasks again.
func (l *scopeLog) checkCache(ctx context.Context, p *pass) error {
	if l.loadedBy != p {
		return nil
	}
	live, err := getRoot(ctx, p.Live, p.root.key())
	if err != nil {
		return err
	}
	if live.GetUID() != p.root.GetUID() || live.GetGeneration() != p.root.GetGeneration() {
		return fmt.Errorf("the cache is behind the API server's generation %d", live.GetGeneration())
	}
	return nil
}

// encodeRecords puts outputs first, so that a reader who sees a round's end has its output.
func encodeRecords(d plan.Decision) (records []protocol.Record, err error) {
	add := func(round *statelog.Round, kind string, data []byte, failure error) {
		record := protocol.Record{Kind: kind, Data: data}
		if round != nil {
			record.Task, record.RunID = round.Name, round.Attempt.RunID
		}
		records = append(records, record)
		err = errors.Join(err, failure)
	}
	for _, output := range d.Outputs {
		if output.Created != nil {
			data, err := json.Marshal(output.Created)
			add(&output.Round.Round, protocol.RecordCreated, data, err)
		} else {
			data, err := json.Marshal(protocol.Output{Text: output.Text})
			add(&output.Round.Round, protocol.RecordOutput, data, err)
		}
	}
	for _, notice := range d.Notices {
		data, err := json.Marshal(notice.Told)
		add(&notice.Round.Round, protocol.RecordTold, data, err)
	}
	for _, record := range d.Records {
		data, err := json.Marshal(record)
		add(record.Round, protocol.RecordState, data, err)
	}
	return records, err
}

// objectOf returns a round's AgentTask or, for nil, the root.
func objectOf(r root, round *plan.Round) journal.Object {
	if round == nil {
		return r.reference()
	}
	return journal.Object{Kind: v1alpha1.KindTask, Namespace: r.GetNamespace(), Name: round.Name, UID: round.UID}
}

func (l *scopeLog) lease(p *pass, round *plan.Round, external map[string]plan.External) journal.Lease {
	agent, attempt := round.Def.Agent, round.Attempt
	assignment := journal.Assignment{
		Assignment: l.state.Assignment(round, external),
		Object:     objectOf(p.root, round), Root: p.root.reference(),
		Model: agent.ModelName(), Origins: round.Lead.From.Chain(), Pod: agent.PodSettings,
	}
	if agent.UsesFiles && !l.state.Spec.Workspace.Isolated {
		assignment.Claim = volumeName(p.root, l.state.Spec, l.state.Scope.Workspace.Moves)
		assignment.SharedClaim = l.state.Spec.Workspace.ClaimName != ""
	}
	return journal.Lease{
		Scope: p.scopeID(), Task: round.Name, Run: attempt.RunID,
		ID: attempt.Lease.ID, Pod: string(attempt.Lease.PodUID), Assignment: assignment,
	}
}

// logTransitions logs each decision of the planner at the debug level.
func logTransitions(ctx context.Context, records []statelog.Record) {
	log := logf.FromContext(ctx).V(1)
	if !log.Enabled() {
		return
	}
	for _, record := range records {
		about := log
		if round := record.Round; round != nil {
			about = log.WithValues("task", round.ID, "round", round.Number)
		}
		for _, t := range record.Transitions {
			about.Info("Transition", "number", t.Number, "cause", t.Cause, "from", t.From, "to", t.Phase, "reason", t.Reason)
		}
	}
}
