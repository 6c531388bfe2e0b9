package jobplan

import (
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

func TestJobPlan(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Job plan")
}

var (
	epoch         = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	first, second = Process{"uid", "pod", "first"}, Process{"uid", "pod", "second"}
	create, start = Create{Timeout: time.Hour}, Start{first}

	livePod    = &Pod{Name: "pod", Created: epoch}
	evictedPod = &Pod{Name: "pod", Created: epoch, Ended: &PodProblem{Reason: "Evicted"}}
	exitedPod  = &Pod{Name: "pod", Created: epoch, Ended: &PodProblem{Reason: "Evicted"}, Exited: true}

	killed    = PodReport{first, protocol.JobReport{Over: true}}
	cancel    = Observation{Phase: v1alpha1.Running, Pod: livePod, Cancel: true}
	stillRuns = Observation{Phase: v1alpha1.Running, Pod: livePod}
)

// later is a pause between two inputs.
type later time.Duration

func (later) apply(*step) {}

func exit(code int32) PodReport {
	return PodReport{first, protocol.JobReport{Over: true, ExitCode: &code}}
}

func launch(obstacle Obstacle) Observation {
	return Observation{Phase: v1alpha1.Pending, Launch: &Launch{obstacle, "because"}}
}

func podWaits(reason string) Observation {
	return Observation{Phase: v1alpha1.Pending, Pod: &Pod{Created: epoch, Waiting: &PodProblem{Reason: reason}}}
}

func found(phase v1alpha1.Phase, generation int64) Find {
	var find Find
	find.Status.Phase, find.Status.ObservedGeneration = phase, generation
	return find
}

// play returns the job after the inputs, and the time by then.
func play(inputs ...Input) (State, time.Time) {
	GinkgoHelper()
	state, now := State{}, epoch
	for _, input := range inputs {
		if pause, ok := input.(later); ok {
			now = now.Add(time.Duration(pause))
		}
		result, err := Step(state, input, now)
		Expect(err).NotTo(HaveOccurred())
		state = result.State
	}
	return state, now
}

var _ = DescribeTable("A job",
	func(want string, inputs ...Input) {
		state, _ := play(inputs...)
		Expect(strings.TrimSpace(string(state.Phase) + " " + state.Reason)).To(Equal(want))
		Expect(state.Ended.IsZero()).To(Equal(!state.Phase.Ended()))
	},
	Entry("completes with exit code 0", "Completed", create, start, exit(0)),
	Entry("fails with another", "Failed Error", create, start, exit(3)),
	Entry("says that it ran out of memory", "Failed OOMKilled", create, start,
		PodReport{first, protocol.JobReport{Over: true, ExitCode: new(int32(137)), OOMKilled: true}}),
	Entry("fails without a shell", "Failed StartFailed", create, start,
		PodReport{first, protocol.JobReport{Over: true, Error: "no sh"}}),
	Entry("takes no report from a second process", "Running", create, start, Start{second},
		PodReport{second, exit(0).JobReport}),
	Entry("takes no report before its start", "Pending", create, PodReport{JobReport: exit(0).JobReport}),
	Entry("keeps its first end", "Failed Error", create, start, exit(1), exit(0), StopByAgent{}),

	Entry("that has not started is stopped at once, and then cannot start", "Cancelled Stopped",
		create, StopByAgent{}, start),
	Entry("that is cancelled runs until it is dead", "Running", create, start, cancel),
	Entry("that is cancelled ends on its Pod's word", "Cancelled Cancelled", create, start, cancel, killed),
	Entry("that is cancelled ends without that in time", "Cancelled Cancelled",
		create, start, cancel, later(stopLimit), cancel),
	Entry("that is cancelled keeps an exit that came first", "Completed", create, start, cancel, exit(0)),
	Entry("keeps the first reason to stop", "Cancelled Stopped", create, start, StopByAgent{}, cancel, killed),
	Entry("ends with its task", "Cancelled TaskEnded", create, Observation{Phase: v1alpha1.Pending, TaskEnded: "x"}),
	Entry("ends with its owner", "Cancelled Orphaned", create, Observation{Phase: v1alpha1.Pending, Orphaned: "x"}),
	Entry("ends with its object", "Cancelled Deleted", create, start, ObjectDeleted{}),

	Entry("times out on its Pod's word", "Failed Timeout", create, start,
		PodReport{first, protocol.JobReport{Over: true, TimedOut: true}}),
	Entry("takes a result that an outage has held up past its timeout", "Completed",
		create, start, later(time.Hour), stillRuns, later(silenceLimit-1), stillRuns, exit(0)),
	Entry("times out without its Pod's word", "Failed Timeout",
		create, start, later(time.Hour), stillRuns, later(silenceLimit), stillRuns),

	Entry("whose Pod was told to stop waits to learn why", "Running", create, start, killed),
	Entry("whose Pod is evicted runs until it is dead", "Running",
		create, start, Observation{Phase: v1alpha1.Running, Pod: evictedPod}),
	Entry("whose Pod was evicted fails", "Failed Evicted",
		create, start, Observation{Phase: v1alpha1.Running, Pod: exitedPod}),
	Entry("whose Pod has gone fails", "Failed Deleted", create, start, Observation{Phase: v1alpha1.Running}),
	Entry("whose Pod went before the start fails", "Failed Deleted",
		create, Observation{Phase: v1alpha1.Pending, HadPod: true}),
	Entry("ignores what was seen before its start", "Running",
		create, start, Observation{Phase: v1alpha1.Pending, HadPod: true}),

	Entry("waits for a missing object", "Pending NotFound", create, launch(MissingObject)),
	Entry("waits no more once that is there", "Pending", create, launch(MissingObject), launch(NoObstacle)),
	Entry("waits for a quota", "Pending PodRefused", create, launch(PodQuota)),
	Entry("does not take its own new Job for another's", "Pending", create, launch(NameTaken)),
	Entry("waits for its name", "Pending NameTaken", create, later(UsualStart), launch(NameTaken)),
	Entry("fails on a final refusal", "Failed PodRefused", create, launch(Refused)),
	Entry("fails on settings that make no Pod", "Failed InvalidSpec", create, launch(InvalidSpec)),
	Entry("fails on an image without a name", "Failed InvalidImageName", create, podWaits("InvalidImageName")),
	Entry("says nothing of a usual start", "Pending", create, podWaits("Starting")),
	Entry("says that its Pod cannot reach the gateway", "Pending GatewayUnreachable",
		create, later(time.Minute), Observation{Phase: v1alpha1.Pending, Pod: livePod}),
	Entry("that never starts fails with its last reason", "Failed Unschedulable",
		create, podWaits("Unschedulable"), later(startLimit), podWaits("Unschedulable")),
	Entry("waits to start for no longer than its timeout", "Failed StartTimeout",
		Create{time.Minute}, later(UsualStart), podWaits("Starting"), later(time.Minute), podWaits("Starting")),
	Entry("waits for its object", "Pending", create, later(startLimit-1), ObjectAwaited{}),
	Entry("waits for its object only so long", "Failed StartTimeout", create, later(startLimit), ObjectAwaited{}),
	Entry("fails if its object is refused", "Failed Refused", create, ObjectRefused{}),

	Entry("that is found new may run", "Pending", found(v1alpha1.Pending, -1)),
	Entry("that is found ended stays so", "Completed", found(v1alpha1.Completed, 1)),
	Entry("that is found with a status is not run", "Failed JournalLost", found(v1alpha1.Pending, 1)),
	Entry("that is found and is an agent's is not run", "Failed JournalLost", Find{OfAgent: true}),
	Entry("that is found orphaned is not run", "Cancelled Orphaned", Find{OfAgent: true, Orphaned: "x"}),
	Entry("that is found restored is not run", "Failed Restored", Find{Restored: "x"}),
)

var _ = Describe("Step", func() {
	It("refuses a transition that the table lacks, and changes nothing", func() {
		running, now := play(create, start)
		result, err := Step(running, create, now)
		Expect(err).To(MatchError(ErrTransition))
		Expect(result).To(Equal(Result{State: running}))
	})

	It("keeps the end of a long output, and hands over the whole once", func() {
		running, now := play(create, start)
		report := exit(0)
		report.Output, report.Dropped = strings.Repeat("x", protocol.JobTail+5), 7
		result, err := Step(running, report, now)
		Expect(err).NotTo(HaveOccurred())
		Expect(result.State).To(And(HaveField("Output", HaveLen(protocol.JobTail)), HaveField("Dropped", int64(12))))
		Expect(result.FinalOutput).To(HaveValue(Equal("[the first 7 bytes are left out]\n" + report.Output)))
	})

	It("starts a job at most once and makes only the table's transitions, in any order of inputs", func() {
		inputs := []Input{start, Start{second}, exit(0), exit(1), killed, StopByAgent{}, ObjectRefused{},
			ObjectDeleted{}, PodReport{first, protocol.JobReport{Over: true, TimedOut: true}}, cancel, stillRuns,
			Observation{Phase: v1alpha1.Running}, launch(Refused), Observation{Phase: v1alpha1.Pending, HadPod: true}}
		var made []Transition
		var explore func(state State, now time.Time, outputs, depth int)
		explore = func(state State, now time.Time, outputs, depth int) {
			if state.Phase.Ended() {
				Expect(outputs).To(Equal(1))
			}
			if state.Phase.Ended() || depth == 0 {
				return
			}
			for _, input := range inputs {
				result, err := Step(state, input, now)
				Expect(err).NotTo(HaveOccurred())
				Expect(state.Process).To(BeElementOf(Process{}, result.State.Process))
				if result.Transition != nil && !slices.Contains(made, *result.Transition) {
					made = append(made, *result.Transition)
				}
				count := outputs
				if result.FinalOutput != nil {
					count++
				}
				explore(result.State, now.Add(30*time.Minute), count, depth-1)
			}
		}
		created, now := play(create)
		explore(created, now, 0, 5)
		Expect(made).To(ConsistOf(slices.DeleteFunc(slices.Clone(transitions), func(t Transition) bool {
			return t.From == unknown
		})))
	})
})

var _ = DescribeTable("A job waits for a quota",
	func(want bool, inputs ...Input) {
		state, _ := play(inputs...)
		Expect(state.WaitsForQuota).To(Equal(want))
	},
	Entry("once that refuses its Pod", true, create, launch(PodQuota)),
	Entry("while there is room but no Pod yet", true, create, launch(PodQuota), launch(NoObstacle)),
	Entry("until it has a Pod", false, create, launch(PodQuota), podWaits("Starting")),
	Entry("until it ends", false, create, launch(PodQuota), StopByAgent{}),
	Entry("and not for other refusals", false, create, launch(RefusedForNow)),
)

var _ = DescribeTable("A job's Pod",
	func(want bool, seen Observation, inputs ...Input) {
		state, now := play(inputs...)
		keep, _ := KeepPod(state, seen, now)
		Expect(keep).To(Equal(want))
	},
	Entry("stays while it runs", true, stillRuns, create, start),
	Entry("goes to stop the command", false, cancel, create, start, cancel),
	Entry("is left to see to the timeout", true, stillRuns, create, start, later(time.Hour), stillRuns),
	Entry("stays for its log", true, Observation{Pod: &Pod{Finished: true}}, create, start, exit(1), later(logTime-1)),
	Entry("goes after an hour", false, Observation{Pod: &Pod{Finished: true}}, create, start, exit(1), later(logTime)),
	Entry("goes sooner if a sidecar runs on", false, stillRuns, create, start, exit(1), later(sidecarTime)),
	Entry("goes with the task", false, Observation{Pod: livePod, TaskEnded: "x"}, create, start, exit(0)),
)

var _ = DescribeTable("A job needs a Pod",
	func(want bool, seen Observation, inputs ...Input) {
		state, now := play(inputs...)
		Expect(NeedsPod(state, seen, now)).To(Equal(want))
	},
	Entry("while it has none", true, Observation{}, create),
	Entry("unless it is cancelled", false, Observation{Cancel: true}, create),
	Entry("unless it has had one", false, Observation{HadPod: true}, create),
	Entry("unless it has started", false, Observation{}, create, start),
)
