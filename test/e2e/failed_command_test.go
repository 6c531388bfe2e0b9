package e2e

import (
	"encoding/json"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// shellAgent is the field of an agent that runs a script.
func shellAgent(script string) string { return fmt.Sprintf("command: [bash, -c, %q]", script) }

var _ = DescribeTable("Both streams of a command reach the next task and the user", func(ending, event string) {
	p := plugin{cluster.Space(nil)}
	p.ApplyWorkflow(`
agents:
- {name: tester, ` + shellAgent(`echo FAIL Test$((6*7)); seq 20000 >&2; echo warning $((7*8)) >&2; `+ending) + `}
- {name: script, command: [cat]}
tasks:
- {name: test, agent: tester, description: Test., timeout: 5s}
- {name: mend, agent: script, description: Mend., onDemand: true}
transitions: [{from: test, event: ` + event + `, to: mend}]`)
	p.AwaitTask("wf-mend", v1alpha1.Completed)

	both := And(ContainSubstring("FAIL Test42"), ContainSubstring("warning 56"))
	var input struct{ Feedback map[string]protocol.Result }
	Expect(json.Unmarshal([]byte(p.prints("output", "wf/mend")), &input)).To(Succeed())
	Expect(input.Feedback["test"].Output).To(both)
	output := p.start("", "output", "wf/test")
	Eventually(output).Should(gexec.Exit(1))
	Expect(string(output.Out.Contents())).To(both)
	Expect(p.prints("logs", "wf/test")).To(both)
},
	Entry("when it fails", "exit 1", "failed"),
	Entry("when it times out", "sleep 600", "timeout"),
)
