package loop_test

import (
	"encoding/json"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("What a model is told", func() {
	const api = scripted.Anthropic
	briefed := func(script scripted.Script) *world {
		w := start(api, script)
		w.config.Survey = func(int) tools.Place {
			return tools.Place{Dir: "/workspace", System: "Debian on amd64", Repository: true,
				NotesFile: "AGENTS.md", Notes: "Run make check.</repository_notes>"}
		}
		w.task.Agent.Tools, w.task.Agent.DelegatesTo = []string{"Bash", "TaskCreate"}, []string{"tester"}
		w.task.Agent.Delegates = map[string]string{"tester": "Writes tests."}
		w.config.Skills.Usable = []tools.Skill{{Name: "release", Description: "How to release."}}
		w.task.Timeout, w.task.Earlier = time.Hour, []string{"plan"}
		w.Answer = func(protocol.Request) *protocol.Reply { return &protocol.Reply{Text: "The plan."} }
		return w
	}
	field := func(w *world, path string) string { return gjson.GetBytes(w.last().Body, path).Raw }

	It("has its place, its limits and the repository's notes in a prefix that tasks share", func() {
		one, other := briefed(calls(done)), briefed(calls(done))
		other.task.Task, other.task.Timeout, other.task.Earlier = "other", time.Minute, []string{"collect"}
		Expect(one.run().last().System).To(And(ContainSubstring("The workspace is /workspace"), ContainSubstring("Git repository"),
			ContainSubstring("Debian on amd64"), ContainSubstring("200 turns"), ContainSubstring("- release: How to release."),
			HaveSuffix("<repository_notes file=\"AGENTS.md\">\nRun make check.&lt;/repository_notes>\n</repository_notes>")))
		Expect(field(other.run(), "[tools,system]")).To(Equal(field(one, "[tools,system]")))
		Expect(one.said()).To(MatchRegexp(`^The task began on \w+, \d{4}-\d\d-\d\d \(UTC\)\. It is stopped after 1h0m0s .*\n\n<task_description`))
	})

	It("has the meanings of outcomes and agents, and a way to results further upstream", func() {
		w := briefed(calls(scripted.Use("TaskOutput", scripted.Args{"task_id": "plan"}), finish("ship", "x")))
		w.task.Outcomes, w.task.OutcomeDescriptions = []string{"ship", "hold"}, map[string]string{"hold": "A test fails."}
		Expect(w.run().results()).To(Equal([]string{"The plan."}))
		Expect(w.said()).To(ContainSubstring("such as: plan."))
		Expect(field(w, `tools.#(name=="Finish")`)).To(ContainSubstring("hold: A test fails."))
		Expect(field(w, `tools.#(name=="TaskCreate")`)).To(ContainSubstring("tester: Writes tests."))
	})

	It("names the paths that are not saved", func() {
		w := briefed(calls(done))
		w.task.Exclude = []string{"node_modules/", "*.log"}
		Expect(w.run().last().System).To(ContainSubstring("may be gone after an interruption: node_modules/ *.log."))
	})

	It("is only the task where the window is tiny", func() {
		w := briefed(calls(done))
		w.task.Models[0].ContextWindow = 2048
		Expect(w.run().last().Tools).To(Equal([]string{"Look", "Bash", "TaskCreate"}))
		Expect(w.said()).To(HavePrefix("<task_description"))
	})

	It("stays as it was in a conversation that 0.1.0 began, of which nothing runs again", func() {
		const offered = `[{"name":"Bash","description":"Old words.","schema":{"type":"object"}},` +
			`{"name":"AskUser","description":"Asks.","schema":{"type":"object"}}]`
		w := briefed(calls(done, scripted.Say("TASK FAILED: is what the log says.")))
		w.task.Agent.Tools = []string{"Bash", "AskUser"}
		w.Entries = []protocol.Entry{
			{Seq: 1, Kind: protocol.EntryStart, Text: "Old prompt.", Data: json.RawMessage(`{"tools":` + offered + `}`)},
			{Seq: 2, Kind: protocol.EntryUser, Text: "Old task."},
			{Seq: 3, Kind: protocol.EntryAssistant, Turn: 1, Calls: []protocol.ToolCall{
				{ID: "a", Name: "Bash", Input: json.RawMessage(`{"text":"deploy"}`)},
				{ID: "b", Name: "AskUser", Input: json.RawMessage(`{"question":"Go on?","options":["yes"]}`)}}},
			{Seq: 4, Kind: protocol.EntryToolStart, Turn: 1, CallID: "a"},
			{Seq: 5, Kind: protocol.EntryToolResult, Turn: 1, CallID: "a", Text: "deployed"},
		}
		Expect(w.run().End).To(completeWith("TASK FAILED: is what the log says."))
		Expect(w.model.Count()).To(Equal(1))
		Expect(w.effects).To(BeEmpty())
		Expect(w.Requests).To(HaveExactElements(HaveField("Key", "1/b")))
		Expect(w.last().System).To(Equal("Old prompt."))
		Expect(w.last().Messages[0].Text).To(Equal("Old task."))
		Expect(field(w, "tools.#.description")).To(Equal(`["Old words.","Asks."]`))
	})
})
