package agents

import (
	"fmt"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

// doubleFourTimes has the tool double its last result four times. The fourth call waits at the gate.
func doubleFourTimes(gate *scripted.Gate, thinking string) scripted.Script {
	return func(r *scripted.Request) scripted.Reply {
		if r.Turn() == 4 {
			return scripted.Say("It is " + r.Result() + ".")
		}
		last, _ := strconv.Atoi(r.Result())
		reply := scripted.Use("double", scripted.Args{"n": max(last, 1)})
		reply.Thinking = thinking
		if r.Turn() == 3 {
			return reply.Behind(gate)
		}
		return reply
	}
}

// The shell gives each program the model's name as its last argument.
const frameworkTask = `{kind: AgentTask, metadata: {name: double}, spec: {description: Double 1 four times.,
	agent: {image: %q, mounts: [{path: /opt/agents/src, configMap: source}],
		command: [sh, -c, 'cd /opt/agents/src && exec %s "$BELAY_MODEL"']}}}`

var _ = DescribeTable("An agent that is killed during the fourth of its five model calls makes five in all",
	func(api scripted.API, file, command string) {
		// The models that this suite names for the other two APIs reason, and want their reasoning back.
		thinking := "The tool does that."
		if api == scripted.OpenAIChat {
			thinking = ""
		}
		gate := scripted.NewGate()
		s := cluster.Space(doubleFourTimes(gate, thinking))
		setModel(s, "default", api)
		s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: source}, data: {%s: %q}}`,
			file, read(file)))
		s.Apply(fmt.Sprintf(frameworkTask, image, command))
		killAt(s, "double", gate)

		status := s.AwaitTask("double", v1alpha1.Completed).Status
		Expect(status.Output).To(Equal("It is 16."))
		Expect(status.Usage.Calls).To(BeEquivalentTo(5))
		Expect(s.Model.Calls()).To(And(HaveLen(5), HaveEach(HaveField("Model", modelNames[api]))))
	},
	Entry("on LangGraph for JavaScript", scripted.Anthropic, "graph.mjs", "node graph.mjs"),
	Entry("on LangGraph for Python, with Anthropic's API", scripted.Anthropic,
		"langgraph_agent.py", "python3 langgraph_agent.py anthropic"),
	Entry("on LangGraph for Python, with Chat Completions", scripted.OpenAIChat,
		"langgraph_agent.py", "python3 langgraph_agent.py openai"),
	Entry("on the OpenAI Agents SDK", scripted.OpenAIResponses, "openai_agent.py", "python3 openai_agent.py"),
)

var _ = Describe("The OpenAI Agents SDK", func() {
	It("makes no traces to upload", func() {
		// The trace is never started, so nothing is sent even if this spec fails.
		const program = `from agents import trace; print(type(trace("test")).__name__)`
		s := cluster.Space(scripted.Always(scripted.Say("Unused.")))
		s.Apply(fmt.Sprintf(`{kind: AgentTask, metadata: {name: trace},
			spec: {description: Trace., agent: {image: %q, command: [python3, -c, %q]}}}`, image, program))
		Expect(s.AwaitTask("trace", v1alpha1.Completed).Status.Output).To(Equal("NoOpTrace"))
	})
})
