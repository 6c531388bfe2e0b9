package forges

import (
	"bytes"
	"embed"
	"encoding/json"
	"io"
	"net/http"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

//go:embed testdata
var descriptions embed.FS

// described serves the only path of a description under a prefix, and holds requests and replies to it. A request
// with another token than the forge's gets 401.
func described(file, prefix string, authorized func(*http.Request) bool, serve endpoint) http.Handler {
	GinkgoHelper()
	text, err := descriptions.ReadFile("testdata/" + file)
	Expect(err).NotTo(HaveOccurred())
	description, err := openapi3.NewLoader().LoadFromData(text)
	Expect(err).NotTo(HaveOccurred())
	path := description.Paths.InMatchingOrder()[0]

	mux := http.NewServeMux()
	mux.HandleFunc(prefix+path, func(w http.ResponseWriter, r *http.Request) {
		defer GinkgoRecover()
		w.Header().Set("Content-Type", "application/json")
		if !authorized(r) {
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = io.WriteString(w, `{"message": "Bad credentials"}`)
			return
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // The client was killed.
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		item := description.Paths.Find(path)
		route := &routers.Route{Spec: description, Path: path, PathItem: item, Operation: item.GetOperation(r.Method)}
		request := checkRequest(r, body, route)

		status, reply := serve(r, body)
		answer, err := json.Marshal(reply)
		Expect(err).NotTo(HaveOccurred())
		Expect(openapi3filter.ValidateResponse(r.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: request, Status: status, Header: w.Header(),
			Body: io.NopCloser(bytes.NewReader(answer)), Options: &openapi3filter.Options{IncludeResponseStatus: true},
		})).To(Succeed())
		w.WriteHeader(status)
		_, _ = w.Write(answer)
	})
	return mux
}

// checkRequest also refuses the parameters and properties that the description does not name. A forge would pass over
// those in silence.
func checkRequest(r *http.Request, body []byte, route *routers.Route) *openapi3filter.RequestValidationInput {
	Expect(route.Operation).NotTo(BeNil(), "the description has no %s", r.Method)
	request := &openapi3filter.RequestValidationInput{
		Request: r, Route: route, PathParams: map[string]string{},
		Options: &openapi3filter.Options{SkipSettingDefaults: true},
	}
	for _, parameter := range route.Operation.Parameters {
		if parameter.Value.In == openapi3.ParameterInPath {
			request.PathParams[parameter.Value.Name] = r.PathValue(parameter.Value.Name)
		}
	}
	Expect(openapi3filter.ValidateRequest(r.Context(), request)).To(Succeed())
	for name := range r.URL.Query() {
		Expect(route.Operation.Parameters.GetByInAndName(openapi3.ParameterInQuery, name)).NotTo(BeNil(), name)
	}
	if wanted := route.Operation.RequestBody; wanted != nil {
		var properties map[string]json.RawMessage
		Expect(json.Unmarshal(body, &properties)).To(Succeed())
		for name := range properties {
			Expect(wanted.Value.Content.Get("application/json").Schema.Value.Properties).To(HaveKey(name))
		}
	}
	return request
}
