package command

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"
)

// volatile are the fields of a request that label it, and differ between two starts of a program.
var volatile = []string{"metadata", "client_metadata", "user", "safety_identifier", "prompt_cache_key"}

// callNames names a call by its request and by how many equal requests came before it. A program that
// is started again thus gets its recorded replies, and one that asks twice gets two.
type callNames struct {
	mu   sync.Mutex
	used map[string]bool
}

func (n *callNames) take(path string, body []byte) string {
	sum := sha256.Sum256(append([]byte(path), essence(body)...))
	n.mu.Lock()
	defer n.mu.Unlock()
	for count := 1; ; count++ {
		name := fmt.Sprintf("%x/%d", sum[:16], count)
		if !n.used[name] {
			n.used[name] = true
			return name
		}
	}
}

// essence returns a request without its labels. Codex makes up an id for each item of its input.
func essence(body []byte) []byte {
	var fields map[string]json.RawMessage
	if json.Unmarshal(body, &fields) != nil {
		return body
	}
	for _, name := range volatile {
		delete(fields, name)
	}
	var items []map[string]json.RawMessage
	if json.Unmarshal(fields["input"], &items) == nil {
		for _, item := range items {
			// A reference to a stored item has only its id, and perhaps its type.
			if item["content"] != nil || item["call_id"] != nil || item["role"] != nil {
				delete(item, "id")
			}
		}
		fields["input"], _ = json.Marshal(items)
	}
	body, _ = json.Marshal(fields)
	return body
}

// giveBack frees the name of a call that got no whole reply, for the program's next try.
func (n *callNames) giveBack(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.used, name)
}
