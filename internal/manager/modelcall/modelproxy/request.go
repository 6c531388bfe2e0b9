package modelproxy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/protocol"
)

// endpoint is a path that the proxy forwards.
type endpoint struct {
	api v1alpha1.API
	// free endpoints cost nothing, so they are not limited, counted or recorded.
	free bool
	// generates marks those that take the AgentModel's request fields and output cap.
	generates bool
}

var endpoints = map[string]endpoint{
	"v1/messages":               {api: v1alpha1.Anthropic, generates: true},
	"v1/messages/count_tokens":  {api: v1alpha1.Anthropic, free: true},
	"v1/responses":              {api: v1alpha1.OpenAIResponses, generates: true},
	"v1/responses/compact":      {api: v1alpha1.OpenAIResponses},
	"v1/responses/input_tokens": {api: v1alpha1.OpenAIResponses, free: true},
	"v1/chat/completions":       {api: v1alpha1.OpenAIChat, generates: true},
}

// forwarded are the only headers of a caller that reach the provider.
var forwarded = []string{
	"Accept", "Anthropic-Beta", "Anthropic-Version", "Openai-Beta", "Originator", "User-Agent", "X-App",
	"X-Stainless-Retry-Count",
	// Codex says in these which form its request has and which turn it belongs to. They are named one by one
	// because it has others that choose an account's programs, or what a stream leaves out.
	"X-Openai-Internal-Codex-Responses-Lite", "X-Codex-Beta-Features", "X-Codex-Turn-Metadata", "X-Codex-Window-Id",
}

const (
	// bytesPerToken is for estimates, which the provider's count replaces.
	bytesPerToken = 4
	maxKeyLength  = 256
	// shapeCopies counts a body's copies while it is shaped: as it came, as a string, and as it is sent.
	shapeCopies = 3
)

// request is a Call as the provider gets it.
type request struct {
	Call
	endpoint  endpoint
	base, url *url.URL
	header    http.Header

	// The fields below are set by readBody.
	body *memory.Buffer
	streaming
	// estimatedInput is in tokens.
	estimatedInput int64
	// outputCap is the most tokens that the reply may have.
	outputCap int64
}

// newRequest checks all that can be checked without the body.
func newRequest(r *http.Request, c Call) (*request, *failure) {
	api := c.Model.Spec.API
	c.APIKey = strings.TrimSpace(c.APIKey)
	req := &request{Call: c, endpoint: endpoints[c.Path]}
	if req.endpoint.api != api || r.Method != http.MethodPost {
		return nil, failf(http.StatusNotFound,
			"AgentModel %q speaks the %s API, so Belay forwards only POST /%s, and not %.10s /%.100s",
			c.Model.Name, api, strings.Join(pathsOf(api), ", /"), r.Method, c.Path)
	}
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	if len(c.Key) > maxKeyLength || strings.ContainsFunc(c.Key, unprintable) {
		return nil, failf(http.StatusBadRequest,
			"%s must be at most %d printable ASCII characters", protocol.HeaderCall, maxKeyLength)
	}
	if r.ContentLength > protocol.MaxBody {
		return nil, errTooLarge
	}
	refusal := req.address(r.URL.Query())
	if refusal != nil {
		return nil, refusal
	}
	req.header = req.headers(r.Header)
	return req, nil
}

func pathsOf(api v1alpha1.API) []string {
	paths := slices.Sorted(maps.Keys(endpoints))
	return slices.DeleteFunc(paths, func(path string) bool { return endpoints[path].api != api })
}

var errTooLarge = failf(http.StatusRequestEntityTooLarge,
	"request too large: the gateway takes %d bytes", protocol.MaxBody)

// readBody receives and shapes the body. Unless it fails, the caller must close r.body.
func (r *request) readBody(w http.ResponseWriter, from *http.Request, quota *memory.Quota) error {
	r.body = quota.NewBuffer(r.Ref.Scope)
	err := r.body.Receive(http.MaxBytesReader(w, from.Body, protocol.MaxBody), from.ContentLength, protocol.MaxBody)
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		err = errTooLarge
	}
	if err == nil {
		err = r.shapeBody(from.Context(), quota)
	}
	if err != nil {
		r.body.Close()
	}
	return err
}

