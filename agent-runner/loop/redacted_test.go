package loop_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("A call with the mark of a Secret", func() {
	const line = "image: [REDACTED]:17"
	refusal := ContainSubstring("The call did not run")
	handed := []protocol.Result{{Task: "plan", Event: "done", Output: line}}

	DescribeTable("is refused once a result has hidden a Secret", func(call scripted.Reply) {
		w := start(scripted.Anthropic, calls(look(line), call, done))
		w.config.Memory = &tools.Memory{Secrets: redact.New([]string{"postgres"}, nil)}
		Expect(w.config.Memory.Secrets.Values().String("image: postgres:17")).To(Equal(line))
		server := w.config.Tools[1]
		server.Name = "mcp__files__write"
		w.config.Tools = append(w.config.Tools, server)
		Expect(w.run().results()).To(HaveExactElements(line, refusal))
		Expect(w.effects).To(BeEmpty())
	},
		Entry("by Bash", bash(line)),
		Entry("by a job", scripted.Use("Bash", scripted.Args{"command": "echo " + line, "run_in_background": true})),
		Entry("by an MCP tool", scripted.Use("mcp__files__write", scripted.Args{"text": line})),
	)

	DescribeTable("is refused, also after a resume, if the task was handed one", func(hand func(*protocol.Assignment)) {
		w := start(scripted.Anthropic, calls(bash("a"), bash(line), done))
		hand(w.task)
		w.killAt("models", 2, false)
		Expect(w.run().results()).To(HaveExactElements("a", refusal))
	},
		Entry("from upstream", func(a *protocol.Assignment) { a.Upstream = handed }),
		Entry("as feedback", func(a *protocol.Assignment) { a.Feedback = handed }),
		Entry("from its last round", func(a *protocol.Assignment) { a.Previous = &handed[0] }),
		Entry("by the agent that created it", func(a *protocol.Assignment) { a.Task, a.Description = "1", line }),
	)

	It("is refused by Write in a new file, if the task was handed one", func() {
		w := start(scripted.Anthropic, calls(scripted.Use("Write", scripted.Args{"file_path": "f", "content": line}), done))
		w.config.Memory = &tools.Memory{}
		dir := GinkgoT().TempDir()
		w.config.Tools = tools.Workspace{Dir: dir, Memory: w.config.Memory}.Tools([]string{"Write"})
		w.task.Upstream = handed
		Expect(w.run().results()).To(HaveExactElements(ContainSubstring("in place of a Secret")))
		Expect(dir + "/f").NotTo(BeAnExistingFile())
	})

	It("is refused once a job has printed one", func() {
		job := scripted.Use("Bash", scripted.Args{"command": "cat f", "run_in_background": true})
		w := start(scripted.Anthropic, calls(job, bash(line), done))
		w.Job = func(string, protocol.JobQuery) protocol.Job { return protocol.Job{Ended: true, Output: line} }
		Expect(w.run().results()).To(ContainElement(refusal))
	})

	It("may search for it", func() {
		const escaped = `grep '\[REDACTED\]' f`
		w := start(scripted.Anthropic, calls(look(line), bash(escaped), done))
		w.task.Upstream = handed
		Expect(w.run().results()).To(HaveExactElements(line, escaped))
	})

	It("runs where the mark is the user's own text", func() {
		w := start(scripted.Anthropic, calls(bash(line), done))
		w.task.Description, w.task.Upstream = "Replace each name with [REDACTED].", handed
		Expect(w.run().effects).To(HaveExactElements(line))
	})
})
