package ui

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/test/scripted"
)

var _ = Describe("The page", func() {
	It("shows a reply as text while it is written, and then only the final one", func() {
		gate := scripted.NewGate()
		s := cluster.Space(scripted.Always(scripted.Reply{Text: "<b>First</b> <i>later</i> ", After: 3, Gate: gate}))
		DeferCleanup(gate.Open)
		s.ApplyWorkflow("agents: [{name: a}]\ntasks: [{name: speak, description: Speak.}]")
		p := open(s)
		p.click("td a", "wf")
		p.click(".node.Running", "speak")
		Eventually(p.texts(".line.draft pre")).Should(ConsistOf("<b>First</b> "))
		gate.Open()
		Eventually(p.texts(".line.assistant:not(.draft) pre")).Should(ConsistOf("<b>First</b> <i>later</i> "))
		Expect(p.texts(".line.draft")()).To(BeEmpty())
	})
})
