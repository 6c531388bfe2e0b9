package loop_test

import (
	"fmt"
	"net/http"
	"testing"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

// BenchmarkTurn measures conversations of ten turns with a tool that acts. The time includes that
// of the scripted model and of the gateway in memory, but no disk.
func BenchmarkTurn(b *testing.B) {
	const turns = 10
	for _, api := range scripted.APIs {
		b.Run(string(api), func(b *testing.B) {
			w := newWorld(api, until(turns-1, bash("a")), scripted.Options{ForgetContent: true})
			defer w.model.Close()
			for b.Loop() {
				run := &world{config: w.config}
				run.Upstream = w.Upstream
				if err := run.lease(); err != nil || run.End.Finish == nil {
					b.Fatal(err, run.End.Fail)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*turns), "µs/turn")
		})
	}
}

// BenchmarkResume measures the time from a new lease to the next model request, for a run with so
// many entries and a window of 200,000 tokens. A resume costs most just before a compaction and
// least just after, so it is taken at points spread over the run's last half.
func BenchmarkResume(b *testing.B) {
	for _, entries := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(entries), func(b *testing.B) {
			var reply scripted.Reply
			for range 20 {
				reply = reply.And("Bash", scripted.Args{"text": "a line of output\n", "times": 60})
			}
			w := newWorld(scripted.Anthropic, summarizing(summary, scripted.Always(reply)), scripted.Options{ForgetContent: true})
			defer w.model.Close()
			w.task.Models[0].ContextWindow, w.task.Agent.MaxTurns = 200_000, 1_000_000
			var points []int
			w.Intercept = func(operation string, after bool) int {
				if operation != "models/default/v1/messages" || after {
					return 0
				}
				if len(w.Entries) > entries/2 {
					points = append(points, len(w.Entries))
				}
				if len(w.Entries) < entries {
					return 0
				}
				return http.StatusGone
			}
			_ = w.lease()
			all := w.Entries
			for i := 0; b.Loop(); i++ {
				w.Entries = all[:points[i*7%len(points)]]
				w.killAt("models", 1, false)
				if err := w.lease(); err == nil || w.End != (protocol.Request{}) {
					b.Fatal("the run ended", w.End.Fail)
				}
			}
		})
	}
}
