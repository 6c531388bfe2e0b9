package viewmodel

import (
	"cmp"
)

// Edge leads from one task to another, by their IDs. A transition may also lead from "any task" or
// to an end, which are no tasks.
type Edge struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Label is empty for a blocker. Otherwise it is a transition's event, or "creates".
	Label string `json:"label,omitempty"`
}

// Edges returns every way in which one task leads to another.
func (o *Overview) Edges() []Edge {
	edges := []Edge{}
	for _, t := range o.Tasks {
		for _, blocker := range t.BlockedBy {
			edges = append(edges, Edge{From: blocker, To: t.ID})
		}
		if t.CreatedBy != "" && len(t.BlockedBy) == 0 {
			edges = append(edges, Edge{t.CreatedBy, t.ID, "creates"})
		}
	}
	for _, row := range o.Transitions {
		edge := Edge{row.From, cmp.Or(string(row.To), "end "+row.End), row.Event}
		if row.From == "*" {
			edge.From = "any task"
		}
		edges = append(edges, edge)
	}
	return edges
}
