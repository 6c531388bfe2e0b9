package bench

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var watchers = flag.Int("watchers", 100, "how many watchers follow one task")

// sighting notes when a text first appears in what is written to it.
type sighting struct {
	mu     sync.Mutex
	text   []byte
	wanted []byte
	seen   chan time.Time
}

func (s *sighting) expect(text string) <-chan time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text, s.wanted, s.seen = nil, []byte(text), make(chan time.Time, 1)
	return s.seen
}

func (s *sighting) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text = append(s.text, p...)
	if s.wanted != nil && bytes.Contains(s.text, s.wanted) {
		s.seen <- time.Now()
		s.wanted = nil
	}
	return len(p), nil
}

// followAll starts watchers of a task, each with a stream and a token as "logs -f" has. It returns once each has
// had a draft, and they then call each for whatever else they get.
func followAll(ctx context.Context, s *harness.Space, task string, count int, each func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	var live atomic.Int64
	object := s.Task(task)
	for range count {
		c, err := kubeclient.New(s.Config, s.Name, "belay-system")
		Expect(err).NotTo(HaveOccurred())
		isLive := false
		following.Go(func() {
			_ = c.Transcript(ctx, object, true, func(lines []viewmodel.Line) error {
				if isLive {
					each(ctx)
				} else if slices.ContainsFunc(lines, func(line viewmodel.Line) bool { return line.Draft != "" }) {
					isLive = true
					live.Add(1)
				}
				return nil
			})
		})
	}
	Eventually(live.Load).Should(BeEquivalentTo(count))
	return func() {
		cancel()
		following.Wait()
	}
}

// heldHalfway returns a reply whose text is sent in part until the gate opens.
func heldHalfway(reply scripted.Reply, text string, gate *scripted.Gate) scripted.Reply {
	reply.Text, reply.After, reply.Gate = text, 3, gate
	return reply
}

var _ = Describe("live:", func() {
	// Each reply stops after its first token until the watcher has printed that. The model answers at once, so the time
	// includes the watcher's catching up with the turn before.
	It("first token", func(ctx context.Context) {
		turns := 20 * *runs
		var gates []*scripted.Gate
		for range turns + 1 {
			gates = append(gates, scripted.NewGate())
		}
		token := func(turn int) string { return fmt.Sprintf("<%04d>", turn) }
		s := cluster.Space(func(r *scripted.Request) scripted.Reply {
			if r.Turn() > turns {
				return scripted.Say("Done.")
			}
			return heldHalfway(scripted.Use("Glob", scripted.Args{"pattern": token(r.Turn())[1:]}),
				token(r.Turn())+"......", gates[r.Turn()])
		})
		wait := launch(ctx, s, 1, workflow(chain(1), "Glob"))
		s.AwaitTask("w0-t0", v1alpha1.Running)
		var out sighting
		seen := out.expect(token(0))
		logs := exec.CommandContext(ctx, "kubectl-belay", "logs", "-f", "--namespace", s.Name, "w0-t0")
		logs.Stdout, logs.Stderr = &out, GinkgoWriter
		Expect(logs.Start()).To(Succeed())
		Eventually(seen).Should(Receive())
		printed := make([]time.Time, turns+1)
		for turn := 1; turn <= turns; turn++ {
			seen = out.expect(token(turn))
			gates[turn-1].Open()
			Eventually(seen).WithPolling(10 * time.Millisecond).Should(Receive(&printed[turn]))
		}
		gates[turns].Open()
		wait()
		Expect(logs.Wait()).To(Succeed())
		var all []time.Duration
		for turn, call := range s.Model.Calls()[1 : turns+1] {
			all = append(all, printed[turn+1].Sub(call.Start))
		}
		report("First token → logs -f", "p50 %s, p99 %s", ms(quantile(all, 0.5)), ms(quantile(all, 0.99)))
	})

	It("turn with watchers", func(ctx context.Context) {
		const turns = 150
		for _, count := range []int{0, 1, *watchers} {
			var all []time.Duration
			for range *runs {
				gate := scripted.NewGate()
				s := cluster.Space(func(r *scripted.Request) scripted.Reply {
					reply := bash(fmt.Sprint("echo ", r.Turn()))
					switch r.Turn() {
					case 0:
						return heldHalfway(reply, "Waiting for the watchers.", gate)
					case turns:
						return scripted.Say("Done.")
					}
					reply.Text = "I will run the next command."
					return reply
				})
				wait := launch(ctx, s, 1, workflow(chain(1), "Bash"))
				Eventually(gate.Reached).Should(Equal(1))
				stop := followAll(ctx, s, "w0-t0", count, func(context.Context) {})
				gate.Open()
				wait()
				stop()
				all = append(all, gaps(s.Model.Calls())...)
				tidy(ctx, s)
			}
			report(fmt.Sprintf("One turn with Bash and %d watchers", count), "p50 %s, p99 %s",
				ms(quantile(all, 0.5)), ms(quantile(all, 0.99)))
		}
	})

	It("stalled watchers", func(ctx context.Context) {
		gate := scripted.NewGate()
		flood := heldHalfway(bash("timeout 40 sh -c 'while seq 20000; do sleep 0.1; done'"), "Waiting for the watchers.", gate)
		s := cluster.Space(scripted.Turns(flood, scripted.Say("Done.")))
		wait := launch(ctx, s, 1, workflow(chain(1), "Bash"))
		Eventually(gate.Reached).Should(Equal(1))
		resident := func() float64 { return metric(ctx, "process_resident_memory_bytes") / (1 << 20) }
		before := resident()
		stop := followAll(ctx, s, "w0-t0", *watchers, func(ctx context.Context) { <-ctx.Done() })
		defer stop()
		gate.Open()
		most := before
		Eventually(func() int {
			most = max(most, resident())
			return s.Model.Count()
		}).WithPolling(time.Second).Should(Equal(2))
		wait()
		report(fmt.Sprintf("Manager memory with %d stalled watchers of 40 s of output", *watchers),
			"%.0f MiB at most, from %.0f MiB", most, before)
	})
})
