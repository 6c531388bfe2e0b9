package loop_test

import (
	"encoding/json"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("The tools that the controller carries out", func() {
	const api = scripted.Anthropic
	withTools := func(w *world) {
		w.task.Agent.Tools = []string{"AskUser", "TaskCreate", "TaskList", "TaskGet", "TaskUpdate", "TaskOutput", "TaskStop"}
		w.Answer = func(protocol.Request) *protocol.Reply { return &protocol.Reply{Text: "answered"} }
	}

	DescribeTable("read their arguments as the model meant them", func(tool, input string, expected protocol.Request) {
		w := start(api, calls(scripted.Reply{ToolCalls: []scripted.ToolCall{{ID: "c", Name: tool, Input: input}}}, done))
		withTools(w)
		expected.Key = "1/c"
		Expect(w.run().Requests).To(Equal([]protocol.Request{expected}))
		Expect(w.results()).To(Equal([]string{"answered"}))
	},
		Entry(nil, "AskUser", `{"question": "Which?"}`, protocol.Request{AskUser: &protocol.AskUser{Question: "Which?"}}),
		Entry(nil, "TaskCreate", `{"subject": "s", "description": "d", "active_form": "a", "agent": "x", "image": null}`,
			protocol.Request{TaskCreate: &protocol.TaskCreate{Subject: "s", Description: "d", ActiveForm: "a", Agent: "x"}}),
		Entry(nil, "TaskCreate", `{"subject": "s"}`, protocol.Request{TaskCreate: &protocol.TaskCreate{Subject: "s", Description: "s"}}),
		Entry(nil, "TaskList", ``, protocol.Request{TaskList: &protocol.TaskList{}}),
		Entry(nil, "TaskGet", `{"task_id": 3}`, protocol.Request{TaskGet: &protocol.TaskGet{TaskID: "3"}}),
		Entry(nil, "TaskUpdate", `{"taskId": 3, "owner": "", "addBlockedBy": [1, "2"], "addBlocks": 4, "status": null}`, protocol.Request{
			TaskUpdate: &protocol.TaskUpdate{TaskID: "3", Owner: new(""), AddBlockedBy: []string{"1", "2"}, AddBlocks: []string{"4"}}}),
		Entry(nil, "TaskUpdate", `{"taskId": "3", "owner": null, "addBlocks": "[\"4\"]", "status": "completed", "output": {"a":1}}`, protocol.Request{
			TaskUpdate: &protocol.TaskUpdate{TaskID: "3", AddBlocks: []string{"4"}, Status: "completed", Output: `{"a":1}`}}),
		Entry(nil, "TaskOutput", `{"taskId": 1, "block": "false", "timeout": 1.5e3, "offset": "7"}`,
			protocol.Request{TaskOutput: &protocol.TaskOutput{TaskID: "1", Block: new(false), Timeout: 1500, Offset: 7}}),
		Entry(nil, "TaskStop", `{"task_id": "1"}`, protocol.Request{TaskStop: &protocol.TaskStop{TaskID: "1"}}),
	)

	It("name the argument that is wrong, and ask nothing", func() {
		w := start(api, calls(scripted.Use("TaskGet", nil).And("TaskOutput", scripted.Args{"task_id": "1", "block": "maybe"}), done))
		withTools(w)
		Expect(w.run().results()).To(Equal([]string{"task_id is required.", "block must be of type boolean."}))
		Expect(w.Requests).To(BeEmpty())
	})

	It("ask once for each call, wherever the runner is killed, even if the model repeats its ids", func() {
		create := scripted.Reply{ToolCalls: []scripted.ToolCall{{ID: "c", Name: "TaskCreate", Input: `{"subject":"s"}`}}}
		create.ToolCalls = append(create.ToolCalls, create.ToolCalls[0])
		survives(api, scenario{setup: withTools, script: calls(create, create, done), end: completeWith("Done."),
			check: func(w *world) { Expect(w.Requests).To(HaveLen(4)) }})
	})

	It("let the model read a person's answer before it finishes", func() {
		w := start(api, calls(finish("ok", "blue").And("AskUser", scripted.Args{"question": "Which?"}), finish("ok", "red")))
		withTools(w)
		w.task.Outcomes = []string{"ok"}
		Expect(w.run().End).To(finishWith("ok", "red"))
		Expect(w.results()).To(ConsistOf("answered", ContainSubstring("Read the answer")))
	})

	It("ask under the same key after a wait, and in a retry", func() {
		w := start(api, calls(scripted.Use("AskUser", scripted.Args{"question": "Which?"})))
		withTools(w)
		var keys []string
		w.Answer = func(request protocol.Request) *protocol.Reply {
			keys = append(keys, request.Key)
			return nil
		}
		Expect(w.lease()).To(MatchError(protocol.ErrLeaseLost))
		Expect(w.lease()).To(MatchError(protocol.ErrLeaseLost))
		next := w.from(0, calls(done))
		withTools(next)
		Expect(keys).To(And(HaveLen(2), HaveEach(next.run().Requests[0].Key)))
	})

	It("tell the model of an error, and of a refusal by the gateway", func() {
		w := start(api, calls(scripted.Use("TaskList", nil).And("TaskList", nil), done))
		withTools(w)
		w.Answer = func(protocol.Request) *protocol.Reply { return &protocol.Reply{Text: "a cycle", IsError: true} }
		refusals := []int{http.StatusRequestEntityTooLarge}
		w.Intercept = func(operation string, _ bool) (status int) {
			if operation == "requests" && len(refusals) > 0 {
				status, refusals = refusals[0], nil
			}
			return status
		}
		Expect(w.run().last().Results()).To(HaveEach(HaveField("IsError", true)))
		Expect(w.results()).To(HaveExactElements(ContainSubstring("Too Large"), "a cycle"))
	})

	It("offer only the agents in delegatesTo", func() {
		agents := func(names ...string) string {
			w := start(api, calls(done))
			withTools(w)
			w.task.Agent.DelegatesTo = names
			return gjson.GetBytes(w.run().last().Body, `tools.#(name=="TaskCreate").input_schema.properties.agent.enum`).Raw
		}
		Expect([]string{agents(), agents("coder")}).To(Equal([]string{"", `["coder"]`}))
	})

	It("include TaskOutput, and no other, for an agent that is handed a result in part", func() {
		w := start(api, calls(scripted.Use("TaskOutput", scripted.Args{"task_id": "collect", "offset": 5}).And("TaskList", nil), done))
		withTools(w)
		w.task.Agent.Tools, w.task.Upstream = nil, []protocol.Result{{Task: "collect", Output: "start", Cut: true}}
		Expect(w.run().results()).To(HaveExactElements("answered", ContainSubstring("no tool named TaskList")))
		Expect(w.last().Prompt()).To(ContainSubstring(`TaskOutput with task_id "collect" and offset 5`))
	})
})

var _ = Describe("A call that needs approval", func() {
	const api = scripted.Anthropic
	approving := func(names ...string) func(*world) {
		return func(w *world) {
			w.task.Agent.RequireApproval = names
			w.Answer = func(request protocol.Request) *protocol.Reply {
				return &protocol.Reply{Text: "Not today.", IsError: gjson.GetBytes(request.Approval.Input, "text").Str != "safe"}
			}
		}
	}

	It("runs once if approved and never if rejected, wherever the runner is killed", func() {
		survives(api, scenario{setup: approving("Bash"), script: calls(bash("deploy"), bash("safe"), look("free"), done), end: completeWith("Done."),
			check: func(w *world) {
				Expect(w.Requests).To(HaveLen(2))
				Expect(w.effects).To(Or(BeEmpty(), Equal([]string{"safe"})))
				Expect(w.results()[0]).To(Equal("This call was not approved and did not run. Not today."))
			},
			undisturbed: func(w *world) { Expect(w.effects).To(HaveLen(1)) }})
	})

	It("has not started while it waits", func() {
		w := start(api, calls(bash("safe"), done))
		approving("Bash")(w)
		answer := w.Answer
		w.Answer = func(protocol.Request) *protocol.Reply { return nil }
		Expect(w.lease()).To(MatchError(protocol.ErrLeaseLost))
		ranNothing(w)
		w.Answer = answer
		Expect(w.run().results()).To(Equal([]string{"safe"}))
	})

	It("is any call of a listed MCP server, a background command or a task tool", func() {
		w := start(api, calls(scripted.Use("mcp__git__push", nil).And("mcp__github__read", nil).And("TaskList", nil).
			And("Bash", scripted.Args{"command": "deploy", "run_in_background": true}), done))
		approving("mcp__git", "Bash", "TaskList")(w)
		w.task.Agent.Tools = []string{"TaskList"}
		for _, name := range []string{"mcp__git__push", "mcp__github__read"} {
			w.config.Tools = append(w.config.Tools, tools.Tool{Name: name, Schema: json.RawMessage(`{"type":"object"}`), Run: w.config.Tools[0].Run})
		}
		Expect(w.run().Requests).To(HaveExactElements(HaveField("Approval.Name", "mcp__git__push"),
			HaveField("Approval.Name", "TaskList"), HaveField("Approval.Name", "Bash")))
		Expect(w.Started).To(BeEmpty())
	})
})
