package integration

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("A Write over a file that the model has not read", func() {
	write := func(file, content string) scripted.Reply {
		return scripted.Use("Write", scripted.Args{"file_path": file, "content": content})
	}
	bash := func(command string) scripted.Reply { return scripted.Use("Bash", scripted.Args{"command": command}) }
	end := scripted.Say("Done.")
	// run runs a workflow to its end, and returns a function that reads its files.
	run := func(s *harness.Space, spec string) func(name string) string {
		s.ApplyWorkflow("agents: [{name: a, tools: [Bash, Read, Write]}]\n" + spec)
		dir := local.Kubelet.Workspace(s.Name, s.AwaitWorkflow("wf", v1alpha1.Completed).Status.Workspace)
		return func(name string) string { return string(succeeded(os.ReadFile(filepath.Join(dir, name)))) }
	}

	DescribeTable("is refused if a sibling that finished first left it", func(theirs, before scripted.Reply) {
		s := local.Space(scripted.Route(
			scripted.When("Left.", theirs, end),
			scripted.When("Right.", before, write("f", "right"), end)))
		file := run(s, "parallelism: 1\ntasks: [{name: left, description: Left.}, {name: right, description: Right.}]")
		Expect(file("f")).To(HavePrefix("left"))
		Expect(s.Requests("Right.")[2].Result()).To(ContainSubstring("changes that you have not seen"))
	},
		Entry("with Write", write("f", "left"), bash("true")),
		Entry("with a program", bash("printf left >f"), bash("true")),
		Entry("and the task has only added to it", write("f", "left"), bash("echo more >>f")),
	)

	It("tells a sibling's file from those of an upstream task that ran at the same time", func() {
		s := local.Space(scripted.Route(
			scripted.When("Side.", write("side", "side"), bash("until [ -e program ]; do sleep 0.05; done"), end),
			scripted.When("First.", bash("until [ -e side ]; do sleep 0.05; done"), write("tool", "first"),
				bash("echo first >program"), end),
			scripted.When("Last.", write("side", "last"), write("tool", "last"), write("program", "last"), end)))
		file := run(s, `
tasks:
- {name: side, description: Side.}
- {name: first, description: First.}
- {name: last, description: Last., blockedBy: [first]}`)
		Expect([]string{file("side"), file("tool"), file("program")}).To(HaveExactElements("side", "last", "last"))
	})

	It("goes through for the files of the task's earlier round, and of the task that sent it the work", func() {
		again := func(text string, replies ...scripted.Reply) scripted.Case {
			return scripted.Case{Match: []string{text, "You have done this task before"}, Script: scripted.Turns(replies...)}
		}
		verdict := func(outcome string) scripted.Reply {
			return scripted.Use("Finish", scripted.Args{"outcome": outcome, "output": "So."})
		}
		s := local.Space(scripted.Route(
			scripted.When("Side.", write("side", "side"), end),
			again("Code.", write("own", "2"), write("notes", "2"), write("log", "2"), write("side", "2"), end),
			scripted.When("Code.", write("own", "1"), end),
			again("Review.", verdict("good")),
			scripted.When("Review.", write("notes", "1"), bash("echo 1 >log"), verdict("bad"))))
		file := run(s, `
parallelism: 1
tasks:
- {name: side, description: Side.}
- {name: code, description: Code.}
- {name: review, description: Review., blockedBy: [code], outcomes: [good, bad]}
transitions: [{from: review, event: bad, to: code}]`)
		Expect([]string{file("own"), file("notes"), file("log"), file("side")}).To(HaveExactElements("2", "2", "2", "side"))
	})

	DescribeTable("after the task's own program", func(ctx SpecContext, workspace, want string) {
		s := local.Space(scripted.Turns(bash("printf program >f"), write("f", "tool"), end))
		claim := &corev1.PersistentVolumeClaim{Namespace: s.Name, Name: "shared"}
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
		Expect(s.Client.Create(ctx, claim)).To(Succeed())
		Expect(run(s, "tasks: [{name: work, description: Work.}]\nworkspace: "+workspace)("f")).To(Equal(want))
	},
		Entry("goes through on the workflow's own volume", "{}", "tool"),
		Entry("is refused on a claim that other workflows may write to", "{claimName: shared}", "program"),
	)
})
