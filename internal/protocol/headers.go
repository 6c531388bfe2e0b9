package protocol

import (
	"crypto/sha256"
	"fmt"
)

// HeaderVar names the variable of a Pod that holds an MCP server's header from the key of a Secret.
func HeaderVar(secret, key string) string {
	sum := sha256.Sum256([]byte(secret + "/" + key))
	return fmt.Sprintf("BELAY_HEADER_%X", sum[:10])
}
