package webhookrules

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

const (
	// MaxBody is the size at which GitHub caps its payloads.
	MaxBody = 25 << 20
	// MaxTokens bounds what a body decodes to, since a few bytes of JSON can make a map of hundreds.
	MaxTokens = 1_000_000
)

// credentials are the headers that no expression sees, so that none can become an input.
var credentials = []string{"authorization", "cookie", "proxy-authorization", "webhook-signature",
	"x-gitlab-token", "x-hub-signature", "x-hub-signature-256"}

// Payload is a delivery as expressions see it.
type Payload struct{ variables map[string]any }

// NewPayload takes an empty body for an empty object.
func NewPayload(header http.Header, body []byte) (Payload, error) {
	if len(body) == 0 {
		body = []byte("{}")
	}
	if hasTooManyTokens(body) {
		return Payload{}, fmt.Errorf("the body has more than %d JSON tokens", MaxTokens)
	}
	// This decoder keeps whole numbers exact, so that an id does not become 1.296269e+06.
	var decoded any
	if err := utiljson.Unmarshal(body, &decoded); err != nil {
		return Payload{}, fmt.Errorf("the body is not JSON: %w", err)
	}
	visible := map[string]string{}
	for name, values := range header {
		name = strings.ToLower(name)
		if !slices.Contains(credentials, name) {
			visible[name] = strings.Join(values, ", ")
		}
	}
	headers := headerMap{types.NewStringStringMap(types.DefaultTypeAdapter, visible)}
	return Payload{map[string]any{"body": decoded, "headers": headers}}, nil
}

func hasTooManyTokens(body []byte) bool {
	if len(body) <= MaxTokens {
		return false
	}
	// These options take all that the decoder does, so the count cannot stop early at a body which then decodes.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(body),
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for range MaxTokens + 1 {
		if _, err := decoder.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// headerMap has its names in lower case, and finds them in any case, as HTTP does.
type headerMap struct{ traits.Mapper }

func (m headerMap) Find(name ref.Val) (ref.Val, bool) { return m.Mapper.Find(lowerCase(name)) }
func (m headerMap) Get(name ref.Val) ref.Val          { return m.Mapper.Get(lowerCase(name)) }
func (m headerMap) Contains(name ref.Val) ref.Val     { return m.Mapper.Contains(lowerCase(name)) }

func lowerCase(name ref.Val) ref.Val {
	if text, isText := name.(types.String); isText {
		return types.String(strings.ToLower(string(text)))
	}
	return name
}
