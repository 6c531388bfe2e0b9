package gateway

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"

	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/protocol"
)

const (
	// itemStart is how much of its item a model is shown with a result. TaskOutput on the item's task has it whole.
	itemStart = 256
	// itemFrame is about what the words around an item's result take in a prompt.
	itemFrame = 80
)

// addItems adds the results of the items of each fan-out that an assignment has the result of.
func (g *Gateway) addItems(ctx context.Context, a *protocol.Assignment) error {
	for _, fanOut := range taskResultsIn(a) {
		if !fanOut.FanOut {
			continue
		}
		results, err := g.journal.Created(ctx, fanOut.Run())
		if err != nil {
			return err
		}
		if a.Items == nil {
			a.Items = map[string]*protocol.ItemResults{}
		}
		a.Items[fanOut.Run()] = &protocol.ItemResults{Results: results}
	}
	return nil
}

// fitItems gives a model as many whole results as a number of bytes has room for, and returns what they take.
// An equal share of a thousand results would be too short to be of use.
func (g *Gateway) fitItems(ctx context.Context, items *protocol.ItemResults, room int) (used int, err error) {
	for i := range items.Results {
		r := &items.Results[i]
		if err := g.readOutput(ctx, r, outputPage); err != nil {
			return 0, err
		}
		r.Item = startOfItem(r.Item)
		size := itemFrame + len(r.Task) + len(r.Item) + len(r.Output)
		if used+size > room {
			items.Results, items.Omitted = items.Results[:i], len(items.Results)-i
			break
		}
		used += size
	}
	return used, nil
}

func startOfItem(item string) string {
	if len(item) <= itemStart {
		return item
	}
	return protocol.Cut(item, itemStart) + "…"
}

// listedItem is one line of a page of results. It is JSON, so that no output can pass for another item's.
type listedItem struct {
	Task   string `json:"task"`
	Item   string `json:"item,omitempty"`
	Event  string `json:"event"`
	Output string `json:"output"`
	Cut    bool   `json:"cut,omitzero"`
}

// line returns the result as a line of JSON, with as much of its output as fits in a size.
func (l listedItem) line(size int) []byte {
	for {
		line, _ := json.Marshal(l, jsontext.AllowInvalidUTF8(true)) // It holds only text.
		if len(line) < size || l.Output == "" {
			return append(line, '\n')
		}
		l.Output, l.Cut = protocol.Cut(l.Output, len(l.Output)/2), true
	}
}

// readItems returns a page of a fan-out's results, and says how to read on. Its offset counts results, not bytes.
func (g *Gateway) readItems(
	ctx context.Context, room *memory.Reservation, results []protocol.Result, at pageRange,
) (string, error) {
	if err := room.Resize(ctx, memoryToReadPrinted); err != nil {
		return "", err
	}
	var page []byte
	first := min(max(at.offset, 0), len(results))
	for next := first; next < len(results); next++ {
		r := results[next]
		if err := g.readOutput(ctx, &r, at.size()); err != nil {
			return "", err
		}
		line := listedItem{r.Task, protocol.ItemText(startOfItem(r.Item)), r.Event, r.Output, r.Cut}.line(at.size())
		if next > first && len(page)+len(line) > at.size() {
			return fmt.Sprintf("%s[Results %d to %d of %d. Call TaskOutput with offset %d for more.]",
				page, first+1, next, len(results), next), nil
		}
		page = append(page, line...)
	}
	return fmt.Sprintf("%s[That is the end of the %d results.]", page, len(results)), nil
}
