package integration

import (
	"os"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// billed is a turn that costs 1,100 tokens.
func billed(reply scripted.Reply) scripted.Reply {
	reply.Usage = scripted.Usage{Input: 600, Output: 100, CacheRead: 400}
	return reply
}

var glob = scripted.Use("Glob", scripted.Args{"pattern": "*"})

const oneReader = "agents: [{name: a, tools: [Glob], recovery: {tries: 2, backoff: 1ms}}]\ntasks: [{name: a, description: Work.}]\n"

var _ = Describe("A budget", Label("race"), func() {
	DescribeTable("stops calls once it is spent, and goes on from the same turn when raised", func(spent, raised string) {
		s := local.Space(scripted.Turns(billed(glob), billed(glob), billed(glob), billed(scripted.Say("Done."))))
		s.SetModel("default", s.Model, scripted.Anthropic, "pricing: {input: 1000, output: 5000, cacheRead: 0.5}")
		s.ApplyWorkflow(oneReader + spent)
		Expect(s.AwaitWorkflow("wf", v1alpha1.WaitingInput).Status).To(And(HaveField("Reason", "BudgetExceeded"), HaveField("Usage.TotalTokens", int64(2200))))
		Eventually(s.Pods).Should(BeEmpty())
		Expect(s.Model.Count()).To(Equal(2))

		s.ApplyWorkflow(oneReader + raised)
		usage := s.AwaitWorkflow("wf", v1alpha1.Completed).Status.Usage
		Expect(usage).To(Equal(v1alpha1.Usage{Calls: 4, InputTokens: 2400, OutputTokens: 400, CacheReadTokens: 1600, TotalTokens: 4400, Cost: "4.4008"}))
		Expect(s.Task("wf-a").Status).To(And(HaveField("Usage", usage), HaveField("Attempt", int32(1))))
		Expect(s.Model.Count()).To(Equal(4))
	}, Entry("in tokens", "budget: {tokens: 2000}", "budget: {tokens: 9000}"), Entry("in money", "budget: {cost: 1.5}", "budget: {cost: '10'}"))

	It("in money is refused until the model has prices", func() {
		s := local.Space(done)
		s.ApplyWorkflow(oneReader + "budget: {cost: 5}")
		Expect(s.AwaitWorkflow("wf", v1alpha1.Failed).Status.Message).To(ContainSubstring(`AgentModel "default" has no pricing`))
		Expect(s.Model.Count()).To(BeZero())
		s.SetModel("default", s.Model, scripted.Anthropic, "pricing: {input: 1, output: 1}")
		s.AwaitWorkflow("wf", v1alpha1.Completed)
	})
})

var _ = DescribeTableSubtree("Through the gateway on", Label("race"), func(api scripted.API) {
	It("a runner killed in the middle of each recovery repeats no call, and each step has one Event", func() {
		replies := []scripted.Reply{
			{Text: "discarded", CutOff: true}, scripted.Fail(503, "overloaded"), {Text: "Half ", CutOff: true}, scripted.Say("and half."),
		}
		for i := range replies {
			if replies[i].Error == nil {
				replies[i].Gate = scripted.NewGate()
			}
		}
		s := local.Space(scripted.Sequence(replies...))
		s.SetModel("default", s.Model, api, "")
		s.ApplyWorkflow(oneReader)
		killed := ""
		for _, reply := range replies {
			if reply.Gate != nil {
				Eventually(reply.Gate.Reached).Should(Equal(1))
				Eventually(func() string { return s.Owner("wf-a") }).ShouldNot(Equal(killed))
				killed = s.Owner("wf-a")
				s.DeletePod(killed)
				Eventually(func() string { return s.Owner("wf-a") }).ShouldNot(Equal(killed))
				reply.Gate.Open()
			}
		}
		task := s.AwaitTask("wf-a", v1alpha1.Completed)
		Expect(task.Status).To(And(HaveField("Output", "Half and half."), HaveField("Usage.OutputTokens", BeNumerically(">", 72000))))
		Expect(s.Model.Calls()).To(And(HaveLen(4), HaveEach(HaveField("Request.RunID", task.Status.RunID))))
		Eventually(s.Reasons("wf-a")).Should(HaveExactElements("Running", "Resumed", "OutputEscalated", "ModelBackoff",
			"Resumed", "OutputContinued", "Resumed", "Completed"))
	})

	It("the fallback takes over from a model that stays busy", func() {
		s := local.Space(scripted.Turns(glob, scripted.Fail(503, "overloaded")))
		spare := s.StartModel(done)
		s.SetModel("spare", spare, api, "")
		s.SetModel("default", s.Model, scripted.Anthropic, "fallback: spare")
		s.ApplyWorkflow(oneReader)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Model.Count()).To(Equal(3))
		Expect(spare.Calls()).To(HaveExactElements(HaveField("Request.Turn()", 1)))
	})
}, Entry(nil, scripted.Anthropic), Entry(nil, scripted.OpenAIResponses), Entry(nil, scripted.OpenAIChat))

