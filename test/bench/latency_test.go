package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var glob = scripted.Use("Glob", scripted.Args{"pattern": "*"})

func bash(command string) scripted.Reply {
	return scripted.Use("Bash", scripted.Args{"command": command})
}

// looping uses a tool for so many turns.
func looping(tool scripted.Reply, turns int) scripted.Script {
	return scripted.Turns(append(slices.Repeat([]scripted.Reply{tool}, turns), scripted.Say("Done."))...)
}

// gaps returns the times from each reply's end to the next request.
func gaps(calls []scripted.Call) (all []time.Duration) {
	for i := 1; i < len(calls); i++ {
		all = append(all, calls[i].Start.Sub(calls[i-1].End))
	}
	return all
}

// direct times a recorded request, sent straight to the model.
func direct(s *harness.Space, call scripted.Call) time.Duration {
	request, err := http.NewRequest(http.MethodPost, s.Model.URL+call.Path, bytes.NewReader(call.Body))
	Expect(err).NotTo(HaveOccurred())
	request.Header = call.Header
	start := time.Now()
	response, err := http.DefaultClient.Do(request)
	Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	Expect(io.Copy(io.Discard, response.Body)).Error().NotTo(HaveOccurred())
	return time.Since(start)
}

var _ = Describe("latency:", func() {
	It("hand-off", func(ctx context.Context) {
		s := cluster.Space(instant)
		var all []time.Duration
		for range *runs {
			_, calls := run(ctx, s, 1, workflow(chain(60), "Bash"))
			all = append(all, gaps(calls)...)
		}
		report("Blocker's last reply → dependent's first request", "p50 %s, p99 %s", ms(quantile(all, 0.5)), ms(quantile(all, 0.99)))
	})

	DescribeTable("turn", func(ctx context.Context, tool scripted.Reply) {
		s, name := cluster.Space(looping(tool, 20)), tool.ToolCalls[0].Name
		var through, straight []time.Duration
		for range *runs {
			_, calls := run(ctx, s, 1, workflow(chain(1), v1alpha1.Tool(name)))
			for i := 1; i < len(calls); i++ {
				through = append(through, calls[i].Start.Sub(calls[i-1].Start))
			}
		}
		for _, call := range s.Model.Calls() {
			straight = append(straight, direct(s, call))
		}
		report("One durable turn with "+name, "p50 %s over a direct call", ms(quantile(through, 0.5)-quantile(straight, 0.5)))
	}, Entry("Glob", glob), Entry("Bash", bash("true")))

	// A command agent times the same request through its proxy and the gateway, and straight to the model.
	DescribeTable("call", func(ctx context.Context, kib int) {
		s, spec := cluster.Space(instant), workflow(chain(1))
		spec.Agents[0].Command = []string{"bash", "-c", fmt.Sprintf(`
			printf '{"model":"scripted","max_tokens":99,"stream":true,"messages":[{"role":"user","content":"%%0%dd"}]}' 0 >/tmp/body
			ask() { curl -fsS -o /dev/null -w '%%{time_total} ' -H "x-api-key: $2" -H 'anthropic-version: 2023-06-01' \
				-H 'content-type: application/json' --data-binary @/tmp/body $1/v1/messages; }
			for i in {1..100}; do ask $ANTHROPIC_BASE_URL $ANTHROPIC_API_KEY && ask %s %s || exit; done`, kib<<10, s.Model.URL, harness.Key)}
		launch(ctx, s, 1, spec)()
		var seconds [2][]float64
		for i, field := range strings.Fields(s.Task("w0-t0").Status.Output) {
			value, err := strconv.ParseFloat(field, 64)
			Expect(err).NotTo(HaveOccurred())
			seconds[i%2] = append(seconds[i%2], value)
		}
		report(fmt.Sprintf("Added time to a whole recorded call, %d KiB prompt", kib), "p50 %.1f ms", 1000*(quantile(seconds[0], 0.5)-quantile(seconds[1], 0.5)))
	}, Entry("small", 4), Entry("large", 400))

	It("journal bytes", func(ctx context.Context) {
		s := cluster.Space(looping(glob, 190))
		launch(ctx, s, 1, workflow(chain(1), "Glob"))()
		records, err := s.History(s.Workflow("w0").UID)
		Expect(err).NotTo(HaveOccurred())
		var halves [2]int
		for _, record := range records {
			var entry struct{ Turn int }
			if json.Unmarshal(record.Data, &entry) == nil && entry.Turn > 0 {
				halves[min(entry.Turn/96, 1)] += len(record.Data)
			}
		}
		report("Journal entries of one turn", "%d bytes in turns 1 to 95, %d in turns 96 to 191", halves[0]/95, halves[1]/96)
	})

	DescribeTable("kill", func(ctx context.Context, how string, kill func(*harness.Space, string)) {
		s := cluster.Space(scripted.Turns(bash("sleep 600"), scripted.Say("Done.")))
		report("Runner "+how+" → next request", "%s", ms(median(func() time.Duration {
			before := s.Model.Count()
			wait := launch(ctx, s, 1, workflow(chain(1), "Bash"))
			Eventually(s.Pods).Should(HaveExactElements(HaveField("Status.Phase", corev1.PodRunning)))
			Eventually(s.Model.Count).Should(Equal(before + 1))
			pod := s.Owner("w0-t0")
			time.Sleep(time.Second + rand.N(time.Second)) // at any point of the kubelet's one-second poll
			killed := time.Now()
			kill(s, pod)
			wait()
			tidy(ctx, s)
			return s.Model.Calls()[before+1].Start.Sub(killed)
		})))
	}, Entry("deleted", "deleted", (*harness.Space).DeletePod),
		Entry("killed", "killed", func(s *harness.Space, pod string) { s.Signal(s.Name, pod, "KILL") }))

	It("notification", func(ctx context.Context) {
		s := cluster.Space(scripted.Turns(scripted.Use("Bash", scripted.Args{"command": "sleep 1; date +ended=%s%N", "run_in_background": true}), scripted.Say("Done.")))
		report("Background command ends → notification sent", "%s", ms(median(func() time.Duration {
			_, calls := run(ctx, s, 1, workflow(chain(1), "Bash"))
			last := calls[len(calls)-1]
			ended, err := strconv.ParseInt(regexp.MustCompile(`ended=(\d+)`).FindStringSubmatch(last.Last().Text)[1], 10, 64)
			Expect(err).NotTo(HaveOccurred())
			return last.Start.Sub(time.Unix(0, ended))
		})))
	})

	// The task writes its records through many tool calls, and is then resumed after each of some questions.
	DescribeTable("resume", func(ctx context.Context, records int) {
		const perTurn = 50
		burst := glob
		for range perTurn - 1 {
			burst = burst.And("Glob", scripted.Args{"pattern": "*"})
		}
		var turns atomic.Int64
		s := cluster.Space(func(r *scripted.Request) scripted.Reply {
			if len(r.Tools) == 0 {
				return scripted.Say("A summary.")
			}
			switch turn := int(turns.Add(1)) - records/perTurn; {
			case turn <= 0:
				return burst
			case turn <= *runs:
				return scripted.Use("AskUser", scripted.Args{"question": "Go on?"})
			}
			return scripted.Say("Done.")
		}, scripted.Options{ForgetContent: true})
		s.SetModel("default", s.Model, scripted.Anthropic, "contextWindow: 20000")
		s.Apply(`{kind: AgentTask, metadata: {name: a}, spec: {description: Work., agent: {tools: [Glob, AskUser], maxTurns: 100000}}}`)
		question := int32(0)
		took := median(func() time.Duration {
			question++
			Eventually(func() *v1alpha1.Question { return s.Task("a").Status.Question }).Should(And(Not(BeNil()), HaveField("ID", question)))
			before := s.Model.Count()
			s.Patch(s.Task("a"), fmt.Sprintf("spec: {answer: {question: %d, text: Go.}}", question))
			Eventually(s.Model.Count).Should(BeNumerically(">", before))
			return s.Model.Calls()[before].Start.Sub(leased(s, int(question)+1))
		})
		history, err := s.History(s.AwaitTask("a", v1alpha1.Completed).UID)
		Expect(err).NotTo(HaveOccurred())
		report(fmt.Sprintf("Resume with %d records: lease → next request", len(history)), "%s", ms(took))
	}, Entry("small", 1000), Entry("large", 100000))
})

// leased returns when the task got its nth lease.
func leased(s *harness.Space, n int) time.Time {
	var times []time.Time
	Eventually(func(g Gomega) {
		records, err := s.Records(s.Task("a").UID, "state")
		g.Expect(err).NotTo(HaveOccurred())
		times = nil
		for _, record := range records {
			if bytes.Contains(record.Data, fmt.Appendf(nil, `"leases":%d`, n)) {
				times = append(times, record.Time)
			}
		}
		g.Expect(times).NotTo(BeEmpty())
	}).Should(Succeed())
	return times[0]
}
