package integration

import (
	"context"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

const notifyAll = "\nnotify: [{phases: [Completed, Failed, Cancelled, WaitingInput], urlSecretRef: {name: chat, key: url}}]"

// modelText would ring everyone in a Slack channel.
const modelText = "<!channel> said by a model"

var _ = Describe("notify", func() {
	const one = "agents: [{name: a}]\ntasks: [{name: t, description: x}]\n"
	const onlyAsking = "tasks: [{name: t, description: x, human: true}]\n"
	hanging := func() scripted.Script {
		gate := scripted.NewGate()
		DeferCleanup(gate.Open)
		return scripted.Always(scripted.Say("Done.").Behind(gate))
	}
	always := func(reply scripted.Reply) func() scripted.Script {
		return func() scripted.Script { return scripted.Always(reply) }
	}

	DescribeTable("says what happened and what to run", func(script func() scripted.Script, spec, kind, reason, command string) {
		s := local.Space(script())
		chat := s.StartReceiver("chat")
		s.ApplyWorkflow(spec + notifyAll)
		Eventually(chat.Messages).Should(HaveExactElements(And(
			HaveField("Type", kind), HaveField("Data.Name", "wf"), HaveField("Data.Reason", reason),
			HaveField("Data.Commands", ContainElement(HavePrefix(command+" -n "+s.Name))),
			HaveField("Body", Not(ContainSubstring("by a model"))))))
	},
		Entry("on completion", always(scripted.Say(modelText)), one,
			"workflow.completed", "", "kubectl belay output wf"),
		Entry("on a failure", always(scripted.Fail(400, modelText)), one,
			"workflow.failed", "TaskFailed", "kubectl belay retry wf"),
		Entry("on a timeout", hanging, one+"timeout: 200ms",
			"workflow.failed", "Timeout", "kubectl belay retry wf"),
		Entry("on a cancel", hanging, one+"cancel: true",
			"workflow.cancelled", "", "kubectl belay status wf"),
		Entry("on an unhandled outcome", always(scripted.Use("Finish", scripted.Args{"outcome": "bad", "output": modelText})),
			"agents: [{name: a}]\ntasks: [{name: t, description: x, outcomes: [good, bad]}]",
			"workflow.failed", "UnhandledOutcome", "kubectl belay status wf"),
		Entry("on an invalid spec", hanging, "tasks: [{name: t, description: x}]",
			"workflow.failed", "InvalidSpec", "kubectl edit agentworkflow wf"),
		Entry("on an agent's question", always(scripted.Use("AskUser", scripted.Args{"question": modelText})),
			"agents: [{name: a, tools: [AskUser]}]\ntasks: [{name: t, description: x}]",
			"workflow.question", "WaitingForAnswer", "kubectl belay answer wf-t"),
		Entry("on a question while another task runs", hanging,
			"agents: [{name: a}]\ntasks: [{name: t, description: x}, {name: gate, description: x, human: true}]",
			"workflow.question", "WaitingForAnswer", "kubectl belay approve wf-gate"),
	)

	It("tells once of each spent budget, however many tasks wait for it", func() {
		s := local.Space(scripted.Turns(scripted.Use("TaskList", nil), scripted.Use("TaskList", nil), scripted.Say("Done.")))
		chat := s.StartReceiver("chat")
		s.ApplyWorkflow(`
agents: [{name: a, tools: [TaskList]}]
tasks: [{name: a, description: x}, {name: b, description: x}, {name: c, description: x}]
budget: {tokens: 1}` + notifyAll)
		for _, task := range []string{"wf-a", "wf-b", "wf-c"} {
			s.AwaitTask(task, v1alpha1.WaitingInput)
		}
		s.Patch(s.Workflow("wf"), "spec: {budget: {tokens: 1000000}}")
		Eventually(chat.Types).Should(Equal([]string{"workflow.budget_exceeded", "workflow.completed"}))
	})

	It("can be added and changed without anything running again, and keeps to its phases", func() {
		s := local.Space(done)
		chat := s.StartReceiver("chat")
		s.ApplyWorkflow(one)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		s.ApplyWorkflow(one + notifyAll)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		const byDefault = "notify: [{urlSecretRef: {name: chat, key: url}}]"
		s.ApplyWorkflow(one + byDefault)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Model.Count()).To(Equal(1))
		Expect(s.Phases()).To(HaveLen(1))

		s.ApplyWorkflow(onlyAsking + byDefault)
		answerTask(s, "wf-t-r2", "{outcome: approved}")
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		s.Apply(lone("alone", "description: x, human: true, "+byDefault))
		Eventually(chat.Types).Should(Equal([]string{"workflow.question", "task.question"}))
	})

	It("gives Slack only plain text", func() {
		s := local.Space(scripted.Always(scripted.Fail(400, modelText)))
		chat := s.StartReceiver("chat")
		s.Apply(`{kind: AgentWorkflow, metadata: {name: www.example.com}, spec: {inputs: {title: "<!here>"}, agents: [{name: a}],
			tasks: [{name: t, description: x}], notify: [{format: Slack, urlSecretRef: {name: chat, key: url}}]}}`)
		Eventually(chat.Messages).Should(HaveLen(1))
		body := gjson.Parse(chat.Messages()[0].Body)
		Expect(body.Get("text").String()).To(And(
			HavePrefix("The workflow www.example.com in the namespace %s has Failed (TaskFailed): its task www.example.com-t", s.Name),
			HaveSuffix("\nkubectl belay retry www.example.com -n %s", s.Name), Not(ContainSubstring("!"))))
		Expect(body.Get("[mrkdwn,unfurl_links,blocks.#.text.type]").Raw).To(MatchJSON(`[false, false, ["plain_text", "plain_text"]]`))
	})

	It("has an Event for a message that cannot be sent, and sends it once that is mended", func() {
		s := local.Space(done)
		s.ApplyWorkflow(one + notifyAll)
		Eventually(s.Events).Should(ContainElement(And(
			HaveField("Reason", "NotifyFailed"), HaveField("Message", HaveSuffix(`Secret "chat" does not exist`)))))
		Eventually(s.StartReceiver("chat").Types).Should(Equal([]string{"workflow.completed"}))
	})

	It("refuses a phase that sends nothing", func() {
		s := local.Space(done)
		Expect(s.TryApply(lone("alone", "description: x, human: true, notify: [{phases: [Blocked], urlSecretRef: {name: a, key: b}}]"))).
			To(MatchError(ContainSubstring("only Completed, Failed, Cancelled and WaitingInput")))
	})

	It("loses and invents no message when its manager is killed before and after each write to the queue", func(ctx context.Context) {
		awaitManager()
		local.StopManager()
		DeferCleanup(local.StartManager)
		s := local.Space(done)
		chat := s.StartReceiver("chat")
		wire := harness.NewTripwire(func(p harness.Point) bool { return strings.Contains(p.Write, "notifications") })
		manager := local.StartCrashing(s, wire)
		s.ApplyWorkflow(onlyAsking + notifyAll)
		answerTask(s, "wf-t", "{outcome: rejected}")
		Eventually(chat.Types).Should(ContainElement("workflow.failed"))
		Eventually(func() ([]journal.Receiver, error) {
			j, _ := manager.Now()
			return j.DueReceivers(ctx, time.Now().Add(time.Hour))
		}).Should(BeEmpty())
		Expect(chat.Types()).To(Equal([]string{"workflow.question", "workflow.failed"}))
		for _, after := range []bool{false, true} {
			Expect(wire.Crashes()).To(ContainElements(
				And(HaveField("Write", HavePrefix("journal notifications,")), HaveField("After", after)),
				And(HaveField("Write", "journal notifications"), HaveField("After", after))))
		}
	})
})
