package integration

import (
	"fmt"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
)

// recordApplied sets the annotation that a client-side "kubectl apply" of the spec leaves.
func recordApplied(s *harness.Space, object client.Object, spec string) {
	GinkgoHelper()
	record, err := yaml.YAMLToJSON([]byte("spec: " + spec))
	Expect(err).NotTo(HaveOccurred())
	s.Patch(object, fmt.Sprintf("metadata: {annotations: {%s: %q}}", corev1.LastAppliedConfigAnnotation, record))
}

var _ = Describe("Text that YAML has changed", func() {
	const gated = `
inputs: {release: "1.2"}
agents: [{name: a}]
tasks:
- name: first
  description: Read the file
- name: gate
  description: Go on?
  human: true
  blockedBy: [first]
- name: last
  description: Last.
  blockedBy: [gate]`
	const cutShort = "{tasks: [{name: first, description: Read the file, then fix it}]}"

	var s *harness.Space
	message := func() string { return s.Workflow("wf").Status.Message }
	restart := func(meanwhile func()) {
		local.StopManager()
		defer local.StartManager()
		meanwhile()
	}
	BeforeEach(func() { s = local.Space(done) })

	It("voids no work that had started with it before the manager did", func() {
		s.ApplyWorkflow(gated)
		s.AwaitTask("wf-gate", v1alpha1.WaitingInput)
		restart(func() {
			s.Patch(s.Workflow("wf"), "spec: {inputs: {release: 1.20}, suspend: true}")
			recordApplied(s, s.Workflow("wf"), cutShort)
		})
		s.AwaitWorkflow("wf", v1alpha1.Suspended)
		s.Patch(s.Workflow("wf"), "spec: {suspend: null, budget: {tokens: 1000000}}")
		s.AwaitWorkflow("wf", v1alpha1.WaitingInput)
		s.Patch(s.Task("wf-gate"), "spec: {answer: {outcome: approved}}")
		s.AwaitWorkflow("wf", v1alpha1.Completed)

		restart(func() { s.Patch(s.Workflow("wf"), "spec: {cancel: true}") })
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Model.Count()).To(Equal(2))

		By("but is refused in a later edit")
		s.Patch(s.Workflow("wf"), "spec: {cancel: null, inputs: {release: 1.30}}")
		Expect(s.AwaitWorkflow("wf", v1alpha1.Failed).Status.Message).To(ContainSubstring("1.3, which may have lost"))
		Expect(s.Model.Count()).To(Equal(2))
	})

	It("is refused in an edit that leaves the spec as it was, also by the next manager", func() {
		s.ApplyWorkflow(gated)
		s.AwaitWorkflow("wf", v1alpha1.WaitingInput)
		recordApplied(s, s.Workflow("wf"), cutShort)
		Eventually(message).Should(ContainSubstring(`spec.tasks[first] has a key "then fix it" with no value`))
		restart(func() { s.Patch(s.Workflow("wf"), "spec: {parallelism: 2}") })
		s.AwaitWorkflow("wf", v1alpha1.Failed)

		By("and no longer once another tool has mended the text, leaving the annotation")
		s.ApplyWorkflow(strings.Replace(gated, "the file", "the file, then fix it", 1))
		s.AwaitWorkflow("wf", v1alpha1.WaitingInput)
	})

	It("is not seen in fields that are null on purpose", func() {
		const spec = "{description: Go., human: true, timeout: null, inputs: {config: {proxy: null}}}"
		s.Apply("{kind: AgentTask, metadata: {name: t}, spec: {description: Go., human: true}}")
		recordApplied(s, s.Task("t"), spec)
		s.Patch(s.Task("t"), "spec: {inputs: {config: {port: 80}}}")
		s.AwaitTask("t", v1alpha1.WaitingInput)
	})

	It("leaves a stored AgentModel usable until its spec changes", func() {
		model := func() *v1alpha1.AgentModel { return harness.Get(s, "default", &v1alpha1.AgentModel{}) }
		s.Patch(model(), "spec: {headers: [{name: beta, value: one}]}")
		Eventually(model).Should(HaveField("Status.ObservedGeneration", int64(2)))
		recordApplied(s, model(), "{headers: [{name: beta, value: one,two}]}")
		s.ApplyWorkflow(chain)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		s.Patch(model(), "spec: {maxOutputTokens: 9000}")
		Eventually(model).Should(HaveField("Status.Message", ContainSubstring(`has a key "two" with no value`)))
	})
})

var _ = Describe("The samples and the manual", func() {
	It("put no prose in braces, where a reader's comma would cut it short", func() {
		prose := regexp.MustCompile(`\{[^{}\n]*\b(description|instructions|subject|activeForm|topic): [^"']`)
		block := regexp.MustCompile("(?s)```yaml\n.*?```")
		for name, text := range read("config/samples/*.yaml", "hack/*.yaml", "test/*/testdata/*.yaml") {
			Expect(prose.FindString(text)).To(BeEmpty(), name)
		}
		for name, text := range read("*.md", "docs/*.md") {
			Expect(block.FindAllString(text, -1)).NotTo(ContainElement(MatchRegexp(prose.String())), name)
		}
	})

	It("send every rejection by a person back to an agent", func() {
		for name, text := range read("config/samples/*.yaml") {
			var sample v1alpha1.AgentWorkflow
			Expect(yaml.Unmarshal([]byte(text), &sample)).To(Succeed())
			for _, task := range sample.Spec.Tasks {
				if task.Human {
					Expect(sample.Spec.Transitions).To(ContainElement(And(HaveField("From", string(task.Name)),
						HaveField("Event", "rejected"), HaveField("To", Not(BeEmpty())))), name)
				}
			}
		}
	})
})
