package gateway

import (
	"errors"
	"net/http"
	"strconv"

	"belay.dev/belay/internal/manager/journal"
)

// history serves a page of a scope's records to a reader of its namespace.
func (g *Gateway) history(w http.ResponseWriter, r *http.Request) error {
	namespace, err := g.auth.reader(r)
	if err != nil {
		return err
	}
	scope, err := g.journal.Scope(r.Context(), r.PathValue("scope"))
	if errors.Is(err, journal.ErrNotFound) || err == nil && scope.Namespace != namespace {
		return refuse(http.StatusNotFound, "the journal has no such history in namespace %s", namespace)
	}
	if err != nil {
		return err
	}
	params := r.URL.Query()
	query := journal.Query{Scope: scope.ID, Task: params.Get("task"), Kind: params.Get("kind")}
	if params.Has("after") {
		if query.After, err = strconv.ParseInt(params.Get("after"), 10, 64); err != nil {
			return refuse(http.StatusBadRequest, "after must be a record's id")
		}
	}
	records, err := g.archive.History(r.Context(), query)
	if err == nil {
		writeJSON(w, records)
	}
	return err
}
