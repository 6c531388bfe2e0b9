package gateway

import (
	"errors"
	"net/http"
	"strconv"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/protocol"
)

// history serves a page of a scope's records to a reader of its namespace.
func (g *Gateway) history(w http.ResponseWriter, r *http.Request) error {
	scope, err := g.scopeOfUser(r, protocol.Reader)
	if err != nil {
		return err
	}
	query, err := historyQuery(r, scope)
	if err != nil {
		return err
	}
	ctx := r.Context()
	return respond(g, w, scope.Namespace, func(room *memory.Reservation) ([]protocol.Record, error) {
		// Fetching from the archive can take minutes, so it comes before the reservation.
		if journal.IsBulk(query.Kind) {
			if err := g.archive.Recall(ctx, query.Scope); err != nil {
				return nil, err
			}
		}
		size, err := g.journal.HistorySize(ctx, query)
		if err != nil {
			return nil, err
		}
		if err := room.Resize(ctx, loadCopies*size); err != nil {
			return nil, err
		}
		return g.archive.History(ctx, query)
	})
}

// scopeOfUser returns the scope that a user's request names, if it is in the namespace of the user's account.
// An approver's account stands in for that one, as far as the request is for evidence.
func (g *Gateway) scopeOfUser(r *http.Request, account string) (none journal.Scope, err error) {
	namespace, err := g.auth.user(r, account)
	isApprover := err != nil && g.auth.isApprover(r)
	if isApprover {
		namespace, err = g.auth.user(r, protocol.EvidenceUser)
	}
	if err != nil {
		return none, err
	}
	scope, err := g.journal.Scope(r.Context(), r.PathValue("scope"))
	if err != nil && !errors.Is(err, journal.ErrNotFound) {
		return none, err
	}
	if err != nil || scope.Namespace != namespace {
		return none, refuse(http.StatusNotFound, "the journal has no such history in namespace %s", namespace)
	}
	if isApprover {
		return scope, g.checkEvidence(r, scope, account == protocol.FileUser)
	}
	return scope, nil
}

func historyQuery(r *http.Request, scope journal.Scope) (query journal.Query, err error) {
	params := r.URL.Query()
	query = journal.Query{Scope: scope.ID, Task: params.Get("task"), Kind: params.Get("kind")}
	if params.Has("after") {
		query.After, err = strconv.ParseInt(params.Get("after"), 10, 64)
		if err != nil {
			return journal.Query{}, refuse(http.StatusBadRequest, "after must be a record's id")
		}
	}
	return query, nil
}
