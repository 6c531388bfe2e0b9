package e2e

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("Live output", func() {
	It("passes the API server's proxy at once, without a Secret that is printed in two parts", func() {
		gate := scripted.NewGate()
		reply := bash(`printf 'key %s' "${KEY:0:9}"; sleep 0.2; printf '%s shown' "${KEY:9}"; sleep 600`)
		reply.Text, reply.After, reply.Gate = "First words. Later words. ", 3, gate
		p := plugin{cluster.Space(scripted.Turns(reply))}
		DeferCleanup(gate.Open)
		p.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: mine}, stringData: {key: hunter2-and-more-of-it}}`)
		p.Apply(manifest("AgentTask", "a",
			"description: Speak., agent: {tools: [Bash], env: [{name: KEY, valueFrom: {secretKeyRef: {name: mine, key: key}}}]}"))
		p.AwaitTask("a", v1alpha1.Running)
		logs := p.start("", "logs", "-f", "a")
		printed := func() string { return string(logs.Out.Contents()) }

		// Neither text has its end yet, so a proxy that waited for more would never pass it on.
		Eventually(printed).Should(HaveSuffix("assistant\n  First words. "))
		gate.Open()
		Eventually(printed).Should(HaveSuffix("result Bash\n  key [REDACTED] shown"))
		Expect(p.prints("status", "a")).To(ContainSubstring("turn 1: Bash printf"))

		p.prints("cancel", "a")
		Eventually(logs).Should(gexec.Exit(0))
		Expect(strings.Count(printed(), "First words.")).To(Equal(1))
		Expect(printed()).NotTo(ContainSubstring("hunter2"))
	})
})
