package protocol

import "encoding/json"

// ItemResults are the results of a fan-out's items in the order of its list, each followed by those of the tasks
// that it created.
type ItemResults struct {
	Results []Result `json:"results,omitempty"`
	// Omitted counts those at the end that a model has no room for. The TaskOutput tool reads them.
	Omitted int `json:"omitted,omitempty"`
}

// Ending is how a workflow's work has ended, as a finally task is told it.
type Ending struct {
	// Phase is Completed, Failed or Cancelled.
	Phase   string `json:"phase"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// ItemText returns an item as people and models read it: a string without its quotes, and anything else as JSON.
func ItemText(item string) string {
	var text string
	if item == "null" || json.Unmarshal([]byte(item), &text) != nil {
		return item
	}
	return text
}
