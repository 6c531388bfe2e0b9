package plan_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
)

// BenchmarkFanOut has the planner take each item's result in a pass of its own.
func BenchmarkFanOut(b *testing.B) {
	for _, count := range []int{100, 1000} {
		spec := v1alpha1.AgentWorkflowSpec{
			Agents: []v1alpha1.NamedAgent{{Name: "a"}},
			Inputs: map[string]v1alpha1.Text{"list": v1alpha1.Text(asJSON(make([]int, count)))},
			Tasks:  []v1alpha1.WorkflowTask{{Name: "t", Description: "Do it.", ForEach: &v1alpha1.ForEach{Input: "list"}}},
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				s := newSim(NewWithT(b))
				s.apply(spec)
				b.StartTimer()
				for _, item := range s.items("t") {
					finish := protocol.Request{Finish: &protocol.Finish{}}
					s.world.Inbox = []plan.Request{{Run: item.Attempt.RunID, Request: finish}}
					s.Expect(s.state.Decide(s.world)).Error().NotTo(HaveOccurred())
				}
				s.Expect(s.root()).To(Equal("Completed"))
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*count), "µs/item")
		})
	}
}
