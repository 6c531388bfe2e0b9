package ui

import (
	"fmt"
	"strings"
	"time"

	"github.com/chromedp/chromedp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

func finish(outcome, output string) scripted.Reply {
	return scripted.Use("Finish", scripted.Args{"outcome": outcome, "output": output})
}

func saying(text string, reply scripted.Reply) scripted.Reply {
	reply.Text, reply.Delay = text, 300*time.Millisecond
	return reply
}

func priced(script scripted.Script) *harness.Space {
	s := cluster.Space(script)
	s.SetModel("default", s.Model, scripted.Anthropic, "pricing: {input: 3, output: 15}")
	return s
}

var _ = Describe("The page", func() {
	It("shows rounds, a timeline and recoveries, and approves and rewinds", func() {
		overloaded := scripted.Fail(529, "Overloaded")
		s := priced(scripted.Route(
			scripted.Case{Match: []string{"Review the report.", "Revised"}, Script: scripted.Always(saying("", finish("approved", "Every pattern has its cost.")))},
			scripted.When("Review the report.", saying("", finish("needs-fix", "The trade-offs are missing."))),
			scripted.Case{Match: []string{"The trade-offs are missing."}, Script: scripted.Sequence(
				saying("The review asks for trade-offs, so I will add a section.", scripted.Use("Edit", scripted.Args{"file_path": "report.md",
					"old_string": "## Conclusion", "new_string": "## Trade-offs\nA supervisor is a bottleneck; a task graph needs a store.\n## Conclusion"})),
				overloaded, scripted.Say("Revised: report.md now weighs each pattern against the others."))},
			scripted.When("Write the report.", saying("", scripted.Use("Write", scripted.Args{"file_path": "report.md", "content": "# Report\n## Conclusion\n"})),
				scripted.Say("The draft is in report.md.")),
			scripted.When("Collect", saying("Three patterns: supervisor, pipeline and task graph.", scripted.Reply{}))))
		s.Apply(`
kind: AgentWorkflow
metadata: {name: report}
spec:
  agents: [{name: collector}, {name: writer, tools: [Write, Edit]}, {name: reviewer}]
  tasks:
  - {name: papers, agent: collector, description: Collect papers.}
  - {name: projects, agent: collector, description: Collect projects.}
  - {name: write, agent: writer, description: Write the report., blockedBy: [papers, projects]}
  - {name: review, agent: reviewer, description: Review the report., blockedBy: [write], outcomes: [approved, needs-fix]}
  - {name: publish, human: true, description: "Publish the report?", blockedBy: [write, review]}
  transitions: [{from: review, event: needs-fix, to: write}]`)
		p := open(s)
		p.click("td a", "report")
		Eventually(p.texts(".node.WaitingInput .name")).Should(ConsistOf("publish"))
		Eventually(p.texts("[data-task=write] .rounds i")).Should(HaveLen(2))
		Expect(p.texts(".canvas text")()).To(ConsistOf("needs-fix"))
		Expect(p.texts(".edge")()).To(HaveLen(5), "the edge from write to publish is implied")

		p.click(".node", "write")
		Eventually(p.texts(".line.recovery")).Should(ConsistOf(ContainSubstring("ModelBackoff")))
		Eventually(p.texts(".line.assistant")).Should(ContainElement(ContainSubstring("Revised")))
		Expect(p.texts(".panel .facts dt")()).To(ContainElement("Cost"))
		p.photograph("ui")
		p.click(".panel .tabs button", "Round 1")
		Eventually(p.texts(".line.assistant")).Should(ConsistOf(ContainSubstring("The draft is in")))

		p.click(".stage .tabs button", "Timeline")
		Eventually(p.texts(".bar")).Should(HaveLen(7))
		p.click(".lane .label", "publish")
		p.do(chromedp.SendKeys(chromedp.CSS("textarea"), "Good to go."))
		p.photograph("timeline")
		p.click(".ask button", "Approve")
		Expect(s.AwaitTask("report-publish", v1alpha1.Completed).Status).To(And(HaveField("Outcome", "approved"), HaveField("Output", "Good to go.")))

		p.click(".lane .label", "write")
		Eventually(p.texts(".rule.turn")).Should(HaveLen(2))
		p.click(".rule.turn button", "Rewind to here")
		p.click("dialog button", "Rewind")
		Eventually(p.texts(".panel .tabs .abandoned")).Should(ConsistOf(ContainSubstring("Round 2")))
		Eventually(p.texts(".line.inherited.call")).Should(ConsistOf(ContainSubstring("Trade-offs")))
		Expect(s.AwaitTask("report-write-r3", v1alpha1.Completed).Status.Usage.Calls).To(BeEquivalentTo(1))
	})

	It("keeps a model's markup as text, and sends a typed answer", func() {
		const markup = `<img src=x onerror="document.title='run'"><b>bold</b>`
		s := cluster.Space(scripted.Route(
			scripted.When("Plan.", scripted.Use("TaskCreate", scripted.Args{"subject": "\u202e" + markup, "description": "Part."}),
				saying(markup, scripted.Use("AskUser", scripted.Args{"question": markup})), scripted.Say("Planned.")),
			scripted.When("Part.", scripted.Say("Done."))))
		s.Apply(`{kind: AgentTask, metadata: {name: plan}, spec: {description: Plan., agent: {tools: [TaskCreate, AskUser]}}}`)
		p := open(s)
		Eventually(p.texts("td")).Should(ContainElement(ContainSubstring(markup)))
		p.photograph("list")
		p.click("td a", "plan")
		for _, place := range []string{".ask pre", ".line.assistant pre", ".node .name"} {
			Eventually(p.texts(place)).Should(ContainElement(HaveSuffix(markup)))
		}
		Expect(p.texts(".node .name")()).To(ContainElement(HavePrefix(`#1 \u202e<img`)))
		Expect(p.texts("main img, pre b")()).To(BeEmpty())

		p.click(".ask button", "Answer")
		Eventually(p.texts("dialog p")).Should(ConsistOf(ContainSubstring("asks for text")))
		Eventually(p.complaints).Should(gbytes.Say("409"))
		Expect(p.complaints.Clear()).To(Succeed())
		p.click("dialog button", "Close")
		Eventually(p.texts(".ask:enabled")).Should(HaveLen(1))
		p.do(chromedp.SendKeys(chromedp.CSS("textarea"), "Go on."))
		p.photograph("question")
		p.click(".ask button", "Answer")
		Eventually(p.texts(".line.result pre")).Should(ContainElement("Go on."))
		s.AwaitTask("plan", v1alpha1.Completed)
	})

	It("fits 200 tasks into its width, and retries the one that failed", func() {
		s := priced(scripted.Route(scripted.When("Check 77.", scripted.Fail(400, "No such file.")), scripted.When("", scripted.Say("Fine."))))
		var spec, checks strings.Builder
		for i := range 197 {
			fmt.Fprintf(&spec, "- {name: check-%d, description: Check %[1]d., blockedBy: [split]}\n", i)
			fmt.Fprintf(&checks, "check-%d, ", i)
		}
		s.ApplyWorkflow(fmt.Sprintf(`
parallelism: 30
agents: [{name: checker}]
tasks:
- {name: split, description: Split.}
%s- {name: merge, description: Merge., blockedBy: [%s]}
- {name: summarise, description: Summarise., blockedBy: [merge]}`, &spec, &checks))
		s.AwaitWorkflow("wf", v1alpha1.Failed)
		p := open(s)
		p.click("td a", "wf")
		Eventually(p.texts(".node")).Should(HaveLen(200))
		Expect(p.texts(".node.Failed[aria-pressed=true] .name")()).To(ConsistOf("check-77"))
		Eventually(p.texts(".rule.Failed")).Should(ConsistOf(ContainSubstring("No such file.")))
		Expect(chromedp.Run(p, chromedp.Evaluate[int](`(e => e.scrollWidth - e.clientWidth)(document.querySelector(".scroller"))`))).To(BeZero())
		p.photograph("200-tasks")

		s.Model.SetScript(scripted.Always(scripted.Say("Fine.")))
		p.click("header button", "Retry")
		Eventually(p.texts(".node.Completed")).Should(HaveLen(200))
		p.click(".stage .tabs button", "Timeline")
		Eventually(p.texts(".bar")).Should(HaveLen(201))
		p.photograph("200-timeline")
	})
})
