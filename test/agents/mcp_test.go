package agents

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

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
		setModel(s, "default", scripted.Anthropic)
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