func (r *request) shapeBody(ctx context.Context, quota *memory.Quota) error {
	reservation := quota.NewReservation(r.Ref.Scope)
	defer reservation.Release()
	if err := reservation.Resize(ctx, shapeCopies*r.body.Len()); err != nil {
		return err
	}
	received, err := r.body.Bytes()
	if err != nil {
		return err
	}
	s, refusal := shape(received, &r.Model.Spec, r.endpoint)
	if refusal != nil {
		return refusal
	}
	r.streaming, r.outputCap = s.streaming, s.outputCap
	r.estimatedInput = estimateInput(s.json)
	return r.body.Replace(s.json)
}

// address joins the base URL and the path as the provider's SDK would.
func (r *request) address(query url.Values) *failure {
	base, path := "https://api.openai.com/v1", strings.TrimPrefix(r.Path, "v1/")
	if r.Model.Spec.API == v1alpha1.Anthropic {
		base, path = "https://api.anthropic.com", r.Path
	}
	var err error
	r.base, err = url.Parse(cmp.Or(r.Model.Spec.BaseURL, base))
	if err != nil || r.base.Host == "" {
		return failf(http.StatusBadRequest, "the baseURL of AgentModel %q is not a URL", r.Model.Name)
	}
	r.url = r.base.JoinPath(path)
	r.url.Path = "/" + strings.TrimPrefix(r.url.Path, "/")
	if query.Get("beta") == "true" {
		r.url.RawQuery = strings.TrimPrefix(r.url.RawQuery+"&beta=true", "&")
	}
	return nil
}

func (r *request) headers(from http.Header) http.Header {
	header := http.Header{"Content-Type": {"application/json"}}
	anthropic := r.Model.Spec.API == v1alpha1.Anthropic
	if anthropic {
		header.Set("Anthropic-Version", "2023-06-01")
	}
	for _, name := range forwarded {
		values := from[name]
		if len(values) > 0 {
			header[name] = values
		}
	}
	// Servers that copy an API differ in which of its two key headers they read, so both are sent.
	if r.APIKey != "" {
		header.Set("Authorization", "Bearer "+r.APIKey)
		if anthropic {
			header.Set("X-Api-Key", r.APIKey)
		} else if isAzure(r.base.Hostname()) {
			header.Set("Api-Key", r.APIKey)
		}
	}
	for name, value := range r.Headers {
		value = strings.TrimSpace(value)
		if strings.EqualFold(name, "Anthropic-Beta") {
			value = strings.Join(append([]string{value}, header.Values(name)...), ",")
		}
		header.Set(name, value)
	}
	return header
}

func isAzure(host string) bool {
	host = strings.ToLower(host)
	suffixes := []string{".azure.com", ".azure.us", ".azure.cn", ".azure-api.net"}
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(host, suffix) })
}

// secrets are the values that must not come back from the provider.
func (r *request) secrets() []string {
	secrets := []string{r.APIKey}
	for _, h := range r.Model.Spec.Headers {
		if h.SecretKeyRef != nil {
			// The last word is the token of a value such as "Bearer token".
			value := strings.TrimSpace(r.Headers[h.Name])
			secrets = append(secrets, value[strings.LastIndexByte(value, ' ')+1:])
		}
	}
	return secrets
}

// minSecret spares placeholder keys such as "none", whose removal would garble the provider's words.
const minSecret = 8

// scrub removes the secrets from text, as they are and as JSON and URLs escape them.
func (r *request) scrub(text string) string {
	for _, secret := range r.secrets() {
		if len(secret) < minSecret {
			continue
		}
		quoted := quote(secret)
		inJSON := quoted[1 : len(quoted)-1]
		forms := []string{secret, inJSON, strings.ReplaceAll(secret, "/", `\/`), url.QueryEscape(secret)}
		for _, form := range forms {
			text = strings.ReplaceAll(text, form, "[redacted]")
		}
	}
	return text
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}
