package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/archive"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
)

// journalError is a failure to read or write the journal.
type journalError struct{ error }

func (e journalError) Unwrap() error { return e.error }

var errJournalLost = errors.New("the journal lacks work that status shows as done, so nothing more will run; " +
	"restore the journal from a backup, or delete this object and apply it again to start over")

// load reduces the scope's journal, unless the last pass left the result.
func (p *pass) load(ctx context.Context) error {
	if p.state != nil {
		return nil
	}
	version, records, err := p.Journal.State(ctx, string(p.uid))
	if err != nil {
		return journalError{err}
	}
	changes := make([]plan.Change, len(records))
	for i, record := range records {
		if err := json.Unmarshal(record, &changes[i]); err != nil {
			return journalError{err}
		}
	}
	if p.state, err = plan.Reduce(changes); err != nil {
		return journalError{err}
	}
	p.version, p.busy, p.reloaded = version, p.world.Now, version > 0

	// Status is written after the journal, so it can be ahead only if the journal has lost records.
	if version == 0 && p.root.progress().StartTime != nil {
		return errJournalLost
	}
	for key, object := range p.objects {
		if p.root.task != nil && key.ID == plan.LoneID {
			key.Round = object.Status.Round
		}
		t, status := p.state.Round(key), object.Status
		if status.Attempt > 0 && (t == nil || t.Attempt < status.Attempt || status.Phase == v1alpha1.Completed && t.Phase != status.Phase) {
			return errJournalLost
		}
	}
	return nil
}

// commit writes the decision in one transaction, which also wakes the runners that it concerns.
func (p *pass) commit(ctx context.Context) error {
	d, root := p.decision, p.root.reference()
	changes := p.state.Changes(d)
	if len(changes)+len(d.Replies)+len(d.Notes) == 0 {
		return nil
	}
	if err := p.checkCache(ctx); err != nil {
		return err
	}
	c := journal.Commit{Replies: d.Replies,
		Scope: journal.Scope{ID: string(p.uid), Namespace: root.Namespace, Kind: root.Kind, Name: root.Name, Version: p.version}}
	var failures []error
	record := func(t *plan.TaskState, kind string, data []byte, err error) {
		r := protocol.Record{Kind: kind, Data: data}
		if t != nil {
			r.Task, r.RunID = t.Name, t.RunID
		}
		c.Records, failures = append(c.Records, r), append(failures, err)
	}
	for _, output := range d.Outputs {
		if output.Created != nil {
			data, err := json.Marshal(output.Created)
			record(&output.Task.TaskState, protocol.RecordCreated, data, err)
		} else {
			data, err := json.Marshal(protocol.Output{Text: output.Text})
			record(&output.Task.TaskState, protocol.RecordOutput, data, err)
			c.Completed = append(c.Completed, output.Task.RunID)
		}
	}
	for _, change := range changes {
		data, err := json.Marshal(change)
		record(change.Task, protocol.RecordState, data, err)
	}
	for _, t := range d.Changed {
		if was := t.Saved.Lease.ID; was != t.Lease.ID && was != "" {
			c.Revoke = append(c.Revoke, was)
		}
		if t.Lease.ID != t.Saved.Lease.ID && t.Lease.ID != "" {
			c.Grant = append(c.Grant, p.lease(t))
		}
	}
	for _, note := range d.Notes {
		event := journal.Event{Object: root, Time: p.world.Now, Reason: note.Reason, Message: note.Message, Warning: note.Warning}
		if note.Task != nil {
			event.Object = p.reference(note.Task)
		}
		c.Events = append(c.Events, event)
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	if d.RootWas.Phase.Ended() && (!p.state.Root.Phase.Ended() || len(c.Grant) > 0) {
		if err := p.recall(ctx); err != nil {
			return err
		}
	}
	if err := p.Journal.Commit(ctx, c); err != nil {
		return journalError{err}
	}
	p.version++
	p.timeHandOffs()
	return nil
}

// checkCache keeps a manager that takes a scope over from acting on an older spec than the last one
// did. That would count as an edit, and run finished tasks again.
func (p *pass) checkCache(ctx context.Context) error {
	if !p.reloaded {
		return nil
	}
	live, err := getRoot(ctx, p.Live, rootKey{p.root.kind, p.root.GetNamespace(), p.root.GetName()})
	if err == nil && (live.GetUID() != p.uid || live.GetGeneration() != p.root.GetGeneration()) {
		err = fmt.Errorf("the cache is behind the API server's generation %d", live.GetGeneration())
	}
	return err
}

func (p *pass) reference(t *plan.Task) journal.Object {
	return journal.Object{Kind: v1alpha1.KindTask, Namespace: p.root.GetNamespace(), Name: t.Name, UID: t.UID}
}

func (p *pass) lease(t *plan.Task) journal.Lease {
	a := journal.Assignment{Assignment: p.state.Assignment(t, p.world.External), Object: p.reference(t), Root: p.root.reference(),
		Model: t.Def.Agent.ModelName(), Origins: t.Origins(), Pod: t.Def.Agent.PodSettings}
	if t.Def.Agent.UsesFiles {
		a.Claim = p.claimName(p.state.Spec)
	}
	return journal.Lease{Ref: journal.Ref{Scope: string(p.uid), Task: t.Name, Run: t.RunID},
		ID: t.Lease.ID, Pod: string(t.Lease.PodUID), Assignment: a}
}

// reportJournal shows in status that the journal, which status is otherwise derived from, has failed.
func (p *pass) reportJournal(ctx context.Context, cause error) (reconcile.Result, error) {
	was := p.root.progress()
	now := was
	// A result stands until somebody asks for more.
	if was.Phase.Ended() && was.ObservedGeneration == p.root.GetGeneration() && errors.Is(cause, errJournalLost) {
		return reconcile.Result{RequeueAfter: time.Hour}, p.deleteAllPods(ctx)
	}
	switch _, failed := errors.AsType[journalError](cause); {
	case errors.Is(cause, errJournalLost):
		now.Phase, now.Reason, now.Message = v1alpha1.Failed, "JournalLost", cause.Error()
		now.ObservedGeneration = p.root.GetGeneration()
		return reconcile.Result{RequeueAfter: time.Minute}, errors.Join(p.writeProgress(ctx, now), p.deleteAllPods(ctx))
	case errors.Is(cause, archive.ErrUnavailable):
		cause = errors.Join(cause, p.reportArchive(ctx, cause))
	case failed && !errors.Is(cause, journal.ErrStale) && !was.Phase.Ended() && ctx.Err() == nil:
		now.Reason, now.Message = "JournalUnavailable", protocol.Cut(fmt.Sprintf("waiting for the journal: %v", cause), 512)
		if was.Reason != now.Reason {
			cause = errors.Join(cause, p.writeProgress(ctx, now))
		}
	}
	return reconcile.Result{}, cause
}
