package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// program is the field of an agent that runs a script, in which "ask TEXT STREAM" calls the model.
func program(script string) string {
	const ask = `ask() { curl -sS --fail-with-body $ANTHROPIC_BASE_URL/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" -d '{"model": "any",
		"stream": '$2', "metadata": {"user_id": "'$$'"}, "max_tokens": 99, "messages": [{"role": "user", "content": "'$1'"}]}'; }; `
	return fmt.Sprintf("command: [bash, -c, %q]", ask+script)
}

// workspaceFile returns a function that reads a file of a lone task, for Eventually.
func workspaceFile(s *harness.Space, task, name string) func() (string, error) {
	return func() (string, error) {
		content, err := os.ReadFile(filepath.Join(local.Kubelet.Workspace(s.Name, s.Task(task).Status.Workspace), name))
		return strings.TrimSpace(string(content)), err
	}
}

var _ = Describe("A command agent", Label("race"), func() {
	It("reads its task as JSON, and picks an outcome through a file", func(ctx context.Context) {
		s := local.Space(done)
		s.ApplyWorkflow(`
inputs: {topic: <ropes>}
agents:
- {name: model}
- {name: writer, ` + program(`echo working >&2; cat`) + `}
- {name: reviewer, ` + program(`if [ -e seen ]; then echo good; else echo bad; fi >$BELAY_OUTCOME_FILE; touch seen; echo Why.`) + `}
tasks:
- {name: collect, agent: model, description: Collect.}
- {name: write, agent: writer, description: Write., blockedBy: [collect]}
- {name: review, agent: reviewer, description: Review., blockedBy: [write], outcomes: [good, bad]}
transitions: [{from: review, event: bad, to: write}]`)
		workflow := s.AwaitWorkflow("wf", v1alpha1.Completed)
		first, second := s.Task("wf-write").Status, s.Task("wf-write-r2").Status
		Expect(second.Output).To(MatchJSON(fmt.Sprintf(`{"runID": %q, "namespace": %q, "workflow": "wf",
			"task": "write", "round": 2, "description": "Write.",
			"inputs": {"topic": "<ropes>"}, "upstream": {"collect": {"event": "done", "output": "Done."}},
			"feedback": {"review": {"event": "bad", "output": "Why."}}, "previous": {"event": "done", "output": %q}}`, second.RunID, s.Name, first.Output)))

		records, err := local.Journal.History(ctx, journal.Query{Scope: string(workflow.UID), Task: "wf-write"})
		Expect(err).NotTo(HaveOccurred())
		Expect(records).To(ContainElements(
			And(HaveField("Kind", string(protocol.EntryLog)), HaveField("Data", ContainSubstring("working"))),
			HaveField("Kind", string(protocol.EntryCheckpoint)), HaveField("Kind", string(protocol.EntryCheckpoint))))
	})

	It("fails with the cause", func() {
		s := local.Space(done)
		cases := []struct{ reason, text, command, more string }{
			{"CommandFailed", "code 7: no licence", program(`echo no licence >&2; exit 7`), ""},
			{"CommandFailed", "401", program(`ANTHROPIC_API_KEY=guess ask hello false`), ""},
			{"CommandNotStarted", "no-such-program", "command: [no-such-program]", ""},
			{"CommandFailed", "code 1: FAIL TestSum", program(`echo FAIL TestSum; exit 1`), ""},
			{"InvalidOutput", "JSON", program(`true`), "outputSchema: {type: object}"},
			{"OutputTooLarge", "more than", program(`seq 500000`), ""},
			{"InvalidOutcome", `"maybe"`, program(`echo maybe >$BELAY_OUTCOME_FILE`), "outcomes: [good]"},
			{"InvalidOutput", "schema", program(`echo '[]'`), "outputSchema: {type: object}"},
		}
		for i, c := range cases {
			s.Apply(lone(fmt.Sprint("t", i), "description: Work., agent: {"+c.command+"}, "+c.more))
		}
		for i, c := range cases {
			Expect(s.AwaitTask(fmt.Sprint("t", i), v1alpha1.Failed).Status).To(And(
				HaveField("Reason", c.reason), HaveField("Message", ContainSubstring(c.text))))
		}
		Expect(s.Model.Count()).To(BeZero())
	})

	DescribeTable("gets its recorded replies after a kill, in order, whatever errors came between", func(stream string, fault scripted.Reply) {
		gate := scripted.NewGate()
		s := local.Space(scripted.Sequence(scripted.Say("111111"), fault, scripted.Say("222222"), scripted.Say("333333").Behind(gate)))
		s.Apply(lone("a", "description: Work., agent: {"+program(`for n in 1 2 3; do
			until ask same `+stream+` >reply && grep -q end_turn reply; do :; done; grep -oE '"text":"[1-3]' reply | head -1 | tail -c 2; done`)+"}"))
		Eventually(gate.Reached).Should(Equal(1))
		s.DeletePod(s.Owner("a"))
		Eventually(s.Reasons("a")).Should(ContainElement("Resumed"))
		gate.Open()
		Expect(s.AwaitTask("a", v1alpha1.Completed).Status.Output).To(Equal("1\n2\n3"))
		Expect(s.Model.Count()).To(Equal(4))
	},
		Entry("whole", "false", scripted.Fail(529, "Overloaded")),
		Entry("whole, but for an error under status 200", "false", scripted.Reply{
			Error: &scripted.Error{Status: 200, Body: `{"error": {"message": "busy"}}`}}),
		Entry("streamed", "true", scripted.Reply{Text: "lost", After: 2, Cut: true}),
	)

	It("goes on while the manager is away, and leaves no process when it is cancelled", func() {
		s := local.Space(done)
		s.Apply(lone("a", "description: Work., agent: {"+program(`setsid sleep 600 & echo $! >pid
			until [ -e go ]; do sleep 0.02; done; touch went; ask hello false >>reply; wait`)+"}"))
		Eventually(workspaceFile(s, "a", "pid")).ShouldNot(BeEmpty())
		pid, _ := workspaceFile(s, "a", "pid")()
		dir := local.Kubelet.Workspace(s.Name, s.Task("a").Status.Workspace)

		DeferCleanup(local.StartManager)
		local.StopManager()
		Expect(os.WriteFile(filepath.Join(dir, "go"), nil, 0o600)).To(Succeed())
		Eventually(dir + "/went").Should(BeAnExistingFile())
		local.StartManager()
		Eventually(workspaceFile(s, "a", "reply")).Should(ContainSubstring("Done."))

		command := func() string { line, _ := os.ReadFile("/proc/" + pid + "/cmdline"); return string(line) }
		Expect(command()).To(HavePrefix("sleep"))
		s.Patch(s.Task("a"), `spec: {cancel: true}`)
		Eventually(command).Should(BeEmpty())
	})
})
