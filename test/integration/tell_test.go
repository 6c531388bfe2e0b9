package integration

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var note, heard = regexp.MustCompile(`note-\w+`), regexp.MustCompile(`heard .*`)

// notesIn returns the notes that people's messages in a request have, in order.
func notesIn(r *scripted.Request) (notes []string) {
	for _, message := range r.Messages {
		if message.Role == scripted.User {
			notes = append(notes, note.FindAllString(message.Text, -1)...)
		}
	}
	return notes
}

// echoNotes makes two calls of a tool, and then answers with all that it has been told.
func echoNotes(r *scripted.Request) scripted.Reply {
	if r.Turn() < 2 {
		return scripted.Use("TaskList", scripted.Args{})
	}
	return scripted.Say("heard " + strings.Join(notesIn(r), " "))
}

// tellThrough tells a workflow one thing while its first call is in flight, one while its last is, and one after it
// has completed. Each must be heard once and in order, and no call may be made twice.
func tellThrough(ctx context.Context, s *harness.Space, name string, mayRepeat bool) {
	plugin := succeeded(kubeclient.New(s.Config, s.Name, "belay-system"))
	tell := func(text string) {
		told := v1alpha1.Tell{Task: "work", Text: text}
		Expect(plugin.Tell(ctx, s.Workflow(name), told, 3*harness.Patience)).To(Succeed())
	}
	first, last, before := scripted.NewGate(), scripted.NewGate(), s.Model.Count()
	s.Model.SetScript(func(r *scripted.Request) scripted.Reply {
		switch {
		case strings.Contains(r.Prompt(), "Follow."):
			return scripted.Say(heard.FindString(r.Prompt())) // Its blocker's output comes first.
		case r.Turn() == 0:
			return echoNotes(r).Behind(first)
		case r.Turn() == 2:
			return echoNotes(r).Behind(last)
		}
		return echoNotes(r)
	})
	s.Apply("{kind: AgentWorkflow, metadata: {name: " + name + "}, spec: {agents: [{name: a, tools: [TaskList]}], " +
		"tasks: [{name: work, description: Work.}, {name: next, description: Follow., blockedBy: [work]}]}}")
	follows := func(notes string) {
		GinkgoHelper()
		Eventually(func() []v1alpha1.AgentTask { return harness.List(s, &v1alpha1.AgentTaskList{}).Items },
			3*harness.Patience, time.Second/4).Should(ContainElement(And(
			HaveField("Name", HavePrefix(name+"-next")), HaveField("Status.Output", "heard "+notes))))
		s.AwaitWorkflow(name, v1alpha1.Completed)
	}

	Eventually(first.Reached, 3*harness.Patience).ShouldNot(BeZero())
	tell("note-1")
	first.Open()
	Eventually(last.Reached, 3*harness.Patience).ShouldNot(BeZero())
	tell("note-2")
	last.Open()
	follows("note-1 note-2")
	tell("note-3")
	follows("note-1 note-2 note-3")

	var turns []int
	for _, call := range s.Model.Calls()[before:] {
		if strings.Contains(call.Prompt(), "Work.") {
			turns = append(turns, call.Turn())
		}
	}
	if mayRepeat {
		turns = slices.Compact(turns)
	}
	Expect(turns).To(Equal([]int{0, 1, 2, 3, 4}))
	Expect(s.Model.Refusals()).To(BeEmpty())
}

// tellThroughCrashes has a few lanes take the points of each kind of write in turn, and returns how often they crashed.
func tellThroughCrashes(ctx context.Context, mayRepeat bool, arm func(*harness.Space, *harness.Tripwire)) int64 {
	const lanes = 4
	var crashes atomic.Int64
	inLanes(lanes, func(lane int, s *harness.Space) func() {
		wire := harness.NewTripwire(func(p harness.Point) bool {
			place := 2*p.N + len(p.Write)
			if p.After {
				place++
			}
			return place%lanes == lane
		})
		arm(s, wire)
		return func() {
			tellThrough(ctx, s, "wf", mayRepeat)
			crashes.Add(int64(len(wire.Crashes())))
		}
	})
	AddReportEntry("crashes", crashes.Load())
	return crashes.Load()
}

