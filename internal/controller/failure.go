package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/archive"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
)

// failureLength bounds what status quotes of an error.
const failureLength = 512

// reportFailure shows in status why a pass could decide nothing, and returns the error that has it tried again.
// Status is otherwise derived from the journal, so the next pass that succeeds puts it right.
func reportFailure(ctx context.Context, p *pass, cause error) error {
	if errors.Is(cause, errJournalLost) {
		return reportJournalLost(ctx, p)
	}
	status := p.root.status()
	_, ofJournal := errors.AsType[journalError](cause)
	fault, ofPlanner := errors.AsType[*plan.Fault](cause)
	switch {
	case errors.Is(cause, archive.ErrUnavailable):
		// More work has been asked for, so the scope has not ended any more.
		status.Phase, status.CompletionTime = v1alpha1.Pending, nil
		status.ObservedGeneration = p.root.GetGeneration()
		status.Reason, status.Message = v1alpha1.ReasonArchiveUnavailable, cause.Error()
	case ofPlanner && status.Reason != v1alpha1.ReasonInternalError:
		logf.FromContext(ctx).Error(fault, "Please report this", "stack", string(fault.Stack))
		status.Reason, status.Message = v1alpha1.ReasonInternalError, cause.Error()
	case !ofJournal || errors.Is(cause, journal.ErrStale) || status.Phase.Ended() || ctx.Err() != nil:
		return cause
	case status.Reason != v1alpha1.ReasonJournalUnavailable:
		status.Reason, status.Message = v1alpha1.ReasonJournalUnavailable, fmt.Sprint("waiting for the journal: ", cause)
	}
	if status.ObservedGeneration < 0 && signOfCopy(p.root.Object) != "" {
		// The first write of status could wipe out the sign, before any pass has acted on it.
		return cause
	}
	status.Message = protocol.Cut(status.Message, failureLength)
	return errors.Join(cause, writeWithoutJournal(ctx, p, status))
}

// reportJournalLost fails the scope and stops its Pods. A result stands, though, until somebody asks for more.
func reportJournalLost(ctx context.Context, p *pass) error {
	status := p.root.status()
	if status.Phase.Ended() && status.ObservedGeneration == p.root.GetGeneration() {
		p.wakeIn(time.Hour)
	} else {
		status.Phase, status.ObservedGeneration = v1alpha1.Failed, p.root.GetGeneration()
		status.Reason, status.Message = v1alpha1.ReasonJournalLost, errJournalLost.Error()
		p.wakeIn(time.Minute)
	}
	if request := p.root.newRequest(); request != nil {
		status.Request = &v1alpha1.RequestStatus{ID: request.ID, Refusal: errJournalLost.Error()}
	}
	return errors.Join(writeWithoutJournal(ctx, p, status), p.deletePodsOf(ctx, p.root))
}

// writeWithoutJournal gives the root a status that does not come from the scope's state.
func writeWithoutJournal(ctx context.Context, p *pass, status rootStatus) error {
	status.Progress = *status.DeepCopy()
	// A new object has the generation -1, which no condition may.
	status.ObservedGeneration = max(status.ObservedGeneration, 0)
	status.SetConditions(status.Phase, *stamp(p.now))
	if equality.Semantic.DeepEqual(status, p.root.status()) {
		return nil
	}
	return p.updateRoot(ctx, p.root.withStatus(status))
}
