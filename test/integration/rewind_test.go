package integration

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// slowCheckpoint holds back the first checkpoint of a turn after 0 from the journal, as a long scan would.
type slowCheckpoint struct {
	taken   atomic.Bool
	release chan struct{}
}

func (c *slowCheckpoint) hook(_ *corev1.Pod, gateway *protocol.Client, _ func()) bool {
	next := gateway.Transport
	gateway.Transport = harness.Transport(func(r *http.Request) (*http.Response, error) {
		if r.GetBody != nil {
			body := succeeded(io.ReadAll(succeeded(r.GetBody())))
			if bytes.Contains(body, []byte(`"kind":"checkpoint","turn":1`)) && !c.taken.Swap(true) {
				<-c.release
			}
		}
		return next.RoundTrip(r)
	})
	return true
}

var _ = Describe("A rewind", func() {
	DescribeTable("keeps a file that a finished task wrote while another's checkpoint was being saved", func(notesAgent string) {
		appendTo := func(file, text string) scripted.Reply {
			return scripted.Use("Bash", scripted.Args{"command": "echo " + text + " >> " + file})
		}
		secondTurn := scripted.NewGate()
		s := local.Space(scripted.Route(
			scripted.When("Build.", appendTo("built", "one"), appendTo("built", "two").Behind(secondTurn), scripted.Say("built")),
			scripted.When("Note.", appendTo("notes", "noted"), scripted.Say("noted"))))
		slow := &slowCheckpoint{release: make(chan struct{})}
		local.Kubelet.SetHook(s.Name, slow.hook)
		s.ApplyWorkflow(`
agents: [{name: builder, tools: [Bash]}, {name: noter, ` + notesAgent + `}]
tasks:
- {name: build, agent: builder, description: Build.}
- {name: begin, human: true, description: Begin.}
- {name: notes, agent: noter, description: Note., blockedBy: [begin]}
- {name: gate, human: true, description: Good., blockedBy: [notes]}`)
		const approve = "spec: {answer: {outcome: approved}}"

		Eventually(slow.taken.Load).Should(BeTrue())
		s.Patch(s.AwaitTask("wf-begin", v1alpha1.WaitingInput), approve)
		gate := s.AwaitTask("wf-gate", v1alpha1.WaitingInput)
		close(slow.release)
		secondTurn.Open()
		s.AwaitTask("wf-build", v1alpha1.Completed)
		s.Patch(gate, approve)
		workflow := s.AwaitWorkflow("wf", v1alpha1.Completed)

		Expect(s.Ask("wf", v1alpha1.ActionRewind, "gate", 0)).To(BeEmpty())
		again := s.AwaitTask("wf-build-r2", v1alpha1.Completed)
		files := local.Kubelet.Workspace(s.Name, workflow.Status.Workspace)
		Expect(os.ReadFile(filepath.Join(files, "notes"))).To(BeEquivalentTo("noted\n"))
		Expect(s.Phases()).NotTo(HaveKey("wf-notes-r2"))
		// The task beside the target goes on from its turn, on files that hold just what it had written by then.
		Expect(os.ReadFile(filepath.Join(files, "built"))).To(BeEquivalentTo("one\ntwo\n"))
		Expect(again.Status.Usage.Calls).To(BeEquivalentTo(2))
	},
		Entry("by a model", "tools: [Bash]"),
		Entry("by a command", `command: [sh, -c, "echo noted >> notes"]`))
})