var _ = Describe("What people tell an agent", func() {
	It("arrives once and in order when its runner is killed before and after every write", func(ctx context.Context) {
		arm := func(s *harness.Space, wire *harness.Tripwire) { local.Kubelet.SetHook(s.Name, killRunners(wire)) }
		Expect(tellThroughCrashes(ctx, false, arm)).To(BeNumerically(">", 30))
	})

	It("arrives once and in order when its manager is killed before and after every write", func(ctx context.Context) {
		awaitManager()
		local.StopManager()
		DeferCleanup(local.StartManager)
		arm := func(s *harness.Space, wire *harness.Tripwire) { local.StartCrashing(s, wire).CutCalls() }
		// A reply that a dying manager has not recorded is asked for again, with or without a tell.
		Expect(tellThroughCrashes(ctx, true, arm)).To(BeNumerically(">", 50))
	})

	It("arrives from two people at once, also while no manager runs", func(ctx context.Context) {
		gate := scripted.NewGate()
		s := local.Space(func(r *scripted.Request) scripted.Reply { return echoNotes(r).Behind(gate) })
		people := []user{newUser(ctx, s, "alice", editRoles), newUser(ctx, s, "bob", editRoles)}
		s.Apply(lone("t", "description: Work., agent: {tools: [TaskList]}"))
		Eventually(gate.Reached).Should(Equal(1))
		var all sync.WaitGroup
		for _, person := range people {
			all.Go(func() {
				defer GinkgoRecover()
				for i := range 4 {
					Expect(person.does(ctx, "tell", "t", fmt.Sprint("note-", person.Name, i))).To(Equal("t/main told\n"))
				}
			})
		}
		all.Wait()
		gate.Open()
		s.AwaitTask("t", v1alpha1.Completed)

		local.StopManager()
		DeferCleanup(local.StartManager)
		for _, person := range people {
			Expect(person.does(ctx, "tell", "t", "note-"+person.Name+"4", "--timeout=1ms")).To(ContainSubstring("is stored"))
		}
		local.StartManager()
		Eventually(func() string { return s.Task("t").Status.Output }).Should(HaveSuffix("note-bob4"))

		task := s.AwaitTask("t", v1alpha1.Completed)
		want, sent := "heard", map[string]int{}
		for _, tell := range task.Status.Tells {
			want += fmt.Sprint(" note-", tell.By, sent[tell.By])
			sent[tell.By]++
		}
		Expect(sent).To(Equal(map[string]int{"alice": 5, "bob": 5}))
		Expect(task.Status.Output).To(Equal(want))
		Expect(s.Model.Count()).To(Equal(4))
		Expect(v1alpha1.TellNumbers(task.Annotations)).To(Equal([]int32{9, 10}))
	})

	It("goes on with a finished workflow's files, and is not undone or repeated by Git", func(ctx context.Context) {
		s := local.Space(func(r *scripted.Request) scripted.Reply {
			if len(r.Results()) > 0 {
				return scripted.Say("Done.")
			}
			return scripted.Use("Bash", scripted.Args{"command": fmt.Sprintf("echo %d >>log", r.Turn())})
		})
		const spec = `
workspace: {retention: 1s}
agents: [{name: a, tools: [Bash]}, {name: cat, command: [cat, log]}]
tasks: [{name: code, agent: a, description: Code.}, {name: show, agent: cat, blockedBy: [code]}]`
		s.ApplyWorkflow(spec)
		generation := s.AwaitWorkflow("wf", v1alpha1.Completed).Generation
		Eventually(s.Reasons("wf")).Should(ContainElement(v1alpha1.ReasonWorkspaceReleased))
		alice := newUser(ctx, s, "alice", editRoles)
		alice.does(ctx, "tell", "wf/code", "One more change.")
		s.ApplyWorkflow(spec)
		Expect(s.AwaitTask("wf-show-r2", v1alpha1.Completed).Status.Output).To(Equal("0\n2"))
		Expect(s.AwaitWorkflow("wf", v1alpha1.Completed).Generation).To(Equal(generation))

		By("taking the annotation away and putting it back, as a sync that replaces the object may")
		told := s.Workflow("wf").Annotations["belay.dev/tell.1"]
		s.Patch(s.Workflow("wf"), "metadata: {annotations: null}")
		s.Patch(s.Workflow("wf"), fmt.Sprintf("metadata: {annotations: {belay.dev/tell.1: %q}}", told))
		Expect(alice.does(ctx, "tell", "wf/show", "Again.")).To(ContainSubstring("it is a command, so it runs from its start"))
		s.AwaitTask("wf-show-r3", v1alpha1.Completed)
		Expect(s.Workflow("wf").Status.Tells).To(HaveLen(2))
		Expect(s.Model.Count()).To(Equal(4))
	})
})
