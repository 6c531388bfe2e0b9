package loop_test

import (
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("WebSearch", func() {
	searching := func(api scripted.API, script scripted.Script) *world {
		w := start(api, script)
		w.task.Agent.Tools = []string{protocol.ToolWebSearch}
		return w
	}
	after := func(query string, reply scripted.Reply) scripted.Reply {
		reply.Searches = append(reply.Searches, scripted.Search{Query: query})
		return thinking(reply)
	}
	paused := after("first", scripted.Reply{Text: "So far.", Stop: scripted.PauseTurn})
	paused.Searches = append(paused.Searches, scripted.Search{Query: "second", Open: true})
	openSearch := []scripted.Search{{Query: "open", Open: true}}

	DescribeTable("is the provider's own tool, whose results and citations stay in the conversation", func(api scripted.API, citation string) {
		reply := after("go release", bash("x"))
		reply.Text = "It is out."
		w := searching(api, calls(reply, done))
		w.killAt("entries", 2, true)
		Expect(w.run().End).To(completeWith("Done."))
		Expect(w.last().Tools).To(Equal([]string{"Look", "Bash", scripted.SearchTool, "Fail"}))
		Expect(w.last().Messages[1].Searched).To(Equal([]string{"go release"}))
		url := scripted.FoundAt("go release")
		Expect(gjson.GetBytes(w.last().Body, citation).Str).To(Equal(url))
		Expect(w.Entries).To(ContainElement(HaveField("Searched",
			MatchRegexp(`^Searched for: go release\nFound: %s.*\nCited: %[1]s`, url))))
	},
		Entry("on Anthropic", scripted.Anthropic, `messages.1.content.#(type=="text").citations.0.url`),
		Entry("on OpenAIResponses", scripted.OpenAIResponses, `input.#(role=="assistant").content.0.annotations.0.url`),
	)

	It("sends a paused reply back as it is, also from another Pod, and takes it for no answer", func() {
		for write := 1; write <= 3; write++ {
			w := searching(scripted.Anthropic, calls(paused, paused, scripted.Say("The answer.")))
			w.killAt("entries", write, true)
			Expect(w.run().End).To(completeWith("So far.\n\nSo far.\n\nThe answer."))
			Expect(w.last().Messages).To(HaveExactElements(HaveField("Role", scripted.User),
				And(HaveField("Thought", true), HaveField("Searched", []string{"first", "second", "first"}))))
			Expect(w.Reasons()).To(BeEmpty())
			Expect(w.model.Count()).To(Equal(3))
		}
	})

	It("stops a reply that pauses for ever", func() {
		w := searching(scripted.Anthropic, calls(scripted.Reply{Searches: openSearch, Stop: scripted.PauseTurn}))
		w.task.Agent.MaxTurns = 4
		Expect(w.run().End).To(failWith("MaxTurnsExceeded", "4 turns"))
	})

	It("has a search made after the tool calls that came with it", func() {
		reply := bash("x")
		reply.Searches = openSearch
		w := searching(scripted.Anthropic, calls(reply, look("y"), done))
		Expect(w.run().End).To(completeWith("Done."))
		Expect(w.last().Messages[3].Searched).To(Equal([]string{"open"}))
		Expect(w.Reasons()).To(BeEmpty())
	})

	DescribeTable("keeps the request valid when a paused reply is followed by", func(next scripted.Reply) {
		w := searching(scripted.Anthropic, calls(paused, next, done))
		w.task.Models = append(w.task.Models, protocol.Model{Name: "other", API: "OpenAIChat", ID: "model-2"})
		w.task.Agent.Recovery.Tries, w.task.Agent.Recovery.EscalatedOutputTokens = 1, 0
		Expect(w.run().End).To(HaveField("Finish.Output", HaveSuffix("Done.")))
		Expect(w.refusals()).To(BeEmpty())
		Expect(w.last().Last().Role).To(Equal(scripted.User))
		Expect(string(w.last().Body)).To(MatchRegexp(`found\.example`))
	},
		Entry("an empty reply", scripted.Reply{}),
		Entry("one that is cut off", scripted.Reply{Text: "Half", CutOff: true}),
		Entry("a refusal of its reasoning", scripted.Fail(400, "Invalid `signature` in `thinking` block")),
		Entry("a fallback", scripted.Fail(http.StatusServiceUnavailable, "Down.")),
	)

	It("keeps the sources through a compaction", func() {
		w := searching(scripted.Anthropic, calls(look(strings.Repeat("x", 9000)), paused,
			scripted.Fail(400, "prompt is too long: 9000 tokens > 8000 maximum"), scripted.Say("I looked."), done))
		Expect(w.run().End).To(completeWith("Done."))
		Expect(w.refusals()).To(BeEmpty())
		Expect(w.last().Messages[1].Text).To(ContainSubstring(scripted.FoundAt("first")))
	})

	It("does not take the tokens of several searches for a full window", func() {
		reply := after("news", look("x"))
		reply.Usage = scripted.Usage{Input: 90000, Output: 50}
		w := searching(scripted.Anthropic, calls(look(strings.Repeat("x", 20000)), reply, done))
		w.task.Models[0].ContextWindow = 40000
		Expect(w.run().Reasons()).To(BeEmpty())
		Expect(w.caps()).To(HaveEach(8000))
	})

	It("fails the task at once on an API that has none", func() {
		w := searching(scripted.OpenAIChat, calls(done))
		Expect(w.run().End).To(failWith("InvalidRequest", `model "default" speaks OpenAIChat, which has no web search`))
		Expect(w.model.Count()).To(BeZero())
	})

	It("is refused to a fallback on such an API", func() {
		w := searching(scripted.Anthropic, calls(scripted.Fail(503, "Down."), scripted.Use("WebSearch", nil), done))
		w.task.Models = append(w.task.Models, protocol.Model{Name: "other", API: "OpenAIChat", ID: "model-2"})
		w.task.Agent.Recovery.Tries = 1
		Expect(w.run().results()).To(HaveExactElements(ContainSubstring("cannot search the web")))
	})
})
