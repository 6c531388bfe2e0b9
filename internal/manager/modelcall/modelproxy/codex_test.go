package modelproxy

import (
	"context"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/test/scripted"
)

var _ = DescribeTable("A header of Codex", func(ctx context.Context, name string, arrives OmegaMatcher) {
	g, provider := setup(scripted.OpenAIResponses, scripted.Always(scripted.Say("Hello.")))
	send(ctx, http.MethodPost, g.url+"/v1/responses", g.body(true, "Go."), http.Header{name: {"value"}}).whole()
	Expect(provider.Calls()[0].Header.Get(name)).To(arrives)
},
	Entry("reaches the provider if it names the format", "X-Openai-Internal-Codex-Responses-Lite", Equal("value")),
	Entry("reaches the provider if it names betas", "X-Codex-Beta-Features", Equal("value")),
	Entry("reaches the provider if it describes the turn", "X-Codex-Turn-Metadata", Equal("value")),
	Entry("is dropped if it could hide the usage", "X-Codex-Exclude-Stream-Fields", BeEmpty()),
)
