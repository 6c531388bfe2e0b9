package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

func readFile(name string) scripted.Reply {
	return scripted.Use("Read", scripted.Args{"file_path": name})
}

func writeFile(name, content string) scripted.Reply {
	return scripted.Use("Write", scripted.Args{"file_path": name, "content": content})
}

var _ = Describe("The file tools", func() {
	done := scripted.Say("Done.")
	// flow has two tasks in two Pods, between a script that makes the file f and one that prints it.
	flow := func(makeFile string) string {
		return `
agents:
- {name: setup, ` + shellAgent(makeFile+" >f; echo made") + `}
- {name: editor, tools: [Read, Write, Edit], tasksPerPod: 1}
- {name: show, command: [cat, f]}
tasks:
- {name: setup, agent: setup, description: Set up.}
- {name: a, agent: editor, description: First., blockedBy: [setup]}
- {name: b, agent: editor, description: Second., blockedBy: [setup]}
- {name: show, agent: show, description: Show., blockedBy: [a, b]}`
	}

	It("lose none of the Edits that two Pods make to one file", func() {
		gate := scripted.NewGate()
		edits := func(first int) scripted.Script {
			var reply scripted.Reply
			for line := first; line < first+20; line++ {
				reply = reply.And("Edit", scripted.Args{
					"file_path": "f", "old_string": fmt.Sprintf("<%d>", line), "new_string": "edited"})
			}
			return scripted.Turns(reply.Behind(gate), done)
		}
		s := cluster.Space(scripted.Route(
			scripted.Case{Match: []string{"First."}, Script: edits(0)},
			scripted.Case{Match: []string{"Second."}, Script: edits(20)}))
		s.ApplyWorkflow(flow(`seq -f '<%g>' 0 39`))
		Eventually(gate.Reached).Should(Equal(2))
		Expect(s.Owner("wf-a")).NotTo(Equal(s.Owner("wf-b")))
		gate.Open()
		Expect(strings.Count(s.AwaitTask("wf-show", v1alpha1.Completed).Status.Output, "edited")).To(Equal(40))
	})

	It("do not write over another task's change until the model has read it, even after a resume", func() {
		firstWrites, secondEdits := scripted.NewGate(), scripted.NewGate()
		edit := scripted.Use("Edit", scripted.Args{"file_path": "f", "old_string": "two", "new_string": "2"})
		s := cluster.Space(scripted.Route(
			scripted.Case{Match: []string{"First."}, Script: scripted.Turns(
				readFile("f"), writeFile("f", "1 two\n").Behind(firstWrites), readFile("f"), writeFile("f", "1 2\n"), done)},
			scripted.Case{Match: []string{"Second."}, Script: scripted.Turns(edit.Behind(secondEdits), done)}))
		s.ApplyWorkflow(flow("echo one two"))
		Eventually(firstWrites.Reached).Should(Equal(1))
		secondEdits.Open()
		s.AwaitTask("wf-b", v1alpha1.Completed)
		s.DeletePod(s.Owner("wf-a"))
		Eventually(s.Reasons("wf-a")).Should(ContainElement("Resumed"))
		firstWrites.Open()

		Expect(s.AwaitTask("wf-show", v1alpha1.Completed).Status.Output).To(Equal("1 2"))
		Expect(s.Requests("First.")[2].Result()).To(ContainSubstring("changes that you have not seen"))
		Expect(s.Requests("First.")[3].Result()).To(ContainSubstring("one 2"))
	})

	It("write back the values of Secrets that the model saw redacted", func() {
		s := cluster.Space(func(r *scripted.Request) scripted.Reply {
			return []scripted.Reply{
				bash(`printf 'image: %s:17\nport: 1\nuser: %s\n' $PGUSER $PGUSER >f`),
				readFile("f"),
				writeFile("f", "image: [REDACTED]:17\nport: 2\nuser: [REDACTED]\n"),
				scripted.Use("Edit", scripted.Args{
					"file_path": "f", "old_string": "[REDACTED]:17", "new_string": "[REDACTED]:18"}),
				writeFile("copy", "user: [REDACTED]\n"),
				bash(`ls; tr a-z A-Z <f`),
				scripted.Say(r.Result()),
			}[r.Turn()]
		})
		s.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {PGUSER: postgres}}`)
		s.ApplyWorkflow(`
agents: [{name: coder, tools: [Bash, Read, Write, Edit], envFrom: [{secretRef: {name: db}}]}]
tasks: [{name: a, description: Work.}]`)
		Expect(s.AwaitTask("wf-a", v1alpha1.Completed).Status.Output).To(
			Equal("f\nIMAGE: POSTGRES:18\nPORT: 2\nUSER: POSTGRES\n"))
	})
})