var _ = It("A retry goes on from the turn where the money ran out", func() {
	s := local.Space(scripted.Turns(glob, scripted.Fail(400, "Your credit balance is too low to access the Anthropic API")))
	s.ApplyWorkflow(oneReader)
	Expect(s.AwaitWorkflow("wf", v1alpha1.Failed).Status.Message).To(ContainSubstring("credit balance is too low"))
	s.Model.SetScript(scripted.Turns(scripted.Fail(400, "turn 1 was made again"), scripted.Say("Done.")))
	Expect(s.Ask("wf", v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	Expect(s.Model.Count()).To(Equal(3))
})

var _ = It("One limit holds across namespaces, and shows in status", func() {
	first := local.Space(scripted.Turns(scripted.Reply{Text: "Done.", Delay: 300 * time.Millisecond}), scripted.Options{Concurrency: 1})
	second := local.Space(nil)
	for _, s := range []*harness.Space{first, second} {
		s.SetModel("default", first.Model, scripted.Anthropic, "limits: {concurrency: 1}")
		s.ApplyWorkflow("agents: [{name: a}]\ntasks: [" + manyTasks(3) + "]")
	}
	queued := first.AwaitWorkflow("wf", v1alpha1.Completed).Status.Usage.Queued + second.AwaitWorkflow("wf", v1alpha1.Completed).Status.Usage.Queued
	Expect(queued).To(HaveSuffix("s"))
	Expect(first.Model.Refusals()).To(BeEmpty())
})

var _ = It("A tool that needs approval waits without a Pod, and runs only if approved", func() {
	touch := func(name string) scripted.Reply {
		return scripted.Use("Bash", scripted.Args{"command": "touch " + name})
	}
	s := local.Space(scripted.Turns(touch("approved"), touch("rejected"), scripted.Say("Done.")))
	s.Apply(lone("a", "description: Work., agent: {tools: [Bash], requireApproval: [Bash]}"))
	for _, outcome := range []string{"approved", "rejected"} {
		Eventually(func() string { return s.Task("a").Status.Message }).Should(ContainSubstring("touch " + outcome))
		Eventually(s.Pods).Should(BeEmpty())
		s.Patch(s.Task("a"), "spec: {answer: {outcome: "+outcome+"}}")
	}
	files, err := os.ReadDir(local.Kubelet.Workspace(s.Name, s.AwaitTask("a", v1alpha1.Completed).Status.Workspace))
	Expect(err).NotTo(HaveOccurred())
	Expect(files).To(HaveExactElements(HaveField("Name()", "approved")))
})

var _ = It("A task that times out is retried under a new run id, and ends with the cause", func() {
	s := local.Space(scripted.Always(scripted.Reply{Stall: true}))
	s.Apply(lone("a", "description: Work., agent: {}, timeout: 300ms, retries: 1, retryBackoff: 10ms"))
	Expect(s.AwaitTask("a", v1alpha1.Failed).Status).To(And(HaveField("Reason", "RetryLimitExceeded"),
		HaveField("Message", ContainSubstring("timeout of 300ms")), HaveField("RunID", HaveSuffix("-2"))))
	Eventually(s.Reasons("a")).Should(Equal([]string{"Running", "Retrying", "Pending", "Running", "Failed"}))
})
