// Package agents runs third-party programs from npm on the real local cluster, whose network has no
// route out. Its image is made by ./prepare.
package agents

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

const image = "localhost/belay-agents:dev"

var cluster *harness.Cluster

func TestAgents(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Third-party agents")
}

var _ = BeforeSuite(func() { cluster = harness.Real() })

func read(path string) string {
	content, err := os.ReadFile(path)
	Expect(err).NotTo(HaveOccurred())
	return string(content)
}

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
		gates := map[string]*scripted.Gate{"own-write": scripted.NewGate(), "own-check": scripted.NewGate()}
		s := cluster.Space(scripted.Route(
			scripted.When("Say what haiku.txt", scripted.Use("Read", scripted.Args{"file_path": "haiku.txt"}), scripted.Say("Rope.")),
			scripted.When("Correct the syllables",
				scripted.Use("exec_command", scripted.Args{"cmd": "sed -i s/slack/taut/ haiku.txt"}).Behind(gates["own-check"]), scripted.Say("Corrected.")),
			scripted.When("Write a haiku",
				scripted.Use("Write", scripted.Args{"file_path": "/workspace/haiku.txt", "content": "slack rope\n"}).Behind(gates["own-write"]), scripted.Say("Written.")),
		))
		s.SetModel("openai", s.Model, scripted.OpenAIResponses, "")
		s.Apply(read("../../config/samples/own-agents.yaml"))
		for _, task := range []string{"own-write", "own-check"} {
			Eventually(gates[task].Reached).Should(Equal(1))
			pod := harness.Get(s, s.Owner(task), &corev1.Pod{})
			Expect(pod.String()).NotTo(Or(ContainSubstring(harness.Key), ContainSubstring("Name:provider")))
			s.DeletePod(pod.Name)
			Eventually(s.Reasons(task)).Should(ContainElement("Resumed"))
			gates[task].Open()
		}
		s.Patch(s.AwaitTask("own-accept", v1alpha1.WaitingInput), `spec: {answer: {outcome: approved}}`)
		s.AwaitWorkflow("own", v1alpha1.Completed)

		Expect(s.Model.Refusals()).To(BeEmpty())
		Expect(s.Requests("Say what haiku.txt")[1].Result()).To(ContainSubstring("taut rope"))
		for task, want := range map[string][2]string{"own-write": {"Write a haiku", "Written."}, "own-check": {"Correct the syllables", "Corrected."}} {
			calls, tokens := billed(s, want[0])
			Expect(calls).To(BeEquivalentTo(2), task)
			Expect(s.Task(task).Status).To(And(HaveField("Output", want[1]), HaveField("Usage.Calls", calls), HaveField("Usage.TotalTokens", tokens)))
		}
	})
})

var _ = Describe("a LangGraph agent", func() {
	It("that is killed after 3 of its 5 model calls makes 5 in all", func() {
		gate := scripted.NewGate()
		s := cluster.Space(func(r *scripted.Request) scripted.Reply {
			n, _ := strconv.Atoi(r.Result())
			switch reply := scripted.Use("double", scripted.Args{"n": max(n, 1)}); r.Turn() {
			case 3:
				return reply.Behind(gate)
			case 4:
				return scripted.Say("It is " + r.Result() + ".")
			default:
				return reply
			}
		})
		s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: graph}, data: {graph.mjs: %q}}`, read("graph.mjs")))
		s.Apply(`{kind: AgentTask, metadata: {name: graph}, spec: {description: Double 1 four times., agent: {image: "` + image + `",
			mounts: [{path: /opt/agents/src, configMap: graph}], command: [node, /opt/agents/src/graph.mjs]}}}`)
		Eventually(gate.Reached).Should(Equal(1))
		s.DeletePod(s.Owner("graph"))
		Eventually(s.Reasons("graph")).Should(ContainElement("Resumed"))
		gate.Open()
		Expect(s.AwaitTask("graph", v1alpha1.Completed).Status).To(And(HaveField("Output", "It is 16."), HaveField("Usage.Calls", int64(5))))
		Expect(s.Model.Count()).To(Equal(5))
	})
})

var _ = Describe("server-everything", func() {
	const server = `{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: everything}}, spec: {terminationGracePeriodSeconds: 1,
		securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
		containers: [{name: server, image: "` + image + `", command: [mcp-server-everything, streamableHttp],
			securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}},
			readinessProbe: {tcpSocket: {port: 3001}, periodSeconds: 1}}]}}`

	It("serves the built-in loop over stdio and HTTP, and may be restarted", func(ctx context.Context) {
		gate := scripted.NewGate()
		both := func(message string) scripted.Reply {
			return scripted.Use("mcp__local__echo", scripted.Args{"message": message}).And("mcp__remote__get-sum", scripted.Args{"a": len(message), "b": 1})
		}
		s := cluster.Space(scripted.Turns(
			both("one"),
			scripted.Use("Bash", scripted.Args{"command": `kill -9 $(cat server.pid)`}).Behind(gate),
			both("three"), scripted.Say("Done.")))
		s.Apply(fmt.Sprintf(server, "first"))
		s.Apply(`{apiVersion: v1, kind: Service, metadata: {name: everything}, spec: {selector: {app: everything}, ports: [{port: 3001}]}}`)
		s.Apply(`{kind: AgentTask, metadata: {name: mcp}, spec: {description: Go., agent: {image: "` + image + `", tools: [Bash], mcpServers: [
			{name: local, command: [sh, -c, "echo $$ >server.pid; exec mcp-server-everything stdio"]},
			{name: remote, url: "http://everything:3001/mcp", tools: [get-sum]}]}}}`)
		Eventually(gate.Reached).Should(Equal(1))
		Expect(s.Client.Delete(ctx, harness.Get(s, "first", &corev1.Pod{}))).To(Succeed())
		Eventually(func() string { return harness.Get(s, "first", &corev1.Pod{}).Name }).Should(BeEmpty())
		s.Apply(fmt.Sprintf(server, "second"))
		gate.Open()
		s.AwaitTask("mcp", v1alpha1.Completed)

		calls := s.Model.Calls()
		Expect(calls).To(HaveLen(4))
		Expect(calls[0].Tools).To(And(ContainElement("mcp__local__get-env"), Not(ContainElement("mcp__remote__echo"))))
		Expect(calls[1].Result()).To(Equal("Echo: one\nThe sum of 3 and 1 is 4."))
		Expect(calls[2].Results()).To(ConsistOf(HaveField("IsError", false)))
		Expect(calls[3].Result()).To(Equal("Echo: three\nThe sum of 5 and 1 is 6."))
	})
})
