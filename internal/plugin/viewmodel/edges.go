package viewmodel

import (
	"cmp"
)

// Edge leads from one task to another, by their IDs. A transition may also lead from "any task" or
// to an end, and a finally task follows "any end". Those are no tasks.
type Edge struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Label is empty for a blocker. Otherwise it is a transition's event, "creates", "for each" or "finally".
	Label string `json:"label,omitempty"`
}

// Edges returns every way in which one task leads to another. Once a fan-out has items, they lead to its dependents.
func (o *Overview) Edges() []Edge {
	edges := []Edge{}
	items := map[string][]*Task{}
	for _, t := range o.Tasks {
		if t.FanOut {
			items[t.ID] = o.Items(t.ID)
		}
	}
	for _, t := range o.Tasks {
		for _, blocker := range t.BlockedBy {
			for _, item := range items[blocker] {
				edges = append(edges, Edge{From: item.ID, To: t.ID})
			}
			if len(items[blocker]) == 0 {
				edges = append(edges, Edge{From: blocker, To: t.ID})
			}
		}
		switch {
		case t.IsItem():
			edges = append(edges, Edge{t.CreatedBy, t.ID, "for each"})
		case t.CreatedBy != "" && len(t.BlockedBy) == 0:
			edges = append(edges, Edge{t.CreatedBy, t.ID, "creates"})
		case t.CreatedBy == "" && t.Finally:
			edges = append(edges, Edge{"any end", t.ID, "finally"})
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
