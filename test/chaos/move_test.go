package chaos

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

const (
	afterLoss = 45 * time.Second
	// A drain takes a few seconds. Its limit only shows that no lease is waited for.
	afterDrain = 25 * time.Second
)

const movingWorkflow = `
agents: [{name: a, tools: [Bash]}]
tasks:
- {name: first, description: First.}
- {name: work, description: Work., blockedBy: [first]}
- {name: gate, human: true, description: Go on., blockedBy: [work]}
- {name: read, description: Read., blockedBy: [gate]}`

// movingModel has "work" hang in its third turn. If it is told that the turn's files are lost, it writes them again.
func movingModel() scripted.Script {
	bash := func(command string) scripted.Reply { return scripted.Use("Bash", scripted.Args{"command": command}) }
	done := scripted.Say("Done.")
	work := func(r *scripted.Request) scripted.Reply {
		switch {
		case r.Turn() < 2:
			return bash(fmt.Sprintf("echo turn %d >> log", r.Turn()+1))
		case r.Turn() == 2:
			return scripted.Use("Bash", scripted.Args{"command": "echo turn 3 >> log; sleep 600", "timeout": 600000})
		case strings.Contains(r.Last().Text, "the tool calls of turn 3"):
			return bash("echo turn 3 >> log")
		}
		return done
	}
	read := func(r *scripted.Request) scripted.Reply {
		if r.Turn() == 0 {
			return bash("cat first/file log")
		}
		return scripted.Say(r.Result())
	}
	return scripted.Route(
		scripted.Case{Match: []string{"Read."}, Script: read},
		scripted.Case{Match: []string{"Work."}, Script: work},
		scripted.When("First.", bash("mkdir first && echo first > first/file"), done))
}

var _ = Describe("A workflow that is writing files goes on on another node", Serial, func() {
	DescribeTable("when its own", func(fault func(node string), limit time.Duration, inShortRun bool) {
		if !inShortRun && os.Getenv("CHAOS_FAULTS") == "" {
			Skip("this waits for a lease to end; set CHAOS_FAULTS to run it")
		}
		cluster.CordonManagers()
		s := cluster.Space(movingModel())
		s.ApplyWorkflow(movingWorkflow)
		Eventually(func() []*scripted.Request { return s.Requests("Work.") }).Should(HaveLen(3))
		pod, claim := s.Owner("wf-work"), s.Workflow("wf").Status.Workspace
		node := s.NodeOf(pod)
		Eventually(func() ([]byte, error) { return os.ReadFile(s.MountedAt(pod, claim) + "/workspace/log") }).
			Should(ContainSubstring("turn 3"))

		began := time.Now()
		fault(node)
		Eventually(func() int { return len(s.Requests("Work.")) }).Should(BeNumerically(">", 3))
		var goneOn time.Time
		for _, call := range s.Model.Calls() {
			if call.Mentions("Work.") && call.Turn() == 3 {
				goneOn = call.Start
			}
		}
		AddReportEntry("from the fault to the next model call", goneOn.Sub(began))
		gate := s.AwaitTask("wf-gate", v1alpha1.WaitingInput)
		Expect(s.Workflow("wf").Status.Workspace).To(Equal(claim + "-2"))

		By("bringing the old node back")
		cluster.Recover(node)
		Eventually(func() string { return harness.Get(s, pod, &corev1.Pod{}).Name }).Should(BeEmpty())
		s.Patch(gate, "spec: {answer: {outcome: approved}}")
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Task("wf-read").Status.Output).To(Equal("first\nturn 1\nturn 2\nturn 3\n"))
		Expect(slices.Contains(s.Reasons("wf-work")(), v1alpha1.ReasonFilesLost)).To(Equal(limit == afterLoss))
		Expect(s.Model.Repeats()).To(BeZero())
		Eventually(s.Reasons("wf")).Should(ContainElement(v1alpha1.ReasonWorkspaceMoved))
		Expect(goneOn.Sub(began)).To(BeNumerically("<", limit))
	},
		Entry("is powered off", func(node string) { cluster.PowerOff(node) }, afterLoss, true),
		Entry("is cut off", func(node string) { cluster.Partition(node) }, afterLoss, false),
		Entry("is drained", func(node string) { cluster.Drain(node) }, afterDrain, true))
})
