package integration

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
)

var _ = Describe("Bad input", func() {
	var s *harness.Space
	BeforeEach(func() { s = local.Space(done) })

	It("is refused by the API server where one field shows it", func() {
		const task = "tasks: [{name: a, description: x}]"
		for spec, message := range map[string]string{
			"tasks: [{name: a, description: x}, {name: a, description: z}]": "duplicate entries",
			"agents: [{name: a, tools: [Shell]}], " + task:                  `Unsupported value: "Shell"`,
			"agents: [{name: a, command: [x], tools: [Bash]}], " + task:     "a command agent runs its own loop",
			"tasks: [{name: Write_It, description: x}]":                     "should match",
			"tasks: [{name: a}]": "a task lacks its description",
			"tasks: [{name: a, description: x, blockdBy: [b]}]":         "blockdBy",
			"tasks: [{name: a, description: x, human: true, agent: b}]": "a human task has no agent",
			"timeout: 2 days, " + task:                                  "such as 90s or 1h30m",
			"timeout: 0s, " + task:                                      "must be a positive duration",
			"timeout: 999999999999h, " + task:                           "such as 90s or 1h30m",
			"transitions: [{from: a, event: done}], " + task:            "set either to or end",
			`workspace: {git: {url: "https://me:pw@host/x"}}, ` + task:  "put it in secretRef",
			"tasks: [" + manyTasks(1001) + "]":                          "must have at most 1000 items",
		} {
			Expect(s.TryApply("{kind: AgentWorkflow, metadata: {name: wf}, spec: {" + spec + "}}")).To(MatchError(ContainSubstring(message)))
		}
		Expect(s.TryApply(lone("a", "description: x"))).To(MatchError(ContainSubstring("set either agent or human")))
	})

	It("stalls a workflow with the cause, starts nothing, and is mended by an edit", func() {
		s.ApplyWorkflow(strings.Replace(chain, "description: First.", "description: First., blockedBy: [last]", 1))
		status := s.AwaitWorkflow("wf", v1alpha1.Failed).Status
		Expect(status.Message).To(Equal("blockedBy forms a cycle: first -> last -> first"))
		Expect(meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionStalled)).To(BeTrue())
		Expect(s.Phases()).To(BeEmpty())
		Expect(s.Pods()).To(BeEmpty())

		s.ApplyWorkflow(chain)
		Expect(s.AwaitWorkflow("wf", v1alpha1.Completed).Status.Conditions).To(HaveExactElements(
			And(HaveField("Type", v1alpha1.ConditionReady), HaveField("Status", BeEquivalentTo("True")))))
	})

	It("spells out a cycle of lone tasks, which go on once it is broken", func() {
		s.Apply(lone("a", "description: A., agent: {}, blockedBy: [b]") + lone("b", "description: B., agent: {}, blockedBy: [a]"))
		Expect(s.AwaitTask("a", v1alpha1.Failed).Status.Message).To(HaveSuffix("cycle: a -> b -> a"))
		Expect(s.AwaitTask("b", v1alpha1.Failed).Status.Message).To(HaveSuffix("cycle: b -> a -> b"))
		Expect(s.Model.Count()).To(BeZero())
		s.Apply(lone("b", "description: B., agent: {}"))
		s.AwaitTask("a", v1alpha1.Completed)
	})

	It("of one user stops no controller for another", func() {
		s.Apply(lone("odd", `description: x, agent: {resources: {limits: {cpu: "1e1.5", memory: [1]}}}, budget: {cost: {a: b}}`) +
			`{kind: AgentModel, metadata: {name: odd}, spec: {api: Anthropic, model: m, baseURL: "` + s.Model.URL + `", pricing: {input: free, output: null1}}}`)
		s.Patch(s.Task("odd"), `{metadata: {annotations: {belay.dev/request: "retry please"}}}`)
		Expect(s.AwaitTask("odd", v1alpha1.Failed).Status.Message).To(And(ContainSubstring("is not a quantity"), ContainSubstring("is not an amount")))
		Eventually(func() string { return harness.Get(s, "odd", &v1alpha1.AgentModel{}).Status.Message }).Should(ContainSubstring(`"free" is not an amount`))
		s.ApplyWorkflow(chain)
		s.AwaitWorkflow("wf", v1alpha1.Completed)

		s.Patch(s.Workflow("wf"), `{metadata: {annotations: {belay.dev/request: "retry please"}}}`)
		Eventually(func() *v1alpha1.RequestStatus { return s.Workflow("wf").Status.Request }).Should(
			And(Not(BeNil()), HaveField("Refusal", ContainSubstring("must be JSON"))))

		const misspelt = `{"id": "2", "action": "Rewind", "task": "a", "rund": 1}`
		s.Patch(s.Workflow("wf"), `{metadata: {annotations: {belay.dev/request: '`+misspelt+`'}}}`)
		Eventually(func() *v1alpha1.RequestStatus { return s.Workflow("wf").Status.Request }).Should(
			And(HaveField("ID", "2"), HaveField("Refusal", ContainSubstring("no other keys"))))
	})
})

func manyTasks(count int) string {
	var tasks []string
	for i := range count {
		tasks = append(tasks, fmt.Sprintf("{name: t%d, description: Work %d.}", i, i))
	}
	return strings.Join(tasks, ",")
}

var _ = It("YAML as people type it means what clean YAML does", func() {
	s := local.Space(done)
	s.Apply("\ufeff" + strings.ReplaceAll(`kind: AgentWorkflow
metadata: {name: wf}
spec:
  timeout: 1h30m
  inputs: {count: 3, ratio: "0.5", draft: true, big: 12345678901234567, list: [a, b], 题目: 多智能体 🎉}
  agents: [{name: a, env: [{name: PORT, value: 8080}], resources: {limits: {cpu: 0.5, memory: 1Gi}}}]
  tasks:
  - &first
    name: first
    timeout: 90s
    description: |
      Keep {{ braces }} and $(DOLLARS).
      第二行
  - {<<: *first, name: second}
`, "\n", "\r\n"))
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	Expect(s.Model.Count()).To(Equal(2))
	for _, text := range []string{"\n3\n", "\n0.5\n", "\ntrue\n", "\n12345678901234567\n", `["a","b"]`, "多智能体 🎉", "Keep {{ braces }} and $(DOLLARS).\n第二行"} {
		Expect(s.Requests(text)).To(HaveLen(2), text)
	}
})
