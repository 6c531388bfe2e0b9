package bench

import (
	"context"
	"encoding/json"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

// fanOut returns a workflow that judges so many tickets, and sums them up.
func fanOut(items int) v1alpha1.AgentWorkflowSpec {
	var tickets []string
	for i := range items {
		tickets = append(tickets, fmt.Sprint("ticket ", i))
	}
	list, err := json.Marshal(tickets)
	Expect(err).NotTo(HaveOccurred())
	spec := workflow(chain(2))
	spec.Inputs = map[string]v1alpha1.Text{"tickets": v1alpha1.Text(list)}
	spec.Tasks[0].ForEach = &v1alpha1.ForEach{Input: "tickets"}
	return spec
}

var _ = DescribeTable("scale: forEach", func(ctx context.Context, items int) {
	s := cluster.Space(instant, scripted.Options{ForgetContent: true})
	var writes, cpu []float64
	seconds := median(func() float64 {
		wrote, used := apiWrites(ctx), metric(ctx, "process_cpu_seconds_total")
		took := launch(ctx, s, 1, fanOut(items))()
		awaitEvents(s, "w0")
		writes = append(writes, apiWrites(ctx)-wrote)
		cpu = append(cpu, metric(ctx, "process_cpu_seconds_total")-used)
		tidy(ctx, s)
		Expect(s.Client.DeleteAllOf(ctx, &corev1.Event{}, client.InNamespace(s.Name))).To(Succeed())
		return took.Seconds()
	})
	Expect(s.Model.Count()).To(Equal(*runs * (items + 1)))
	count := float64(items)
	report(fmt.Sprintf("forEach over %d items", items), "%.1f ms, %.1f API writes and %.1f ms of manager CPU an item",
		1000*seconds/count, quantile(writes, 0.5)/count, 1000*quantile(cpu, 0.5)/count)
}, Entry("100", 100), Entry("1000", 1000))
