package agents

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// billed is what the model server charged for the calls that mention text.
func billed(s *harness.Space, text string) (calls, tokens int64) {
	for _, call := range s.Model.Calls() {
		if u := call.Usage; call.Mentions(text) {
			calls, tokens = calls+1, tokens+int64(u.Input+u.Output+u.CacheRead+u.CacheWrite)
		}
	}
	return calls, tokens
}

var _ = Describe("Claude Code and Codex", func() {
	It("each edit a file with no provider key, are counted, and are not charged again after a kill", func() {
		write := scripted.Use("Write", scripted.Args{"file_path": "/workspace/haiku.txt", "content": "slack rope\n"})
		// With a current model, Codex has one tool, which takes JavaScript that calls the others.
		correct := scripted.Reply{ToolCalls: []scripted.ToolCall{
			{Name: "exec", Input: `await tools.exec_command({cmd: "sed -i s/slack/taut/ haiku.txt"})`}}}
		look := scripted.Use("Read", scripted.Args{"file_path": "haiku.txt"})
		gates := map[string]*scripted.Gate{"own-write": scripted.NewGate(), "own-check": scripted.NewGate()}
		s := cluster.Space(scripted.Route(
			scripted.When("Say what haiku.txt", look, scripted.Say("Rope.")),
			scripted.When("Correct the syllables", correct.Behind(gates["own-check"]), scripted.Say("Corrected.")),
			scripted.When("Write a haiku", write.Behind(gates["own-write"]), scripted.Say("Written.")),
		))
		setModel(s, "default", scripted.Anthropic)
		setModel(s, "openai", scripted.OpenAIResponses)
		s.Apply(read("../../config/samples/own-agents.yaml"))
		for _, task := range []string{"own-write", "own-check"} {
			Eventually(gates[task].Reached).Should(Equal(1))
			pod := harness.Get(s, s.Owner(task), &corev1.Pod{})
			Expect(pod.String()).NotTo(Or(ContainSubstring(harness.Key), ContainSubstring("Name:provider")))
			killAt(s, task, gates[task])
		}
		s.Patch(s.AwaitTask("own-accept", v1alpha1.WaitingInput), `spec: {answer: {outcome: approved}}`)
		s.AwaitWorkflow("own", v1alpha1.Completed)

		Expect(s.Model.Refusals()).To(BeEmpty())
		codexHeader := s.Requests("Correct the syllables")[0].Header
		Expect(codexHeader).To(HaveKey("X-Openai-Internal-Codex-Responses-Lite"))
		Expect(s.Requests("Say what haiku.txt")[1].Result()).To(ContainSubstring("taut rope"))
		for _, task := range []struct{ name, description, output string }{
			{"own-write", "Write a haiku", "Written."},
			{"own-check", "Correct the syllables", "Corrected."},
		} {
			calls, tokens := billed(s, task.description)
			Expect(calls).To(BeEquivalentTo(2), task.name)
			Expect(s.Task(task.name).Status).To(And(HaveField("Output", task.output),
				HaveField("Usage.Calls", calls), HaveField("Usage.TotalTokens", tokens)))
		}
	})
})
