package modelproxy

import (
	"fmt"
	"net/http"
	"strings"
)

// The fields are those of both vendors, and "models" is the list that Codex reads.
const (
	modelFormat = `{"id":%[1]s,"object":"model","type":"model","display_name":%[1]s,"owned_by":"belay","created":0,` +
		`"created_at":"1970-01-01T00:00:00Z"}`
	listFormat = `{"object":"list","data":[` + modelFormat + `],"has_more":false,"first_id":%[1]s,"last_id":%[1]s,` +
		`"models":[]}`
)

// listModels answers the model list itself, since the AgentModel's is the only model that a caller can use.
func listModels(w http.ResponseWriter, r *http.Request, c Call) (answered bool) {
	var format string
	switch {
	case r.Method != http.MethodGet:
		return false
	case c.Path == "v1/models":
		format = listFormat
	case strings.HasPrefix(c.Path, "v1/models/"):
		format = modelFormat
	default:
		return false
	}
	jsonReply(http.StatusOK, fmt.Sprintf(format, quote(c.Model.Spec.Model))).write(w)
	return true
}
