package plan_test

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

var _ = Describe("A shared workspace", func() {
	const chain = `
agents: [{name: x, tools: [Bash]}]
tasks: [{name: a}, {name: b, blockedBy: [a]}]
`
	workspace := func(s *sim) statelog.Workspace { return s.state.Scope.Workspace }
	said := func(s *sim, reason string) (messages []string) {
		for _, event := range s.told {
			if event.Reason == reason {
				messages = append(messages, event.Message)
			}
		}
		return messages
	}
	// inSecondTask has the first task completed, and the second past its first turn.
	inSecondTask := func(spec string) *sim {
		s := start(spec)
		s.write("a", 1)
		s.save("a", 1, "after a")
		s.finish("a")
		s.save("b", 0, "before b")
		s.write("b", 1)
		s.save("b", 1, "after turn 1")
		return s
	}
	fill := func(s *sim) {
		s.newRunner()
		s.prepared()
	}

	Describe("whose node is lost", func() {
		It("goes on from the last checkpoint, and gives up the old claim", func() {
			s := inSecondTask(chain)
			s.loseNode()
			Expect(workspace(s)).To(And(HaveField("Moves", 1), HaveField("Checkpoint", "after turn 1"),
				HaveField("Move.Node", "node"), HaveField("Kept", BeNil())))
			Expect(s.state.Status.Message).To(ContainSubstring("filling a new volume with the workspace's files, since node"))
			fill(s)
			Expect(s.phases()).To(Equal("a Completed, b Running"))
			Expect(s.assignment("b").LostFiles).To(BeNil())
		})

		It("keeps away from each node that it has left, until a task has run", func() {
			s := inSecondTask(chain)
			s.loseNode()
			s.world.Volume.NodeFault = plan.NodeFault{Node: "neighbour", Message: "neighbour has stopped answering"}
			s.settle()
			Expect(workspace(s).Move.FaultyNodes()).To(Equal([]string{"node", "neighbour"}))
			fill(s)
			Expect(workspace(s).Move.FaultyNodes()).To(BeEmpty())
		})

		It("tells the task of the turn that was not stored, and keeps the old claim", func() {
			s := inSecondTask(chain)
			s.write("b", 2)
			s.loseNode()
			fill(s)
			Expect(s.assignment("b").LostFiles).To(Equal(&protocol.LostFiles{Move: 1, Turn: 2}))
			Expect(workspace(s).KeptClaims()).To(Equal([]int{0}))
			Expect(said(s, "WorkspaceMoved")).To(ConsistOf(ContainSubstring("lost: what b-r1 wrote in turn 2")))

			By("losing nothing more in a second move")
			s.loseNode()
			fill(s)
			Expect(s.assignment("b").LostFiles.Move).To(Equal(1))
			Expect(workspace(s)).To(And(HaveField("Moves", 2), HaveField("Checkpoint", "after turn 1")))
			Expect(workspace(s).KeptClaims()).To(Equal([]int{0}))

			By("telling a retry too, but not a rewind to before that turn")
			s.fail("b")
			s.request(v1alpha1.ActionRetry, "", 0)
			Expect(s.assignment("b").LostFiles).To(HaveField("Turn", BeEquivalentTo(2)))
			Expect(s.request(v1alpha1.ActionRewind, "b", 2)).To(BeEmpty())
			s.prepared()
			Expect(s.assignment("b").LostFiles).To(BeNil())
		})

		It("tells of what a background job wrote, and waits for a job that lives", func() {
			s := inSecondTask(chain)
			s.noteWrite(plan.JobChanged, "b", 0)
			s.volumeBusy = true
			s.loseNode()
			Expect(workspace(s).Moves).To(BeZero())
			Expect(s.state.Status.Message).To(ContainSubstring("moves once no task or job uses its volume"))
			s.volumeBusy = false
			s.settle()
			fill(s)
			Expect(s.assignment("b").LostFiles).To(Equal(&protocol.LostFiles{Move: 1, Jobs: true}))
		})

		It("does not take a sibling's checkpoint for one that has a call which was still running", func() {
			s := start(`{agents: [{name: x, tools: [Bash]}], tasks: [{name: a}, {name: b}]}`)
			s.write("a", 1)
			s.save("b", 0, "during the call")
			s.loseNode()
			fill(s)
			Expect(s.assignment("a").LostFiles).To(HaveField("Turn", BeEquivalentTo(1)))
			Expect(s.assignment("b").LostFiles).To(BeNil())
		})

		It("runs a command again on the files that it first had", func() {
			s := start(`{agents: [{name: x, command: [run]}], tasks: [{name: a}]}`)
			s.save("a", 0, "before a")
			s.loseNode()
			Expect(workspace(s).Checkpoint).To(Equal("before a"))
			Expect(said(s, "WorkspaceMoved")).To(ConsistOf(ContainSubstring("what the command of a-r1 wrote")))
		})

		It("clones again if no task has saved anything", func() {
			s := start(chain + "workspace: {git: {url: 'https://example.com/r.git'}}")
			s.prepared()
			s.loseNode()
			Expect(workspace(s)).To(And(HaveField("Moves", 1), HaveField("Preparing", true), HaveField("Checkpoint", "")))
		})

		It("keeps its commit if its agents only read, since the first saves the clone", func() {
			s := start(strings.Replace(chain, "Bash", "Read", 1) + "workspace: {git: {url: 'https://example.com/r.git'}}")
			s.prepared()
			Expect(s.assignment("a").Checkpoints).To(BeTrue())
			s.save("a", 0, "the clone")
			s.finish("a")
			Expect(s.assignment("b").Checkpoints).To(BeFalse())
			s.loseNode()
			Expect(workspace(s)).To(And(HaveField("Moves", 1), HaveField("Checkpoint", "the clone")))
		})

		It("keeps the old claim for what a task wrote before an edit made it a person's", func() {
			s := inSecondTask(chain)
			s.write("b", 2)
			s.apply(parse(strings.Replace(chain, "{name: b,", "{name: c}, {name: b, human: true,", 1)))
			s.loseNode()
			Expect(workspace(s).KeptClaims()).To(ConsistOf(0))
		})

		DescribeTable("stays, and says why", func(spec, why string, then func(s *sim)) {
			s := inSecondTask(spec)
			then(s)
			s.loseNode()
			Expect(workspace(s).Moves).To(BeZero())
			Expect(s.root()).To(Equal("Running WorkspaceUnavailable"))
			Expect(s.state.Status.Message).To(ContainSubstring(why))
			s.world.Volume.NodeFault = plan.NodeFault{}
			s.newRunner()
			Expect(s.root()).To(Equal("Running"))
			Expect(workspace(s).Lag).To(BeEmpty())
		},
			Entry("on a user's claim", chain+"workspace: {claimName: mine}", "no checkpoints", func(*sim) {}),
			Entry("without checkpoints", chain+"workspace: {checkpoints: false}", "no checkpoints", func(*sim) {}),
			Entry("after a checkpoint that failed", chain, "store lacks", func(s *sim) { s.save("b", 2, "") }),
			Entry("with checkpoints only from before the store", chain, "store lacks", func(s *sim) {
				for i := range s.world.Past.Marks {
					s.world.Past.Marks[i].OnVolume = s.world.Past.Marks[i].Kind == plan.FilesSaved
				}
			}))

		It("stays if a task has finished with files that the store lacks", func() {
			s := start(chain)
			s.save("a", 0, "empty")
			s.write("a", 1)
			s.finish("a")
			s.loseNode()
			Expect(workspace(s).Moves).To(BeZero())
			Expect(said(s, "WorkspaceKept")).To(ConsistOf(ContainSubstring("files that a-r1 has finished with")))
		})

		It("does not move for ever", func() {
			s := inSecondTask(chain)
			for range 5 {
				s.loseNode()
			}
			Expect(workspace(s).Moves).To(Equal(3))
			Expect(s.state.Status.Message).To(ContainSubstring("3 times in vain"))
		})

		It("can be rewound to before the move", func() {
			s := inSecondTask(chain)
			s.loseNode()
			fill(s)
			s.save("b", 2, "after turn 2")
			s.finish("b")
			Expect(s.request(v1alpha1.ActionRewind, "b", 0)).To(BeEmpty())
			Expect(workspace(s)).To(And(HaveField("Moves", 1), HaveField("Checkpoint", "before b")))
		})
	})

	Describe("whose node cannot take the next Pod", func() {
		const twoPools = `
agents: [{name: x, tools: [Bash]}, {name: gpu, tools: [Bash]}]
tasks: [{name: a, agent: x}, {name: b, agent: gpu}]`
		misplaced := func() *sim {
			s := newSim(Default)
			s.world.Pools = map[string]plan.Pool{"gpu": {Key: "gpu", NoRoom: true, Misplaced: "it needs another node",
				Problem: plan.Problem{Reason: "Unschedulable"}}}
			s.apply(parse(twoPools))
			s.write("a", 1)
			return s
		}

		It("moves once the tasks on it have ended, to where the waiting agent can run", func() {
			s := misplaced()
			s.save("a", 1, "after a")
			s.wait(2 * time.Hour / 3)
			Expect(workspace(s).Moves).To(BeZero())
			s.finish("a")
			Expect(workspace(s)).To(And(HaveField("Moves", 1), HaveField("Checkpoint", "after a")))
			Expect(s.last.WorkspaceFor).To(Equal("gpu"))
			Expect(s.last.Pods).To(BeEmpty())

			s.world.Volume.Filling = true
			s.settle()
			Expect(s.last.Pods).To(Equal(map[string]int{"gpu": 1}))
		})

		It("waits a minute before that may cost a turn", func() {
			s := misplaced()
			s.world.Runners = nil
			s.settle()
			s.wait(50 * time.Second)
			Expect(workspace(s).Moves).To(BeZero())
			s.wait(20 * time.Second)
			Expect(workspace(s).KeptClaims()).To(Equal([]int{0}))
		})
	})

	Describe("past its retention", func() {
		const kept = chain + "workspace: {retention: 1h}"

		DescribeTable("is given up, and comes back", func(goOn func(s *sim), checkpoint string) {
			s := inSecondTask(kept)
			s.fail("b")
			s.wait(59 * time.Minute)
			Expect(workspace(s).Moves).To(BeZero())
			s.wait(time.Minute)
			Expect(said(s, "WorkspaceReleased")).To(HaveLen(1))
			Expect(workspace(s).UID).To(BeEmpty())

			goOn(s)
			Expect(workspace(s)).To(And(HaveField("Preparing", true), HaveField("Checkpoint", checkpoint)))
			s.prepared()
			Expect(s.phases()).To(Equal("a Completed, b/2 Running"))
		},
			Entry("for a retry", func(s *sim) { s.request(v1alpha1.ActionRetry, "", 0) }, "after turn 1"),
			Entry("for a rewind", func(s *sim) { s.request(v1alpha1.ActionRewind, "b", 0) }, "before b"),
			Entry("for an edit", func(s *sim) {
				spec := parse(kept)
				spec.Tasks[1].Description = "New."
				s.apply(spec)
			}, "after turn 1"))

		DescribeTable("stays", func(events int, then func(s *sim)) {
			s := inSecondTask(kept)
			then(s)
			s.fail("b")
			s.wait(2 * time.Hour)
			s.wait(time.Hour)
			Expect(workspace(s).Moves).To(BeZero())
			Expect(said(s, "WorkspaceKept")).To(HaveLen(events))
		},
			Entry("while it is mounted", 0, func(s *sim) { s.volumeBusy = true }),
			Entry("if the store lacks a turn", 1, func(s *sim) { s.write("b", 2) }),
			Entry("if the last checkpoint has failed", 1, func(s *sim) { s.save("b", 2, "") }),
			Entry("if the store is damaged", 1, func(s *sim) { s.damage = "a pack is damaged" }),
			Entry("if it has an earlier release's checkpoints", 1, func(s *sim) { s.world.Past.Marks[0].OnVolume = true }))

		DescribeTable("has the installation's by default", func(spec string, moves int, deleted bool) {
			s := inSecondTask(chain + spec)
			s.world.Volume.DefaultRetention = "1m"
			s.finish("b")
			s.world.Now = s.world.Now.Add(time.Minute)
			s.pass()
			s.pass()
			Expect(workspace(s).Moves).To(Equal(moves))
			Expect(s.last.DeleteVolume).To(Equal(deleted))
		},
			Entry("if it sets none", "", 1, false),
			Entry("but not over its own", "workspace: {retention: 1h}", 0, false),
			Entry("but not on a user's claim", "workspace: {claimName: mine}", 0, false),
			Entry("but not without checkpoints", "workspace: {checkpoints: false}", 0, false),
			Entry("and keeps to its own without checkpoints", "workspace: {checkpoints: false, retention: 1s}", 0, true))
	})

	Describe("whose claim is deleted", func() {
		It("lets the running task end, and comes back from the store for the next", func() {
			s := start(chain)
			s.world.Volume.UID = ""
			s.write("a", 1)
			s.save("a", 1, "after a")
			s.finish("a")
			s.prepared()
			Expect(s.phases()).To(Equal("a Completed, b Running"))
			Expect(workspace(s)).To(And(HaveField("Moves", 1), HaveField("Checkpoint", "after a")))
		})

		It("is lost if the store is behind, but can be rewound to what the store has", func() {
			s := inSecondTask(chain)
			s.save("b", 2, "")
			s.world.Volume.UID, s.world.Runners = "", nil
			s.settle()
			Expect(s.root()).To(Equal("Failed WorkspaceLost"))
			Expect(s.request(v1alpha1.ActionRewind, "b", 2)).To(BeEmpty())
			fill(s)
			Expect(s.phases()).To(Equal("a Completed, b/2 Running"))
			Expect(workspace(s)).To(And(HaveField("Moves", 1), HaveField("Checkpoint", "after turn 1")))
		})
	})
})
