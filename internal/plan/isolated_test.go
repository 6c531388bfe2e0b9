package plan_test

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
)

const isolatedAgents = `
workspace: {isolated: true, git: {url: "https://example.com/r.git"}}
agents: [{name: coder, tools: [Bash, TaskCreate]}, {name: script, command: [make]}, {name: reader, tools: [Read]}]
`

// startIsolated applies a workflow whose clone gives the files "first". It has six runners, and one that merges.
func startIsolated(g Gomega, text string) *sim {
	s := newSim(g)
	s.world.Volume = plan.Volume{FirstHead: "first"}
	s.world.Runners = []plan.Runner{{Name: "merge", UID: "merge", Pool: "merge", Connected: true}}
	for i := range 6 {
		name := fmt.Sprint("pod", i)
		s.world.Runners = append(s.world.Runners, plan.Runner{Name: name, UID: types.UID(name), Pool: "pool", Connected: true})
	}
	s.apply(parse(isolatedAgents + text))
	s.Expect(s.state.FilesLeased()).To(BeFalse(), "nothing may start before the first head is there")
	s.prepared()
	return s
}

func (s *sim) head() string { return s.state.Scope.Workspace.Head.ID }

func (s *sim) handIn(id, files string) {
	s.ask(id, protocol.Request{Finish: &protocol.Finish{Output: "output of " + id, Files: files}})
}

func (s *sim) merged(id string, result protocol.Merged) {
	s.ExpectWithOffset(1, s.assignment(id).Merge).NotTo(BeNil(), "%s must be merging", id)
	s.ask(id, protocol.Request{Key: protocol.MergedKey(s.task(id).Attempt.Lease.ID), Merged: &result})
}

func (s *sim) conflictOfB(files string) {
	s.merged("b", protocol.Merged{Files: files, Conflict: &protocol.Conflict{Paths: []string{"a.go"}}})
}

// copyOf returns a task's copy as the gateway hands it over.
func (s *sim) copyOf(id string) protocol.Copy {
	a := s.assignment(id)
	own := *a.Copy
	for _, run := range slices.Backward(append([]string{a.RunID}, own.EarlierRuns...)) {
		for _, mark := range s.world.Past.Marks {
			if mark.Run == run {
				own.Files = cmp.Or(mark.Checkpoint, own.Files)
			}
		}
	}
	own.EarlierRuns = nil
	return own
}

// replaceRunner kills the Pod that has a task's lease, and brings another.
func (s *sim) replaceRunner(id string) {
	i := slices.IndexFunc(s.world.Runners, func(r plan.Runner) bool { return r.UID == s.task(id).Attempt.Lease.PodUID })
	s.world.Runners[i].UID += "+"
	s.settle()
}

