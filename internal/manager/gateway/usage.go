package gateway

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/protocol"
)

// usageRowBytes is about what a row of the ledger takes in memory, with its names.
const usageRowBytes = 512

// usage serves the ledger of the namespace whose reader the caller is.
func (g *Gateway) usage(w http.ResponseWriter, r *http.Request) error {
	namespace, err := g.auth.user(r, protocol.Reader)
	if err != nil {
		return err
	}
	query, err := ledgerQuery(namespace, r.URL.Query())
	if err != nil {
		return err
	}
	ctx := r.Context()
	return respond(g, w, namespace, func(room *memory.Reservation) ([]protocol.UsageRow, error) {
		if err := room.Resize(ctx, usageRowBytes*journal.MaxUsageRows); err != nil {
			return nil, err
		}
		rows, err := g.journal.Ledger(ctx, query)
		if errors.Is(err, journal.ErrTooManyRows) {
			return nil, refuse(http.StatusBadRequest, "%v", journal.ErrTooManyRows)
		}
		return rows, err
	})
}

func ledgerQuery(namespace string, params url.Values) (journal.LedgerQuery, error) {
	from, fromErr := time.Parse(time.DateOnly, params.Get("from"))
	to, toErr := time.Parse(time.DateOnly, params.Get("to"))
	query := journal.LedgerQuery{Namespace: namespace, From: journal.DayOf(from), To: journal.DayOf(to)}
	if fromErr != nil || toErr != nil {
		return query, refuse(http.StatusBadRequest, "from and to must be days such as 2027-01-31")
	}
	for _, by := range params["by"] {
		if !slices.Contains(protocol.Groupings, protocol.Grouping(by)) {
			return query, refuse(http.StatusBadRequest, "by is %.40q, and must be one of %v", by, protocol.Groupings)
		}
		query.By = append(query.By, protocol.Grouping(by))
	}
	return query, nil
}
