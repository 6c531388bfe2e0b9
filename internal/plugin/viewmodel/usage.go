package viewmodel

import (
	"cmp"
	"math"
	"slices"

	"belay.dev/belay/internal/protocol"
)

// UsageReport is a reading of the ledger over the days from From to To, both included.
type UsageReport struct {
	From  string              `json:"from"`
	To    string              `json:"to"`
	By    []protocol.Grouping `json:"by"`
	Rows  []protocol.UsageRow `json:"rows"`
	Total protocol.UsageRow   `json:"total"`
}

// SetRows takes the rows of one or more namespaces. It adds them up across namespaces unless the report is by
// namespace, and puts them in order: by day, and the dearest first.
func (r *UsageReport) SetRows(rows []protocol.UsageRow) {
	r.Rows, r.Total = []protocol.UsageRow{}, protocol.UsageRow{}
	places := map[protocol.UsageKey]int{}
	for _, row := range rows {
		r.Total.Add(row)
		if !slices.Contains(r.By, protocol.ByNamespace) {
			row.Namespace = ""
		}
		if place, seen := places[row.UsageKey]; seen {
			r.Rows[place].Add(row)
			continue
		}
		places[row.UsageKey] = len(r.Rows)
		r.Rows = append(r.Rows, row)
	}
	r.Total.Cost = roundCost(r.Total.Cost)
	for i := range r.Rows {
		r.Rows[i].Cost = roundCost(r.Rows[i].Cost)
	}
	names := func(row protocol.UsageRow) []string {
		return []string{row.Namespace, row.Template, row.Model, row.Person, row.Run, row.UID}
	}
	slices.SortFunc(r.Rows, func(a, b protocol.UsageRow) int {
		return cmp.Or(cmp.Compare(a.Day, b.Day), cmp.Compare(b.Cost, a.Cost), cmp.Compare(b.TotalTokens, a.TotalTokens),
			slices.Compare(names(a), names(b)))
	})
}

// roundCost drops the noise that sums of floating-point numbers have in their last digits.
func roundCost(cost float64) float64 {
	const parts = 1e9
	return max(math.Round(cost*parts)/parts, 0)
}
