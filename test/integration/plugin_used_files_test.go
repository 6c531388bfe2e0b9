package integration

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/cli"
	"belay.dev/belay/internal/plugin/storedfiles"
	"belay.dev/belay/test/harness"
)

// runPlugin runs the plugin in a Space, and returns its exit code and what it has printed on both streams.
func runPlugin(ctx context.Context, s *harness.Space, stdin string, args ...string) (code int, printed string) {
	streams, in, out, errOut := genericiooptions.NewTestIOStreams()
	in.WriteString(stdin)
	code = cli.Run(ctx, append(args, "--namespace", s.Name, "--kubeconfig", pluginConfig()), streams)
	return code, out.String() + errOut.String()
}

var _ = DescribeTable("A second run keeps the files that a task has used", func(ctx context.Context, work string) {
	s, file := local.Space(done), filepath.Join(GinkgoT().TempDir(), "given")
	Expect(os.WriteFile(file, []byte("words"), 0o644)).To(Succeed())
	work = "{apiVersion: belay.dev/v1alpha1, metadata: {name: work}, " + work + "}"
	run := func(work string, flags ...string) (int, string) {
		return runPlugin(ctx, s, work, append([]string{"run", "-f", "-"}, flags...)...)
	}

	By("replacing files that have never arrived")
	id := succeeded(storedfiles.Inputs{harness.Root("README.md")}.Identify(ctx))
	code, printed := run(strings.Replace(work, "workspace: {", "workspace: {files: '"+id+"'", 1), "--detach")
	Expect(code).To(BeZero(), printed)
	Eventually(func() []v1alpha1.AgentTask { return harness.List(s, &v1alpha1.AgentTaskList{}).Items }).
		Should(ContainElement(HaveField("Status.Reason", v1alpha1.ReasonPreparingWorkspace)))
	code, printed = run(work, "--file", file)
	Expect(code).To(BeZero(), printed)

	By("refusing others, and applying nothing")
	Expect(os.Chtimes(file, time.Time{}, time.Unix(0, 0))).To(Succeed())
	code, printed = run(work, "--file", file)
	Expect(code).To(Equal(1))
	Expect(printed).To(And(ContainSubstring("leave out --file"), Not(ContainSubstring("applied"))))

	By("going on with them when there is no --file")
	code, printed = run(work)
	Expect(code).To(BeZero(), printed)
	Expect(s.Model.Count()).To(Equal(1))
},
	Entry("of a workflow", `kind: AgentWorkflow, spec: {workspace: {}, agents: [{name: a, tools: [Read]}],
  tasks: [{name: read, description: Read.}]}`),
	Entry("of a fan-out", `kind: AgentWorkflow, spec: {workspace: {}, agents: [{name: a, tools: [Read]}],
  inputs: {list: "[1]"}, tasks: [{name: read, description: Read., forEach: {input: list}}]}`),
	Entry("of a lone task", `kind: AgentTask, spec: {workspace: {}, agent: {tools: [Read]}, description: Read.}`),
)

var _ = Describe("A task's diff", func() {
	It("warns of writes that the store lacks, and of those that another task has not saved", func(ctx context.Context) {
		s := local.Space(done)
		s.ApplyWorkflow(`
agents:
- {name: slow, command: [sh, -c, "until test -e begun; do sleep 0.05; done; touch half; sleep 600"]}
- {name: quick, command: [sh, -c, "touch begun; until test -e half; do sleep 0.05; done"]}
tasks:
- {name: slow, agent: slow}
- {name: gate, human: true, description: Go on.}
- {name: quick, agent: quick, blockedBy: [gate]}`)
		Eventually(checkpointsOf).WithArguments(ctx, s.Workflow("wf").UID).Should(HaveLen(1))
		s.Patch(s.AwaitTask("wf-gate", v1alpha1.WaitingInput), "spec: {answer: {outcome: approved}}")
		s.AwaitTask("wf-quick", v1alpha1.Completed)
		diff := func(task string) string {
			code, printed := runPlugin(ctx, s, "", "diff", "--name-status", "wf/"+task)
			Expect(code).To(BeZero(), printed)
			return printed
		}

		Expect(diff("quick")).To(Equal("A\tbegun\nA\thalf\n" +
			"warning: other tasks worked on the files meanwhile, and their changes show too\n"))
		Expect(diff("slow")).To(ContainSubstring("the store lacks what the command of wf-slow wrote"))
	})
})
