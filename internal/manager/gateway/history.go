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
	namespace, err := g.auth.reader(r)
	if err != nil {
		return err
	}
	query, err := g.historyQuery(r, namespace)
	if err != nil {
		return err
	}
	ctx := r.Context()
	return respond(g, w, namespace, func(room *memory.Reservation) ([]protocol.Record, error) {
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

func (g *Gateway) historyQuery(r *http.Request, namespace string) (journal.Query, error) {
	scope, err := g.journal.Scope(r.Context(), r.PathValue("scope"))
	if err != nil && !errors.Is(err, journal.ErrNotFound) {
		return journal.Query{}, err
	}
	if err != nil || scope.Namespace != namespace {
		return journal.Query{}, refuse(http.StatusNotFound,
			"the journal has no such history in namespace %s", namespace)
	}
	params := r.URL.Query()
	query := journal.Query{Scope: scope.ID, Task: params.Get("task"), Kind: params.Get("kind")}
	if params.Has("after") {
		query.After, err = strconv.ParseInt(params.Get("after"), 10, 64)
		if err != nil {
			return journal.Query{}, refuse(http.StatusBadRequest, "after must be a record's id")
		}
	}
	return query, nil
}