var _ = Describe("An isolated workspace", func() {
	const pair = `
tasks:
- {name: a, agent: coder}
- {name: b, agent: coder}
- {name: test, agent: reader, blockedBy: [a, b]}`
	const withCommand = `tasks: [{name: a, agent: coder}, {name: b, agent: script, retries: %d}]`

	It("takes the first task's files as they are, and merges those of the second", func() {
		s := startIsolated(Default, pair)
		Expect(s.copyOf("a")).To(Equal(protocol.Copy{Base: "first", Files: "first"}))
		Expect(s.task("a").Attempt.Lease.Pod).NotTo(Equal(s.task("b").Attempt.Lease.Pod))
		Expect(s.last.Pods).To(HaveKeyWithValue("merge", 1))
		s.handIn("a", "A")
		Expect(s.head()).To(Equal("A"))

		s.handIn("b", "B")
		Expect(s.task("b").Status.Reason).To(Equal(v1alpha1.ReasonMerging))
		Expect(s.task("b").Attempt.Lease.Pod).To(Equal("merge"))
		Expect(s.assignment("b").Merge).To(Equal(&protocol.Merge{Base: "first", Head: "A", Files: "B"}))
		Expect(s.phases()).To(Equal("a Completed, b Running, test Blocked"))
		s.merged("b", protocol.Merged{Files: "AB"})
		Expect(s.copyOf("test")).To(Equal(protocol.Copy{Base: "AB", Files: "AB"}))
		Expect(s.last.Pods).NotTo(HaveKey("merge"))

		s.handIn("test", "forged")
		Expect(s.root()).To(Equal("Completed"))
		Expect(s.world.Past.Versions()).To(Equal(protocol.Versions{Before: "first", After: "AB"}))
		Expect(s.world.Past.VersionsOf("b-r1")).To(Equal(protocol.Versions{Before: "A", After: "AB"}))
	})

	It("merges one task at a time, and a changed repository even into a head that has not moved", func() {
		s := startIsolated(Default, pair)
		s.ask("b", protocol.Request{Finish: &protocol.Finish{Files: "B", Repository: true}})
		s.handIn("a", "A")
		Expect(s.head()).To(Equal("first"))
		Expect(s.task("a").Attempt.Lease).To(BeZero())
		s.merged("b", protocol.Merged{Files: "B2"})
		Expect(s.assignment("a").Merge).To(Equal(&protocol.Merge{Base: "first", Head: "B2", Files: "A"}))
	})

	It("takes a merge only from its own lease, and does it again if its Pod is lost", func() {
		s := startIsolated(Default, pair)
		s.handIn("a", "A")
		s.handIn("b", "B")
		lost := s.task("b").Attempt.Lease.ID
		s.replaceRunner("b")
		s.ask("b", protocol.Request{Key: protocol.MergedKey(lost), Merged: &protocol.Merged{Files: "stale"}})
		Expect(s.head()).To(Equal("A"))
		s.merged("b", protocol.Merged{Files: "AB"})
		Expect(s.head()).To(Equal("AB"))
	})

	It("sends the agent back three times for a conflict, and then fails with its files kept", func() {
		s := startIsolated(Default, pair)
		s.handIn("a", "A")
		finish := protocol.Request{Finish: &protocol.Finish{Files: "B", Repository: true}}
		for i := range 3 {
			run := s.task("b").Attempt.RunID
			s.save("b", 1, "old")
			s.ask("b", finish)
			s.conflictOfB(fmt.Sprint("marked", i))
			Expect(s.assignment("b").From).To(Equal(&protocol.Origin{RunID: run}))
			Expect(s.copyOf("b")).To(Equal(protocol.Copy{Base: "A", Files: fmt.Sprint("marked", i),
				Conflict: &protocol.Conflict{ID: run, Paths: []string{"a.go"}}}))
			Expect(s.task("b").Result).To(BeZero())
		}
		s.ask("b", finish)
		s.conflictOfB("marked")
		Expect(s.task("b").Status).To(And(HaveField("Phase", v1alpha1.Failed), HaveField("Reason", v1alpha1.ReasonMergeConflict)))
		Expect(s.events("b")).To(ContainElements("MergeConflict", "MergeConflict", "MergeConflict"))
		Expect(s.head()).To(Equal("A"))
		Expect(s.world.Past.VersionsOf("b-r1").After).To(Equal("B"))
	})

	It("fails a command for a conflict, and starts its retries from the head", func() {
		s := startIsolated(Default, fmt.Sprintf(withCommand, 1))
		s.handIn("a", "A")
		s.save("b", 1, "B")
		s.handIn("b", "B")
		s.conflictOfB("marked")
		Expect(s.task("b").Status.Message).To(ContainSubstring("MergeConflict: its changes conflict with those of other tasks in a.go"))
		s.wait(time.Minute)
		Expect(s.copyOf("b")).To(Equal(protocol.Copy{Base: "A", Files: "A"}))
	})

	It("keeps the files of a command that has failed for a conflict, and retries it from the head", func() {
		s := startIsolated(Default, fmt.Sprintf(withCommand, 0))
		s.handIn("a", "A")
		s.handIn("b", "B")
		s.conflictOfB("marked")
		Expect(s.task("b").Status.Reason).To(Equal(v1alpha1.ReasonMergeConflict))
		Expect(s.head()).To(Equal("A"))
		Expect(s.world.Past.VersionsOf("b-r1")).To(Equal(protocol.Versions{Before: "first", After: "B"}))
		Expect(s.request(v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		Expect(s.copyOf("b")).To(Equal(protocol.Copy{Base: "A", Files: "A"}))
	})

	It("leaves the head alone when a task fails, and has each retry go on with its copy", func() {
		s := startIsolated(Default, fmt.Sprintf(withCommand, 1))
		s.save("b", 1, "half")
		s.fail("b")
		s.handIn("a", "A")
		s.wait(time.Minute)
		Expect(s.copyOf("b")).To(Equal(protocol.Copy{Base: "first", Files: "half"}))
		s.fail("b")
		Expect(s.head()).To(Equal("A"))
		Expect(s.world.Past.VersionsOf("b-r1").After).To(Equal("half"))
		Expect(s.request(v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		Expect(s.copyOf("b")).To(Equal(protocol.Copy{Base: "first", Files: "half"}))
	})

	It("starts an edited task from the head, and refuses an edit of isolated", func() {
		s := startIsolated(Default, pair)
		s.save("b", 1, "half")
		s.handIn("a", "A")
		spec := parse(isolatedAgents + pair)
		spec.Tasks[1].Description = "Do it better."
		s.apply(spec)
		Expect(s.copyOf("b")).To(Equal(protocol.Copy{Base: "A", Files: "A"}))
		spec.Workspace.Isolated = false
		s.apply(spec)
		Expect(s.state.Status.Message).To(ContainSubstring("workspace.isolated cannot be changed"))
	})

	It("refuses tasksPerPod for an agent with files", func() {
		spec := parse(isolatedAgents + pair)
		spec.Agents[2].TasksPerPod = 2
		s := newSim(Default)
		s.apply(spec)
		Expect(s.state.Status.Message).To(ContainSubstring(`agent "reader" has tasksPerPod: 2`))
	})

	It("merges a task after those that it created", func() {
		s := startIsolated(Default, `tasks: [{name: a, agent: coder}]`)
		s.ask("a", protocol.Request{TaskCreate: &protocol.TaskCreate{Subject: "part", Description: "part"}})
		s.handIn("a", "A")
		Expect(s.copyOf("1")).To(Equal(protocol.Copy{Base: "first", Files: "first"}))
		s.handIn("1", "part")
		Expect(s.assignment("a").Merge).To(Equal(&protocol.Merge{Base: "first", Head: "part", Files: "A"}))
	})

	It("names the files that a person was asked about, whatever has arrived since", func() {
		s := startIsolated(Default, `tasks: [{name: a, agent: coder}, {name: b, agent: coder}, {name: ok, human: true, blockedBy: [a]}]`)
		s.handIn("a", "A")
		s.handIn("b", "B")
		s.merged("b", protocol.Merged{Files: "AB"})
		s.answer("ok", v1alpha1.Answer{Outcome: plan.Approved})
		Expect(s.state.HeadAfter([]*plan.Round{s.task("ok")})).To(Equal("A"))
		Expect(s.state.HeadAfter([]*plan.Round{s.task("b"), s.task("ok")})).To(Equal("AB"))
	})

	It("finishes a merge before a cancel, unless its Pod cannot start", func() {
		s := startIsolated(Default, pair)
		s.handIn("a", "A")
		s.handIn("b", "B")
		s.world.Cancel = true
		s.settle()
		s.merged("b", protocol.Merged{Files: "AB"})
		Expect(s.phases()).To(Equal("a Completed, b Completed, test Cancelled"))

		s = startIsolated(Default, pair)
		s.world.Runners = s.world.Runners[1:]
		s.world.Pools[plan.MergePool] = plan.Pool{Key: "merge", Problem: plan.Problem{Reason: "PodRefused", Message: "no"}}
		s.handIn("a", "A")
		s.handIn("b", "B")
		Expect(s.root()).To(Equal("Running PodRefused"))
		s.world.Cancel = true
		s.settle()
		Expect(s.phases()).To(Equal("a Completed, b Cancelled, test Cancelled"))
	})

	It("fails a merge that takes an hour, and hands the same copy in again after a retry", func() {
		s := startIsolated(Default, pair)
		s.handIn("a", "A")
		s.save("b", 1, "B")
		s.handIn("b", "B")
		s.wait(time.Hour)
		Expect(s.task("b").Status.Reason).To(Equal(v1alpha1.ReasonMergeFailed))
		Expect(s.request(v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		Expect(s.assignment("b").From).NotTo(BeNil())
		Expect(s.copyOf("b")).To(Equal(protocol.Copy{Base: "first", Files: "B"}))
	})

	It("shows StoreFull, and stops the task's clock for up to a day", func() {
		s := startIsolated(Default, pair)
		s.handIn("a", "A")
		full := protocol.Request{StoreWait: &protocol.StoreWait{Message: "no room", Full: true}}
		s.ask("b", full)
		s.wait(23 * time.Hour)
		Expect(s.root()).To(Equal("Running StoreFull"))
		s.ask("b", protocol.Request{StoreWait: &protocol.StoreWait{}})
		s.wait(time.Minute)
		Expect(s.root()).To(Equal("Running"))
		s.ask("b", full)
		s.wait(time.Hour)
		Expect(s.task("b").Status).To(And(HaveField("Phase", v1alpha1.Failed), HaveField("Reason", v1alpha1.ReasonStoreFull)))
	})

	It("rewinds the head and the copy to a turn, and leaves a task alone that has seen nothing of what is undone", func() {
		s := startIsolated(Default, pair)
		s.save("a", 1, "one")
		s.save("a", 2, "two")
		s.handIn("a", "A")
		Expect(s.request(v1alpha1.ActionRewind, "a", 2)).To(BeEmpty())
		Expect(s.head()).To(Equal("first"))
		Expect(s.copyOf("a")).To(Equal(protocol.Copy{Base: "first", Files: "one"}))
		Expect(s.phases()).To(Equal("a/2 Running, b Running, test Blocked"))
		Expect(s.state.Scope.Workspace.Preparing).To(BeFalse())
	})

	It("merges again if a rewind has changed the head under a merge", func() {
		s := startIsolated(Default, pair)
		s.handIn("a", "A")
		s.handIn("b", "B")
		Expect(s.request(v1alpha1.ActionRewind, "a", 0)).To(BeEmpty())
		s.merged("b", protocol.Merged{Files: "AB"})
		Expect(s.head()).To(Equal("B"))
	})
})
