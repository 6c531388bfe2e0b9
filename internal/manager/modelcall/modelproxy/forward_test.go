package modelproxy

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/addresses"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("Forwarding", func() {
	hello := scripted.Always(scripted.Say("Hi."))

	for _, api := range scripted.APIs {
		It("gives "+string(api)+" the AgentModel's settings and none of the caller's credentials", func(ctx context.Context) {
			g, provider := setup(api, hello)
			g.model.Spec.MaxOutputTokens = 4096
			g.model.Spec.RequestFields = map[string]apiextensionsv1.JSON{"service_tier": {Raw: []byte(`"auto"`)}}
			g.call.Headers = map[string]string{"x-team": "blue", "anthropic-beta": "admin"}
			a := send(ctx, http.MethodPost, g.url+"/"+paths[g.model.Spec.API], g.body(true, "Go."), http.Header{
				"Authorization": {"Bearer pod"}, "X-Api-Key": {"pod"}, "Cookie": {"pod"}, "Openai-Organization": {"pod"},
				protocol.HeaderCall: {"pod"}, "Anthropic-Beta": {"caller"},
			}).whole()
			Expect(a.Text()).To(lastEvent)

			got := provider.Calls()[0]
			Expect(got.Model).To(Equal("real-model"))
			Expect(got.MaxTokens).To(Equal(4096))
			Expect(string(got.Body)).To(ContainSubstring(`"service_tier":"auto"`))
			Expect(got.Header).To(And(HaveKeyWithValue("X-Team", ConsistOf("blue")), HaveKeyWithValue("Anthropic-Beta", ConsistOf("admin,caller"))))
			Expect(got.Header).NotTo(ContainElement(ContainElement(ContainSubstring("pod"))))
		})
	}

	DescribeTable("shapes a body", func(body, want string) {
		spec := &v1alpha1.AgentModelSpec{API: v1alpha1.Anthropic, Model: "m", MaxOutputTokens: 4096}
		s, refusal := shape([]byte(body), spec, endpoint{generates: true})
		Expect(refusal).NotTo(HaveOccurred())
		Expect(string(s.json)).To(Equal(want))
	},
		Entry("leaving other values as they are", `{"x": {"b":1.0, "a":"\u00e9"}}`, `{"model":"m","x":{"b":1.0, "a":"\u00e9"}}`),
		Entry("with one model, however it is spelled", `{"model":"a","mod\u0065l":"b","MODEL":"c","models":["d"]}`, `{"model":"m"}`),
		Entry("with one cap", `{"max_tokens":1,"max_to\u212aens":1e9}`, `{"max_tokens":4096,"model":"m"}`),
		Entry("with room under the cap for thinking", `{"max_tokens":32000,"thinking":{"type":"enabled","budget_tokens":31999}}`,
			`{"max_tokens":4096,"model":"m","thinking":{"type":"enabled","budget_tokens":2048}}`),
	)

	DescribeTable("addresses a provider as its SDK would", func(api v1alpha1.API, base, want, azureKey string) {
		c := Call{Path: paths[api], APIKey: "key", Model: &v1alpha1.AgentModel{Spec: v1alpha1.AgentModelSpec{API: api, BaseURL: base}}}
		req, refusal := newRequest(httptest.NewRequest(http.MethodPost, "/?beta=true&other=1", strings.NewReader("{}")), c)
		Expect(refusal).NotTo(HaveOccurred())
		Expect(req.url.String()).To(Equal(want))
		Expect(req.header.Get("Api-Key")).To(Equal(azureKey))
	},
		Entry(nil, v1alpha1.Anthropic, "", "https://api.anthropic.com/v1/messages?beta=true", ""),
		Entry(nil, v1alpha1.OpenAIResponses, "", "https://api.openai.com/v1/responses?beta=true", ""),
		Entry(nil, v1alpha1.OpenAIChat, "http://vllm:8000/v1/", "http://vllm:8000/v1/chat/completions?beta=true", ""),
		Entry(nil, v1alpha1.OpenAIChat, "https://r.openai.azure.com/openai/deployments/d?api-version=1",
			"https://r.openai.azure.com/openai/deployments/d/chat/completions?api-version=1&beta=true", "key"),
	)

	It("shows a Chat caller the usage chunk only if it asked for one", func(ctx context.Context) {
		g, _ := setup(scripted.OpenAIChat, hello)
		Expect(g.ask(ctx, "1").whole().Text()).NotTo(ContainSubstring("usage"))
		asking := `{"stream_options":{"include_usage":true},` + g.body(true, "Go.")[1:]
		Expect(g.post(ctx, "2", asking).whole().Text()).To(ContainSubstring("prompt_tokens"))
	})

	It("counts tokens for free, and lists only the AgentModel's model", func(ctx context.Context) {
		g, _ := setup(scripted.Anthropic, hello)
		counted := send(ctx, http.MethodPost, g.url+"/v1/messages/count_tokens", g.body(false, "12345678"), http.Header{}).whole()
		Expect(counted.Text()).To(MatchJSON(`{"input_tokens":2}`))
		listed := send(ctx, http.MethodGet, g.url+"/v1/models", "", http.Header{}).whole()
		Expect(gjson.Get(listed.Text(), "data.#.id").Raw).To(Equal(`["real-model"]`))
		Expect(g.usage(ctx)).To(BeZero())
	})

	DescribeTable("refuses without calling the provider", func(ctx context.Context, method, path, body string, status int, message string) {
		g, provider := setup(scripted.Anthropic, hello)
		a := send(ctx, method, g.url+path, body, http.Header{}).whole()
		Expect(a.Status).To(Equal(status))
		Expect(gjson.Get(a.Text(), "error.message").Str).To(ContainSubstring(message))
		Expect(provider.Count()).To(BeZero())
	},
		Entry("another API", "POST", "/v1/chat/completions", "{}", 404, "speaks the Anthropic API"),
		Entry("another endpoint", "POST", "/v1/messages/batches", "{}", 404, "forwards only"),
		Entry("a path that climbs", "POST", "/v1/messages/../files", "{}", 404, "forwards only"),
		Entry("another method", "DELETE", "/v1/messages", "", 404, "forwards only"),
		Entry("broken JSON", "POST", "/v1/messages", `{"a":`, 400, "not a JSON object"),
		Entry("bottomless JSON", "POST", "/v1/messages", `{"a":`+strings.Repeat("[", 1<<20), 400, "not a JSON object"),
	)

	It("refuses a request past the limit without reading it", func() {
		r := httptest.NewRequest(http.MethodPost, "/", nil)
		r.ContentLength = protocol.MaxBody + 1
		model := &v1alpha1.AgentModel{Spec: v1alpha1.AgentModelSpec{API: v1alpha1.Anthropic}}
		_, refusal := newRequest(r, Call{Path: "v1/messages", Model: model})
		Expect(refusal.status).To(Equal(http.StatusRequestEntityTooLarge))
	})

	DescribeTable("explains what is no model reply", func(ctx context.Context, handler http.HandlerFunc, status int, message string) {
		g, _ := setup(scripted.Anthropic, hello)
		odd := httptest.NewServer(handler)
		defer odd.Close()
		g.model.Spec.BaseURL = odd.URL
		a := g.post(ctx, "1", g.body(false, "Go.")).whole()
		Expect(a.Status).To(Equal(status))
		Expect(a.Text()).To(ContainSubstring(message))
		Expect(a.Header).NotTo(HaveKey("Location"))
	},
		Entry("a redirect", http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP, 400, "follows no redirect"),
		Entry("a web page", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") }, 502, "check the baseURL"),
		Entry("a body without end", func(w http.ResponseWriter, _ *http.Request) {
			for piece, err := make([]byte, 1<<20), error(nil); err == nil; {
				_, err = w.Write(piece)
			}
		}, 400, "larger than the 64 MiB"),
	)

	It("keeps secret headers out of errors", func(ctx context.Context) {
		g, _ := setup(scripted.Anthropic, scripted.Always(scripted.Fail(http.StatusForbidden, "Bad token header-secret.")))
		g.model.Spec.Headers = []v1alpha1.Header{{Name: "X-Auth", SecretKeyRef: &v1alpha1.SecretKeyRef{}}}
		g.call.Headers = map[string]string{"X-Auth": "Bearer header-secret\n"}
		Expect(g.ask(ctx, "1").whole().Text()).To(ContainSubstring("Bad token [redacted]."))
		Expect(g.reported()).To(ConsistOf(HaveSuffix("refused the key: HTTP 403: Bad token [redacted].")))
	})

	DescribeTable("knows a node's own addresses", func(address string, forbidden bool) {
		if err := checkDial("tcp", address, nil); forbidden {
			Expect(err).To(MatchError(addresses.ErrMetadata))
		} else {
			Expect(err).To(Succeed())
		}
	},
		Entry(nil, "169.254.169.254:80", true), Entry(nil, "[::ffff:169.254.170.2]:80", true), Entry(nil, "[fe80::1%eth0]:80", true),
		Entry(nil, "[fd00:ec2::254]:80", true), Entry(nil, "[64:ff9b::a9fe:a9fe]:80", true), Entry(nil, "100.100.100.200:80", true),
		Entry(nil, "10.96.0.7:8000", false), Entry(nil, "127.0.0.1:11434", false), Entry(nil, "[2001:db8::1]:443", false),
	)
})
