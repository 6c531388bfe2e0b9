package bench

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

const mebibyte = 1 << 20

func managerMemory(ctx context.Context) float64 {
	return metric(ctx, "process_resident_memory_bytes") / mebibyte
}

func apiWrites(ctx context.Context) float64 {
	return metric(ctx, `rest_client_requests_total\{.*method="(POST|PUT|PATCH|DELETE)"`)
}

// callRate returns calls a second, from the first call to the last.
func callRate(calls []scripted.Call) float64 {
	return float64(len(calls)-1) / calls[len(calls)-1].Start.Sub(calls[0].Start).Seconds()
}

func awaitEvents(s *harness.Space, workflow string) {
	Eventually(s.Reasons(workflow)).WithPolling(time.Second).Should(ContainElement("Completed"))
}

var _ = Describe("scale:", func() {
	It("turns", func(ctx context.Context) {
		s := cluster.Space(looping(glob, 20), scripted.Options{ForgetContent: true})
		spec := workflow(independent(50), "Glob")
		spec.Parallelism = 50
		report("50 agents at once", "%.0f turns a second", median(func() float64 { _, calls := run(ctx, s, 1, spec); return callRate(calls) }))
	})

	It("rate limit", func(ctx context.Context) {
		const limit = 600
		s := cluster.Space(looping(glob, 7), scripted.Options{RequestsPerMinute: limit, ForgetContent: true})
		s.SetModel("default", s.Model, scripted.Anthropic, fmt.Sprintf("limits: {requestsPerMinute: %d}", limit))
		_, calls := run(ctx, s, 100, workflow(chain(1)))
		report("100 workflows of 8 calls under one limit", "%d calls, %d refused, at %.1f%% of the limit (one run)",
			len(calls), len(s.Model.Refusals()), 100*callRate(calls)*60/limit)
	})

	DescribeTable("tasks", func(ctx context.Context, tasks int) {
		s := cluster.Space(instant, scripted.Options{ForgetContent: true})
		var writes, cpu []float64
		rate := median(func() float64 {
			wrote, used := apiWrites(ctx), metric(ctx, "process_cpu_seconds_total")
			took := launch(ctx, s, 1, workflow(independent(tasks)))()
			awaitEvents(s, "w0")
			writes, cpu = append(writes, apiWrites(ctx)-wrote), append(cpu, metric(ctx, "process_cpu_seconds_total")-used)
			if tasks == 1000 && len(cpu) == 1 {
				report("Plugin on 1,000 tasks", "status %s, graph %s, history %s", plugin(s, "status", "w0"), plugin(s, "graph", "w0"), plugin(s, "history", "w0"))
			}
			tidy(ctx, s)
			Expect(s.Client.DeleteAllOf(ctx, &corev1.Event{}, client.InNamespace(s.Name))).To(Succeed())
			return float64(tasks) / took.Seconds()
		})
		report(fmt.Sprintf("One workflow of %d tasks", tasks), "%.0f tasks a second; %.1f API writes and %.1f ms of manager CPU a task",
			rate, quantile(writes, 0.5)/float64(tasks), 1000*quantile(cpu, 0.5)/float64(tasks))
	}, Entry("100", 100), Entry("1000", 1000))

	It("transcript", func(ctx context.Context) {
		page := scripted.Reply{Text: strings.Repeat("Some words of a long transcript.\n", 3200), Usage: scripted.Usage{Input: 1, Output: 1}, ToolCalls: glob.ToolCalls}
		s := cluster.Space(looping(page, 100), scripted.Options{ForgetContent: true})
		spec := workflow(chain(1), "Glob")
		spec.Agents[0].Recovery.OutputTokens = 60000
		launch(ctx, s, 1, spec)()
		report("Plugin on a 10 MB transcript", "logs %s, history %s", plugin(s, "logs", "w0-t0"), plugin(s, "history", "w0"))
	})

	It("runner memory", func(ctx context.Context) {
		resident := func(tasks int) float64 {
			gate := scripted.NewGate()
			s := cluster.Space(scripted.Turns(glob, glob, scripted.Say("Done.").Behind(gate)))
			spec := workflow(independent(tasks), "Glob")
			spec.Parallelism = 32
			launch(ctx, s, 1, spec)
			Eventually(gate.Reached).Should(Equal(tasks))
			status, err := exec.Command("kubectl", "-n", s.Name, "exec", s.Pods()[0].Name, "--", "cat", "/proc/1/status").Output()
			Expect(err).NotTo(HaveOccurred())
			kib, err := strconv.ParseFloat(string(regexp.MustCompile(`VmRSS:\s+(\d+)`).FindSubmatch(status)[1]), 64)
			Expect(err).NotTo(HaveOccurred())
			return kib / 1024
		}
		one := resident(1)
		report("Runner memory", "%.0f MiB with one task, %.2f MiB for each more (one run)", one, (resident(32)-one)/31)
	})

	It("manager memory", func(ctx context.Context) {
		old := cluster.Managers()[0]
		Expect(cluster.Client.Delete(ctx, &old)).To(Succeed())
		Eventually(cluster.Managers).Should(HaveExactElements(And(HaveField("UID", Not(Equal(old.UID))),
			HaveField("Status.ContainerStatuses", HaveExactElements(HaveField("Ready", true))))))
		idle := managerMemory(ctx)

		s := cluster.Space(instant, scripted.Options{ForgetContent: true})
		took := launch(ctx, s, 10, workflow(independent(1000)))()
		report("10,000 tasks in 10 workflows", "%.0f tasks a second (one run)", 10000/took.Seconds())

		var loaded []string
		for range 3 {
			gate := scripted.NewGate()
			streams := cluster.Space(scripted.Always(scripted.Reply{Text: "Done.", After: 2, Gate: gate}), scripted.Options{ForgetContent: true})
			spec := workflow(independent(500))
			spec.Parallelism = 500
			wait := launch(ctx, streams, 1, spec)
			Eventually(gate.Reached).Should(Equal(500))
			loaded = append(loaded, fmt.Sprintf("%.0f", managerMemory(ctx)))
			gate.Open()
			wait()
			tidy(ctx, streams)
		}
		report("Manager memory", "%.0f MiB idle; with 10,000 tasks and 500 open streams, three times over: %s MiB", idle, strings.Join(loaded, ", "))
	})
})
