package gateway

import (
	"net/http"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/version"
)

// serveVersion asks for no token, as the API server's own /version does not.
func serveVersion(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	// A failure means that the caller has gone.
	_ = encodeJSON(w, protocol.Version{Version: version.String()})
}
