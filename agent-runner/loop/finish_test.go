package loop_test

import (
	"encoding/json"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

func finish(outcome string, output any) scripted.Reply {
	return scripted.Use("Finish", scripted.Args{"outcome": outcome, "output": output})
}

var _ = Describe("Finishing", func() {
	const api = scripted.Anthropic
	const thrice = "OutputRejected OutputRejected OutputRejected"
	outcomes := func(w *world) { w.task.Outcomes = []string{"approved", "needs-fix"} }
	schema := func(w *world) {
		w.task.OutputSchema = json.RawMessage(`{"$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object",
			"required": ["n"], "properties": {"n": {"$ref": "#/$defs/count"}}, "$defs": {"count": {"type": "integer"}}}`)
	}

	DescribeTable("with a kill at every step", func(s scenario) { survives(api, s) },
		Entry("takes the outcome from Finish, and never from prose", scenario{
			setup: outcomes, script: calls(scripted.Say("approved"), finish("needs-fix", "Too long.")),
			end: finishWith("needs-fix", "Too long."), reasons: "OutputRejected"}),
		Entry("fails when the reminders go unheeded", scenario{
			setup: outcomes, script: calls(done), end: failWith("FinishNotCalled", "without calling Finish"), reasons: thrice, check: makesCalls(4)}),
		Entry("sends back an unknown outcome and an empty output", scenario{
			setup: outcomes, script: calls(finish("fine", "x"), finish("approved", " "), finish("approved", "x")),
			end: finishWith("approved", "x"), reasons: "OutputRejected OutputRejected",
			check: func(w *world) {
				Expect(w.results()).To(HaveExactElements(ContainSubstring(`"fine" is not one of ["approved","needs-fix"]`), ContainSubstring("empty")))
			}}),
		Entry("runs the other calls of its turn first", scenario{
			setup: outcomes, script: calls(finish("approved", "x").And("Bash", scripted.Args{"text": "a"}), finish("approved", "x")),
			end: finishWith("approved", "x"), undisturbed: func(w *world) {
				Expect(w.effects).To(Equal([]string{"a"}))
				Expect(w.model.Count()).To(Equal(1))
			}}),
		Entry("does not end the task in a turn where another call failed", scenario{
			setup: outcomes, script: calls(finish("approved", "deployed").And("Deploy", nil), finish("needs-fix", "not deployed")),
			end: finishWith("needs-fix", "not deployed")}),
		Entry("sends back output that does not meet the schema", scenario{
			setup: schema, script: calls(finish("", scripted.Args{"n": "one"}), finish("", json.RawMessage(`{"n": 9007199254740993, "s": "<&>"}`))),
			end: completeWith(`{"n":9007199254740993,"s":"<&>"}`), reasons: "OutputRejected",
			check: func(w *world) {
				Expect(w.results()).To(HaveExactElements(ContainSubstring("integer")))
				offered := gjson.GetBytes(w.last().Body, `tools.#(name=="Finish").input_schema`)
				Expect(offered.Get("$defs.count.type").Str).To(Equal("integer"))
				Expect(offered.Get("properties.output.required").Raw).To(Equal(`["n"]`))
			}}),
		Entry("takes JSON that comes in a string", scenario{setup: schema, script: calls(finish("", `{"n": 1}`)), end: completeWith(`{"n":1}`)}),
		Entry("fails after three corrections", scenario{
			setup: schema, script: calls(finish("", "no")), end: failWith("InvalidOutput", "does not meet its schema"), reasons: thrice, check: makesCalls(4)}),
		Entry("is no tool where the task needs none", scenario{
			script: calls(finish("approved", "x"), done), end: completeWith("Done."),
			check: func(w *world) { Expect(w.results()).To(HaveExactElements(ContainSubstring("no tool named Finish"))) }}),
	)

	It("takes a schema that refers to itself for its parts", func() {
		w := start(api, calls(finish("", json.RawMessage(`{"next":{"next":{}}}`))))
		w.task.OutputSchema = json.RawMessage(`{"type": "object", "properties": {"next": {"$ref": "#"}}}`)
		Expect(w.run().End).To(completeWith(`{"next":{"next":{}}}`))
	})

	DescribeTable("fails on output that is too large, and a retry asks for less", func(setup func(*world), reply func(string) scripted.Reply) {
		w := start(api, calls(reply(strings.Repeat("x", protocol.MaxOutput+1))))
		w.task.Agent.Recovery.OutputTokens = protocol.MaxOutput
		setup(w)
		Expect(w.run().End).To(failWith("OutputTooLarge", "put it in a file"))
		Expect(w.from(0, calls(reply("less"))).run().End).To(HaveField("Finish.Output", "less"))
	},
		Entry("as text", func(*world) {}, scripted.Say),
		Entry("in Finish", outcomes, func(output string) scripted.Reply { return finish("approved", output) }))
})
