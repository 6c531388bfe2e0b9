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
	var fields map[string]json.RawMessage
	if json.Unmarshal(body, &fields) == nil {
		for _, name := range volatile {
			delete(fields, name)
		}
		body, _ = json.Marshal(fields)
	}
	sum := sha256.Sum256(append([]byte(path), body...))
	n.mu.Lock()
	defer n.mu.Unlock()
	for count := 1; ; count++ {
		if name := fmt.Sprintf("%x/%d", sum[:16], count); !n.used[name] {
			n.used[name] = true
			return name
		}
	}
}

// giveBack frees the name of a call that got no whole reply, for the program's next try.
func (n *callNames) giveBack(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.used, name)
}
