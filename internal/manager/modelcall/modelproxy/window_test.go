package modelproxy

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("The context window that comes with a reply, and with its replay", func() {
	const oneModel = `{"data": [{"id": "a.gguf", "meta": {"n_ctx": 1024, "n_ctx_train": 8192}}]}`
	const twoModels = `{"data": [{"id": "a", "meta": {"n_ctx": 1024}}, {"id": "b", "meta": {"n_ctx": 512}}]}`

	for _, api := range scripted.APIs {
		DescribeTable("on "+string(api), func(ctx context.Context, serverName, models string, want int) {
			g, provider := setup(api, scripted.Always(scripted.Say("Hello.")))
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Server", serverName)
				if r.URL.Path == "/v1/models" && r.Header.Get("Authorization") == "Bearer "+providerKey {
					_, _ = io.WriteString(w, models)
					return
				}
				provider.ServeHTTP(w, r)
			}))
			DeferCleanup(server.Close)
			g.model.Spec.BaseURL = (&scripted.Server{URL: server.URL}).BaseURL(api)

			for range 2 {
				reply := g.ask(ctx, "1").whole()
				Expect(reply.Text()).To(lastEvent)
				Expect(protocol.ContextWindow(reply.Header)).To(Equal(want))
			}
			Expect(provider.Count()).To(Equal(1))
		},
			Entry("is the one that llama.cpp lists", "llama.cpp", oneModel, 1024),
			Entry("is left out if llama.cpp lists several", "llama.cpp", twoModels, 0),
			Entry("is left out if the list cannot be read", "llama.cpp", "Not found", 0),
			Entry("is left out for other servers", "uvicorn", oneModel, 0),
		)
	}
})
