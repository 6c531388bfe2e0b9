package plan_test

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/plan"
)

// fanOut has one task block so many, on Pods that take one task each.
func fanOut(width int) string {
	var tasks strings.Builder
	for i := range width {
		fmt.Fprintf(&tasks, "- {name: t%d, blockedBy: [first]}\n", i)
	}
	return "agents: [{name: a, tasksPerPod: 1}]\ntasks:\n- {name: first}\n" + tasks.String()
}

var _ = Describe("The Pods asked for", func() {
	It("include the next pool's while the blocker runs, however long", func() {
		s := start(`{agents: [{name: x}, {name: z}], tasks: [{name: a, agent: x}, {name: b, agent: z, blockedBy: [a]}]}`)
		s.world.Pools["z"] = plan.Pool{Key: "other"}
		s.wait(30 * time.Minute)
		Expect(s.last.Pods).To(Equal(map[string]int{"pool": 1, "other": 1}))
	})

	It("are one for each slot while nothing is known of the tasks", func() {
		s := newSim(Default)
		s.world.Runners = nil
		s.apply(parse(`{agents: [{name: a, tasksPerPod: 1}], parallelism: 2, tasks: [{name: a}, {name: b}, {name: c}]}`))
		Expect(s.last.Pods).To(Equal(map[string]int{"pool": 2}))
	})

	It("cover a whole wave early in its blocker's run, and not for long", func() {
		s := start(fanOut(20))
		s.wait(time.Second)
		Expect(s.last.Pods).To(Equal(map[string]int{"pool": 10}))
		s.wait(10 * time.Second)
		Expect(s.last.Pods).To(Equal(map[string]int{"pool": 1}))
		s.finish("first")
		Expect(s.last.Pods).To(Equal(map[string]int{"pool": 10}))
	})

	It("leave out those that would find the work done, until a task takes longer than the others", func() {
		s := start(fanOut(4))
		s.finish("first", "t0")
		Expect(s.last.Pods).To(Equal(map[string]int{"pool": 1}))
		Expect(s.last.Wake).To(BeTemporally("<", s.world.Now.Add(time.Second)))
		s.wait(time.Second)
		Expect(s.last.Pods).To(Equal(map[string]int{"pool": 3}))
	})
})
