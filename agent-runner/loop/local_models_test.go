package loop_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("A last reply in place of a call of Finish", func() {
	const thrice = "OutputRejected OutputRejected OutputRejected"
	schema := func(w *world) { w.task.OutputSchema = json.RawMessage(`{"type": "object", "required": ["n"]}`) }
	schemaAndOutcomes := func(w *world) {
		schema(w)
		w.task.Outcomes = []string{"approved"}
	}

	DescribeTable("with a kill at every step", func(s scenario) { survives(scripted.OpenAIChat, s) },
		Entry("is the output if it meets the schema", scenario{
			setup: schema, script: calls(scripted.Say("{\n  \"n\": 60\n}\n")),
			end: completeWith(`{"n":60}`), check: makesCalls(1)}),
		Entry("is sent back if it does not", scenario{
			setup: schema, script: calls(scripted.Say(`{"m": 60}`)),
			end: failWith("FinishNotCalled", "without calling Finish"), reasons: thrice}),
		Entry("is sent back if there is prose around the JSON", scenario{
			setup: schema, script: calls(scripted.Say(`It is not {"n": 60}`)),
			end: failWith("FinishNotCalled", "without calling Finish"), reasons: thrice}),
		Entry("is sent back if it is a tool call that the server took for text", scenario{
			setup: schema, script: calls(scripted.Say(`{"name": "Look", "n": 60, "arguments": {}}`)),
			end: failWith("InvalidOutput", "tool call"), reasons: thrice}),
		Entry("is sent back if the task needs an outcome too", scenario{
			setup: schemaAndOutcomes, script: calls(scripted.Say(`{"n": 60}`)),
			end: failWith("FinishNotCalled", "without calling Finish"), reasons: thrice}),
	)
})

var _ = Describe("A server that cannot make a grammar of a tool's schema", onEachAPI(func(api scripted.API) {
	// These are the words of llama.cpp.
	noGrammar := refusal(http.StatusBadRequest, `{"error": {"code": 400, "type": "invalid_request_error", "message":
		"Unable to generate parser for this template. Automatic parser generation failed: JSON schema conversion `+
		`failed:\nPattern must start with '^' and end with '$'"}}`)
	withID := func(id string) scripted.Reply { return finish("", scripted.Args{"id": id}) }

	It("gets a plainer one, and the output is still held to the whole", func() {
		w := start(api, func(r *scripted.Request) scripted.Reply {
			if bytes.Contains(r.Body, []byte(`"pattern"`)) {
				return noGrammar
			}
			return scripted.Turns(withID("none"), withID("a7"))(r)
		})
		w.task.OutputSchema = json.RawMessage(`{"type": "object",
			"properties": {"id": {"type": "string", "pattern": "[0-9]"}, "more": true}}`)
		Expect(w.run().End).To(completeWith(`{"id":"a7"}`))
		Expect(w.Reasons()).To(Equal([]string{"RequestAdapted", "OutputRejected"}))
		Expect(string(w.last().Body)).To(ContainSubstring(
			`{"id":{"description":"It must match the regular expression [0-9]","type":"string"},"more":{}}`))
	})

	It("fails the task in its own words if that does not help", func() {
		w := start(api, scripted.Always(noGrammar))
		Expect(w.run().End).To(failWith("InvalidRequest", "JSON schema conversion failed"))
		Expect(w.model.Count()).To(Equal(2))
	})
}))

var _ = Describe("A reply that fills the window which the gateway reports", onEachAPI(func(api scripted.API) {
	// inWindowOf2048 returns a world whose AgentModel has no contextWindow.
	inWindowOf2048 := func(script scripted.Script) *world {
		w := start(api, script)
		reporter := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
			reply := httptest.NewRecorder()
			w.model.ServeHTTP(reply, r)
			response.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
			protocol.SetContextWindow(response.Header(), 2048)
			_, _ = reply.Body.WriteTo(response)
		}))
		DeferCleanup(reporter.Close)
		w.Upstream = reporter.URL
		return w
	}
	endingAt := func(total int, stop scripted.Stop) scripted.Reply {
		return scripted.Reply{Text: "It is safe to", Stop: stop, Usage: scripted.Usage{Input: 100, Output: total - 100}}
	}

	DescribeTable("is not made again with a higher cap, and is no result", func(stop scripted.Stop) {
		w := inWindowOf2048(calls(endingAt(2048, stop)))
		w.task.Agent.Recovery.Continuations = 0
		Expect(w.run().End).To(failWith("OutputTruncated", "the end of the context window of 2048 tokens"))
		Expect(w.model.Count()).To(Equal(1))
	},
		Entry("where the server calls it complete", scripted.EndTurn),
		Entry("where the server blames the cap", scripted.MaxTokens),
	)

	It("is whole if a token is left", func() {
		w := inWindowOf2048(calls(endingAt(2047, scripted.EndTurn)))
		Expect(w.run().End).To(completeWith("It is safe to"))
	})
}))
