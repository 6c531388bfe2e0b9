package scripted_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/test/scripted"
)

func TestScripted(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Scripted model")
}

var paths = map[scripted.API]string{
	scripted.Anthropic: "/v1/messages", scripted.OpenAIResponses: "/v1/responses", scripted.OpenAIChat: "/v1/chat/completions",
}

func start(script scripted.Script, options scripted.Options) *scripted.Server {
	server := scripted.Start(script, options)
	DeferCleanup(server.Close)
	return server
}

func newRequest(ctx context.Context, base string, api scripted.API, body string) *http.Request {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, base+paths[api], strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	req.Header.Set("Anthropic-Version", "2023-06-01")
	return req
}

func post(ctx context.Context, server *scripted.Server, api scripted.API, body string) (int, string) {
	GinkgoHelper()
	resp, err := http.DefaultClient.Do(newRequest(ctx, server.URL, api, body))
	Expect(err).NotTo(HaveOccurred())
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	Expect(err).NotTo(HaveOccurred())
	return resp.StatusCode, string(text)
}

// ask is a valid streaming request with a cap of 100 tokens.
func ask(api scripted.API, prompt string) string {
	if api == scripted.OpenAIResponses {
		return `{"model":"m","stream":true,"max_output_tokens":100,"input":"` + prompt + `"}`
	}
	return `{"model":"m","stream":true,"max_tokens":100,"messages":[{"role":"user","content":"` + prompt + `"}]}`
}
