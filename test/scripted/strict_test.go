package scripted_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/test/pictures"
	"belay.dev/belay/test/recorded"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("Strictness", func() {
	const (
		user    = `{"role":"user","content":"Go."}`
		use     = `{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"T","input":{}}]}`
		result  = `{"type":"tool_result","tool_use_id":"a","content":"ok"}`
		answer  = `{"role":"user","content":[` + result + `]}`
		marked  = `{"type":"text","text":"x","cache_control":{"type":"ephemeral"}},`
		toolMsg = `{"role":"tool","tool_call_id":"a","content":"ok"}`
	)
	chatCall := func(id, arguments string) string {
		return `{"role":"assistant","tool_calls":[{"id":"` + id + `","function":{"name":"T","arguments":"` + arguments + `"}}]}`
	}
	block := func(kind, mediaType string, content []byte) string {
		return fmt.Sprintf(`{"type":%q,"source":{"type":"base64","media_type":%q,"data":%q}}`, kind, mediaType,
			base64.StdEncoding.EncodeToString(content))
	}
	png := func(width int) string { return block("image", "image/png", pictures.PNG(width, 1)) }
	shows := func(blocks string) string { return `{"role":"user","content":[` + blocks + `]}` }
	refuses := func(api scripted.API, field string) func(context.Context, string, string) {
		return func(ctx context.Context, conversation, message string) {
			server := start(scripted.Always(scripted.Say("Hi.")), scripted.Options{})
			status, _ := post(ctx, server, api, `{"model":"m",`+field+`:[`+conversation+`]}`)
			Expect(status).To(BeElementOf(http.StatusBadRequest, http.StatusNotFound))
			Expect(server.Refusals()).To(ConsistOf(ContainSubstring(message)))
		}
	}

	DescribeTable("Anthropic refuses", refuses(scripted.Anthropic, `"max_tokens":9,"messages"`),
		Entry("an unanswered call", user+","+use+","+user, "without `tool_result` blocks immediately after: a"),
		Entry("an orphan result", answer, "unexpected `tool_use_id`"),
		Entry("text before a result", user+","+use+`,{"role":"user","content":[`+marked+result+`]}`, "before any text"),
		Entry("a repeated id", user+","+use+","+answer+","+use+","+answer, "must be unique"),
		Entry("empty text", `{"role":"user","content":""}`, "non-empty"),
		Entry("blank text", `{"role":"user","content":" "}`, "non-whitespace"),
		Entry("a prefill", user+`,{"role":"assistant","content":"So"}`, "prefill"),
		Entry("a turn of thinking alone", user+`,{"role":"assistant","content":[{"type":"thinking"}]},`+user, "final block"),
		Entry("a forged signature", user+`,{"role":"assistant","content":[{"type":"thinking","thinking":"","signature":"x"},{"type":"text","text":"x"}]},`+user, "Invalid `signature`"),
		Entry("five cache markers", `{"role":"user","content":[`+strings.TrimSuffix(strings.Repeat(marked, 5), ",")+`]}`, "Found 5"),
		Entry("an unknown field", `{"role":"user","content":[{"type":"text","text":"x","mine":1}]}`, "mine: Extra inputs"),
		Entry("a dotted tool name", user+`],"tools":[{"name":"a.b"}`, "should match pattern"),
		Entry("a union schema", user+`],"tools":[{"name":"a","input_schema":{"anyOf":[]}}`, "at the top level"),
		Entry("an image that is too wide", shows(png(8001)), "8000 pixels"),
		Entry("a wide one among many", shows(strings.Repeat(png(1)+",", 20)+png(2001)), "many-image requests"),
		Entry("one that is too long", shows(block("image", "image/png", append(pictures.PNG(1, 1), make([]byte, 4<<20)...))), "5 MB"),
		Entry("one of another type", shows(block("image", "image/gif", pictures.PNG(1, 1))), "does not match"),
		Entry("too many pages", shows(block("document", "application/pdf", pictures.PDF(101, 0))), "Too much media"),
		Entry("an image in an error", user+","+use+","+shows(`{"type":"tool_result","tool_use_id":"a","is_error":true,"content":[`+png(1)+`]}`), "must be type `text`"),
		Entry("text after an open search", user+`,{"role":"assistant","content":[{"type":"server_tool_use","id":"s"}]},`+user, "without a corresponding"),
		Entry("bytes that are not UTF-8", `{"role":"user","content":"`+"\xff"+`"}`, "not valid JSON"),
	)

	DescribeTable("Chat Completions refuses", refuses(scripted.OpenAIChat, `"messages"`),
		Entry("an unanswered call", user+","+chatCall("a", "{}")+","+user, "did not have response messages: a"),
		Entry("an orphan result", toolMsg, "must be a response"),
		Entry("broken arguments in the history", user+","+chatCall("a", "{")+","+toolMsg, "invalid tool call arguments"),
		Entry("an assistant message with nothing in it", user+`,{"role":"assistant"},`+user, "got null"),
		Entry("an image in a result", user+","+chatCall("a", "{}")+`,{"role":"tool","tool_call_id":"a","content":[{"type":"image_url"}]}`, "only allowed"),
		Entry("a web search", user+`],"tools":[{"type":"web_search"}`, "Supported values"),
		Entry("lost reasoning", user+","+chatCall("a_r", "{}"), "must be passed back"),
		Entry("a lost thought signature", user+","+chatCall("a_s", "{}"), "thought_signature"),
		Entry("a long tool name", user+`],"tools":[{"function":{"name":"`+strings.Repeat("n", 65)+`"}}`, "too long"),
	)

	DescribeTable("Responses refuses", refuses(scripted.OpenAIResponses, `"input"`),
		Entry("an unanswered call", user+`,{"type":"function_call","call_id":"a","arguments":"{}"}`, "No tool output"),
		Entry("an orphan result", `{"type":"function_call_output","call_id":"a","output":""}`, "No tool call"),
		Entry("reasoning without its content", user+`,{"type":"reasoning","id":"rs","summary":[]},`+user, "not persisted"),
		Entry("input text from the assistant", `{"role":"assistant","content":[{"type":"input_text","text":"x"}]}`, "Invalid value"),
	)

	It("takes the requests that real providers took", func(ctx context.Context) {
		exchanges, err := recorded.Load(ctx)
		Expect(err).NotTo(HaveOccurred())
		Expect(len(exchanges)).To(BeNumerically(">", 400))
		server := scripted.New(scripted.Always(scripted.Say("Hi.")), scripted.Options{})
		// This server can verify only the reasoning state that it made itself.
		foreignState := regexp.MustCompile("Invalid `signature`|encrypted content")
		for _, x := range exchanges {
			w := httptest.NewRecorder()
			server.ServeHTTP(w, newRequest(ctx, "", scripted.API(x.API), x.Request))
			if !foreignState.MatchString(w.Body.String()) {
				Expect(w.Code).To(Equal(http.StatusOK), "%s: %s", x.Name, w.Body)
			}
		}
	})
})
