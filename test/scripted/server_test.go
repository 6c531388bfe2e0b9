package scripted_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"belay.dev/belay/test/scripted"
)

var _ = Describe("The server", func() {
	hello := scripted.Always(scripted.Say("Hello."))

	for _, api := range scripted.APIs {
		Context(string(api), func() {
			It("cuts off a reply that needs more than the cap", func(ctx context.Context) {
				reply := scripted.Use("Write", scripted.Args{"content": "the first half, and then the END"})
				reply.Needs = 101
				server := start(scripted.Always(reply), scripted.Options{})
				_, body := post(ctx, server, api, ask(api, "Go."))
				Expect(body).To(MatchRegexp(`"(max_tokens|length|max_output_tokens)"`))
				Expect(body).NotTo(ContainSubstring("END"))
				Expect(server.Calls()[0].Usage.Output).To(Equal(100))
			})

			It("enforces the key, the window and the output cap", func(ctx context.Context) {
				for message, options := range map[string]scripted.Options{
					"API key": {Key: "key"}, "too long|exceed": {ContextWindow: 2}, "max_tokens": {MaxOutputTokens: 99},
				} {
					_, body := post(ctx, start(hello, options), api, ask(api, "A prompt of several tokens."))
					Expect(body).To(And(ContainSubstring(`"error"`), MatchRegexp(message)))
				}
			})

			It("pings at a gate and goes on when it opens", func(ctx context.Context) {
				gate := scripted.NewGate()
				server := start(scripted.Always(scripted.Reply{Text: "Hi", After: 1, Gate: gate, Ping: time.Millisecond}), scripted.Options{})
				resp, err := http.DefaultClient.Do(newRequest(ctx, server.URL, api, ask(api, "Go.")))
				Expect(err).NotTo(HaveOccurred())
				defer resp.Body.Close()
				body := gbytes.BufferReader(resp.Body)
				Eventually(body).Should(gbytes.Say("ping|keep-alive"))
				Expect(server.Calls()[0].End).To(BeZero())
				gate.Open()
				Eventually(body).Should(gbytes.Say("message_stop|DONE|response.completed"))
			})
		})
	}

	It("cuts a stream cleanly, or breaks the connection", func(ctx context.Context) {
		server := start(scripted.Sequence(scripted.Reply{After: 1, Cut: true}, scripted.Reply{After: 1, Reset: true}), scripted.Options{})
		_, body := post(ctx, server, scripted.Anthropic, ask(scripted.Anthropic, "Go."))
		Expect(strings.Count(body, "event:")).To(Equal(1))

		resp, err := http.DefaultClient.Do(newRequest(ctx, server.URL, scripted.Anthropic, ask(scripted.Anthropic, "Go.")))
		Expect(err).NotTo(HaveOccurred())
		defer resp.Body.Close()
		_, err = io.ReadAll(resp.Body)
		Expect(err).To(MatchError(io.ErrUnexpectedEOF))
	})

	It("counts a repeat only after a call that did not fail", func(ctx context.Context) {
		server := start(scripted.Sequence(scripted.Fail(529, "Overloaded"), scripted.Say("Hi.")), scripted.Options{})
		for _, repeats := range []int{0, 0, 1} {
			post(ctx, server, scripted.Anthropic, ask(scripted.Anthropic, "Go."))
			Expect(server.Repeats()).To(Equal(repeats))
		}
	})

	DescribeTable("answers 429 to a burst that is within the minute's limit", func(ctx context.Context, options scripted.Options) {
		server := start(hello, options)
		for _, want := range []int{http.StatusOK, http.StatusTooManyRequests} {
			status, _ := post(ctx, server, scripted.OpenAIChat, ask(scripted.OpenAIChat, "Go."))
			Expect(status).To(Equal(want))
		}
	}, Entry("of requests", scripted.Options{RequestsPerMinute: 2}), Entry("of tokens", scripted.Options{TokensPerMinute: 6}))

	It("plays a YAML script by prompt, and says when none fits", func(ctx context.Context) {
		script, options, err := scripted.Load([]byte("contextWindow: 9\ncases:\n- {match: [write], replies: [{toolCalls: [{name: Write}]}]}"))
		Expect(err).NotTo(HaveOccurred())
		Expect(options.ContextWindow).To(Equal(9))
		server := start(script, options)
		_, body := post(ctx, server, scripted.Anthropic, ask(scripted.Anthropic, "Please write."))
		Expect(body).To(ContainSubstring(`"name":"Write"`))
		_, body = post(ctx, server, scripted.Anthropic, ask(scripted.Anthropic, "Read."))
		Expect(body).To(ContainSubstring("no case for this prompt: Read."))

		_, _, err = scripted.Load([]byte("cases: [{replies: [{txet: a}]}]"))
		Expect(err).To(MatchError(ContainSubstring("txet")))
	})
})

func BenchmarkCall(b *testing.B) {
	for _, api := range scripted.APIs {
		b.Run(string(api), func(b *testing.B) {
			server := scripted.New(scripted.Always(scripted.Use("Bash", scripted.Args{"command": "true"})), scripted.Options{ForgetContent: true})
			body := ask(api, strings.Repeat("word ", 2000))
			for b.Loop() {
				server.ServeHTTP(httptest.NewRecorder(), newRequest(b.Context(), "", api, body))
			}
		})
	}
}
