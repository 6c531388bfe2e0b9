package plan_test

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
)

var fullQuota = plan.Problem{Reason: v1alpha1.ReasonPodRefused, Message: "exceeded quota"}

var _ = Describe("Scheduling", func() {
	It("lets work queue behind a working pool for as long as that takes", func() {
		s := newSim(Default)
		s.world.Pools = map[string]plan.Pool{"a": {Key: "pool", Problem: fullQuota, NoRoom: true}}
		s.apply(parse(`{agents: [{name: a, tasksPerPod: 1}], tasks: [{name: t0}, {name: t1}, {name: t2}, {name: t3}, {name: t4}]}`))
		for i := range 5 {
			s.wait(25 * time.Minute)
			s.finish(fmt.Sprint("t", i))
		}
		Expect(s.root()).To(Equal("Completed"))
	})

	It("lets work queue behind another pool that has the only room, and gives up when nothing works", func() {
		s := newSim(Default)
		s.world.Pools = map[string]plan.Pool{"z": {Key: "other", Problem: fullQuota, NoRoom: true}}
		s.apply(parse(`{agents: [{name: x}, {name: z}], tasks: [{name: a, agent: x, timeout: 5h}, {name: b, agent: z}]}`))
		s.wait(3 * time.Hour)
		Expect(s.task("b").Status).To(And(HaveField("Phase", v1alpha1.Pending), HaveField("Message", "exceeded quota")))
		Expect(s.last.LacksRoom).To(BeTrue())
		s.finish("a")
		s.wait(time.Hour)
		Expect(s.task("b").Status).To(And(HaveField("Reason", "StartTimeout"), HaveField("Message", HaveSuffix("exceeded quota"))))
	})

	It("gives no slot to tasks whose Pods cannot start, and asks for just one such Pod", func() {
		var tasks strings.Builder
		for i := range 10 {
			fmt.Fprintf(&tasks, "- {name: t%d, agent: typo}\n", i)
		}
		s := newSim(Default)
		s.world.Pools = map[string]plan.Pool{"typo": {Key: "broken", Problem: plan.Problem{Reason: "ErrImagePull", Message: "no such image"}}}
		s.apply(parse("agents: [{name: typo, tasksPerPod: 1}, {name: fine}]\ntasks:\n" + tasks.String() + "- {name: last, agent: fine}"))
		Expect(s.task("last").Phase).To(Equal(v1alpha1.Running))
		Expect(s.task("t9").Status.Reason).To(Equal("ErrImagePull"))
		Expect(s.last.Pods).To(Equal(map[string]int{"pool": 1, "broken": 1}))
	})

	It("asks for no Pod ahead of need while room is short", func() {
		s := start(`{agents: [{name: x}, {name: z}], tasks: [{name: a, agent: x}, {name: b, agent: z, blockedBy: [a]}]}`)
		s.world.Pools["z"] = plan.Pool{Key: "other"}
		s.world.ShortOfRoom = true
		s.settle()
		Expect(s.last.Pods).To(Equal(map[string]int{"pool": 1}))
	})

	It("starts nothing while something upstream of it runs", func() {
		s := start(`
tasks:
- {name: left}
- {name: right}
- {name: report, blockedBy: [left, right]}
- {name: teardown, blockedBy: [report]}
transitions: [{from: "*", event: failed, to: teardown}]`)
		s.fail("left")
		Expect(s.phases()).To(Equal("left Failed, report Skipped, right Running, teardown Blocked"))
		Expect(s.task("teardown").Open()).To(Equal([]string{"right-r1"}))
		s.finish("right")
		Expect(s.task("teardown").Phase).To(Equal(v1alpha1.Running))
	})
})

var _ = Describe("A clone that has failed for good", func() {
	const git = `{agents: [{name: x, tools: [Bash]}], tasks: [{name: a}], workspace: {git: {url: u, revision: `
	var s *sim
	BeforeEach(func() {
		s = start(git + `typo}}}`)
		s.world.Volume.Problem, s.world.Volume.Failed = "no such revision", true
		s.settle()
		Expect(s.root()).To(Equal("Failed WorkspaceFailed"))
		Expect(s.state.Status.Message).To(HavePrefix("no such revision"))
		s.world.Volume.Problem, s.world.Volume.Failed = "", false
	})

	It("is made again by another Pod on a retry", func() {
		Expect(s.request(v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		Expect(s.state.Scope.Workspace.Preparations).To(Equal(2))
		s.prepared()
		Expect(s.phases()).To(Equal("a Running"))
	})

	It("is made again on an edit", func() {
		s.apply(parse(git + `main}}}`))
		s.prepared()
		Expect(s.phases()).To(Equal("a Running"))
	})
})
