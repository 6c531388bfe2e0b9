package loop_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("A model as it really answers", func() {
	const api = scripted.OpenAIChat
	const leak = "<tool_call>\n<function=Bash>\n<parameter=text>a</parameter>\n</function>\n</tool_call>"

	It("may misspell a tool's name, and still needs the approval", func() {
		w := start(api, calls(scripted.Use("bash", scripted.Args{"text": "a"}), done))
		w.task.Agent.RequireApproval = []string{"Bash"}
		w.Answer = func(protocol.Request) *protocol.Reply { return &protocol.Reply{} }
		Expect(w.run().effects).To(Equal([]string{"a"}))
		Expect(w.Requests).To(HaveExactElements(HaveField("Approval.Name", "Bash")))
	})

	It("has its Finish read by the schema", func() {
		w := start(api, calls(scripted.Use("finish", scripted.Args{"Outcome": "Approved",
			"output": json.RawMessage(`{"n": "5", "ok": "false", "ids": "[1]", "note": null}`)})))
		w.task.Outcomes = []string{"approved"}
		w.task.OutputSchema = json.RawMessage(`{"type": "object", "$defs": {"n": {"type": "integer"}}, "properties": {
			"n": {"$ref": "#/$defs/n"}, "ok": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
			"ids": {"type": "array", "items": {"type": "string"}}, "note": {"type": "string"}}}`)
		Expect(w.run().End).To(finishWith("approved", `{"n":5,"ok":false,"ids":["1"]}`))
	})

	DescribeTable("is asked again after a call or thoughts in its text", func(text string) {
		w := start(api, calls(scripted.Say(text), done))
		Expect(w.run().End).To(completeWith("Done."))
		Expect(w.Reasons()).To(Equal([]string{"OutputRejected"}))
		Expect(w.effects).To(BeEmpty())
	},
		Entry(nil, "I'll write it.\n"+leak),
		Entry(nil, "```xml\n"+leak+"\n```"),
		Entry(nil, `<tool_call>{"name": "Bash", "arguments": {}}</tool_call>`),
		Entry(nil, "<tool_call>Bash\n<arg_key>text</arg_key>"),
		Entry(nil, `[TOOL_CALLS]Bash[ARGS]{}`),
		Entry(nil, `<|python_tag|>{"name": "Bash"}`),
		Entry(nil, "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>Bash"),
		Entry(nil, "<|channel|>commentary to=functions.Bash<|message|>{}"),
		Entry(nil, "<function_calls>\n<invoke name=\"Bash\">"),
		Entry(nil, "```json\n{\"name\": \"bash\",\n\"parameters\": {}}\n```"),
		Entry(nil, "Next:\n"+`[{"type": "function", "function": {"name": "Look", "arguments": "{}"}}]`),
		Entry(nil, "```tool_code\nBash(text='a')\n```"),
		Entry(nil, "<think>I should look first."),
		Entry(nil, "I'll look first.\n\n```json\n{\n  \"name\": \"Look\",\n  \"arguments\": {\"text\": \"a\"}\n}\n```"),
		Entry(nil, "I'll look first.\n{\n  \"name\": \"Look\",\n  \"arguments\": {}\n}"),
		Entry(nil, "<tools>\n{\"name\": \"Look\", \"arguments\": {}}\n</tools>"),
		Entry(nil, `<response>{"name": "Look", "arguments": {}}</response>`),
		Entry(nil, "<Bash>\n<text>a</text>\n</Bash>"),
		Entry(nil, `functions.Bash:0{"text": "a"}`),
		Entry(nil, `<function name="Bash"><param name="text">a</param></function>`),
		Entry(nil, "<tool_use>\n<name>Bash</name>"),
		Entry(nil, `{"tool_calls": [{"name": "Bash", "arguments": {}}]}`),
		Entry(nil, `{"tool": "Bash", "args": {}}`),
		Entry(nil, "Action: Bash\nAction Input: a"),
		Entry(nil, `Bash[ARGS]{}`),
		Entry(nil, `Bash{"text": "a"}`),
		Entry(nil, "a</parameter>\n</function>\n</tool_call>"),
		Entry(nil, `[Look(text="a"), Bash(text="b")]`),
		Entry(nil, "Now:\n```python\nBash(text='a')\n```"),
	)

	DescribeTable("has its answer taken without its thoughts", func(text, output string) {
		if output == "" {
			output = text
		}
		Expect(start(api, calls(scripted.Say(text))).run().End).To(completeWith(output))
	},
		Entry(nil, "<think>Maybe <tool_call>{}?</think>\n\nFine.<|im_end|>", "Fine."),
		Entry(nil, "Let me see.\n</think>\nFine.", "Fine."),
		Entry(nil, "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Fine.", "Fine."),
		Entry(nil, "The parser misses this:\n```\n"+leak+"\n</think>\n```\nand `<function=Bash>`, or a <tool_call> tag.", ""),
		Entry(nil, "Let me see.</think>Fine.", "Fine."),
		Entry(nil, "<seed:think>Hm.</seed:think>Fine.", "Fine."),
		Entry(nil, `{"name": "Ada", "parameters": 3}`, ""),
		Entry(nil, "A call is:\n```json\n{\"name\": \"Look\", \"arguments\": {}}\n```\nIt needs a text.", ""),
		Entry(nil, "Use this:\n```python\nlook(text='a')\n```", ""),
	)

	failing := scripted.Use("Deploy", nil)
	poll := scripted.Use("Bash", scripted.Args{"command": "sleep 5; test -f done", "run_in_background": true})
	inTurn := func(replies ...scripted.Reply) scripted.Script {
		return func(r *scripted.Request) scripted.Reply { return replies[(callNumber(r)-1)%len(replies)] }
	}
	DescribeTable("with a kill at every step", func(s scenario) { survives(api, s) },
		Entry("fails after four leaks in a row", scenario{
			script: calls(scripted.Say(leak)), end: failWith("InvalidOutput", "parses its tool calls"),
			reasons: "OutputRejected OutputRejected OutputRejected", check: makesCalls(4)}),
		Entry("is told, then stopped, when it repeats a call that fails", scenario{
			script: calls(failing), end: failWith("NoProgress", "no tool named Deploy"), check: func(w *world) {
				Expect(w.model.Count()).To(Equal(8))
				Expect(w.model.Calls()[3].Last().Text).To(ContainSubstring("keeps failing"))
			}}),
		Entry("can fail its task, even beside a Finish", scenario{
			setup:  func(w *world) { w.task.Outcomes = []string{"ok"} },
			script: calls(finish("ok", "x").And("Fail", scripted.Args{"reason": "No such repository."})),
			end:    failWith("AgentGaveUp", "No such repository.")}),
		Entry("can fail its task without tools", scenario{
			setup:  func(w *world) { w.config.Tools = nil },
			script: calls(scripted.Say("TASK FAILED: No text was given.")), end: failWith("AgentGaveUp", "gave up: No text was given."),
			check: func(w *world) { Expect(w.last().Tools).To(BeEmpty()) }}),
	)

	It("is stopped when it goes round between two calls, and a retry starts counting anew", func() {
		w := start(api, inTurn(look("a"), failing))
		Expect(w.run().End).To(failWith("NoProgress", ""))
		Expect(w.model.Count()).To(Equal(9))
		Expect(w.from(0, calls(failing, failing, done)).run().End).To(completeWith("Done."))
	})

	It("is told, then stopped, when it reads the same file over and over", func() {
		w := withFiles(api, calls(opens("a.txt")), scripted.Options{}, map[string][]byte{"a.txt": []byte("a\n")})
		Expect(w.run().End).To(failWith("NoProgress", "read the same things"))
		Expect(w.model.Count()).To(Equal(8))
		Expect(w.said()).To(ContainSubstring("have not changed"))
	})

	It("is stopped when a test fails alike but for its time, whatever it calls the command", func() {
		w := start(api, func(r *scripted.Request) scripted.Reply {
			return scripted.Use("Bash", scripted.Args{"command": "go test", "description": fmt.Sprint("Try ", callNumber(r))})
		})
		w.task.Agent.MaxTurns = 12
		w.config.Tools[1].Run = func(context.Context, json.RawMessage) tools.Result {
			return tools.Result{Text: fmt.Sprintf("FAIL app 0.%03ds", w.model.Count()), IsError: true}
		}
		Expect(w.run().End).To(failWith("NoProgress", "FAIL app"))
	})

	DescribeTable("is left to go on", func(script scripted.Script) {
		w := start(api, script)
		w.task.Agent.MaxTurns = 12
		w.Intercept = func(operation string, _ bool) int {
			if operation == "jobs/start" {
				return 409
			}
			return 0
		}
		Expect(w.run().End).To(failWith("MaxTurnsExceeded", ""))
	},
		Entry("while it tries something new between failures", scripted.Script(func(r *scripted.Request) scripted.Reply {
			return inTurn(failing, look(fmt.Sprint(callNumber(r))))(r)
		})),
		Entry("while it polls", calls(poll)),
		Entry("while it leaks only now and then", inTurn(scripted.Say(leak), look("a"))),
	)

	It("tries again in a retry after it gave up", func() {
		w := start(api, calls(scripted.Use("Fail", scripted.Args{"reason": "No key."}))).run()
		Expect(w.End.Fail.Final).To(BeFalse())
		Expect(w.from(0, calls(done)).run().End).To(completeWith("Done."))
	})

	Context("while a background command runs", func() {
		const report = "Two bugs: a.go and b.go."
		background := scripted.Use("Bash", scripted.Args{"command": "npm run dev", "run_in_background": true})
		stop := scripted.Use("TaskStop", scripted.Args{"task_id": "bg_0001"})
		// endingAfter has the job end when it is stopped, or once the loop waits after so many model calls.
		// Every wait is at once a long one.
		endingAfter := func(modelCalls int) func(*world) {
			return func(w *world) {
				w.task.Agent.Tools = []string{"Bash", "TaskOutput", "TaskStop"}
				w.Answer = func(protocol.Request) *protocol.Reply { return &protocol.Reply{} }
				w.config.After = func(time.Duration) <-chan time.Time {
					passed := make(chan time.Time)
					close(passed)
					return passed
				}
				ended, polls := false, 0
				w.Job = func(_ string, query protocol.JobQuery) protocol.Job {
					if query.Wait && w.model.Count() >= modelCalls {
						polls++
					}
					ended = ended || query.Stop || polls > 3*(modelCalls-2)
					return protocol.Job{Phase: "Running", Ended: ended}
				}
			}
		}

		DescribeTable("with a kill at every step", func(s scenario) { survives(api, s) },
			Entry("hands on its report with the remark that follows", scenario{
				setup: endingAfter(2), script: calls(background, scripted.Say(report), scripted.Say("My report above stands.")),
				end: completeWith(report + "\n\nMy report above stands.")}),
			Entry("is reminded of a server, and status names that meanwhile", scenario{
				setup: endingAfter(99), script: calls(background, scripted.Say(strings.Repeat(report, 9)), stop, done),
				end:   completeWith(strings.Repeat(report, 9) + "\n\nDone."),
				check: func(w *world) { Expect(w.model.Calls()[2].Last().Text).To(ContainSubstring("bg_0001: npm run dev")) },
				undisturbed: func(w *world) {
					Expect(w.Requests).To(HaveExactElements(HaveField("Waiting.Jobs", []string{"bg_0001"}), HaveField("Waiting.Jobs", BeEmpty())))
				}}),
		)

		It("hands on its report with a long remark too", func() {
			long, remark := strings.Repeat(report, 16), strings.Repeat("The linter found nothing. ", 8)+"My report above stands."
			w := start(api, calls(background, scripted.Say(long), scripted.Say(remark)))
			endingAfter(2)(w)
			Expect(w.run().End).To(completeWith(long + "\n\n" + remark))
		})

		It("is reminded only once, and a new report replaces the old", func() {
			w := start(api, calls(background, scripted.Say(report), scripted.Say("Waiting."), scripted.Say("One bug: c.go.")))
			endingAfter(3)(w)
			Expect(w.run().End).To(completeWith("One bug: c.go."))
			Expect(strings.Count(w.said(), "cannot end while")).To(Equal(1))
		})
	})
})
