package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// runWorkload runs the workload to its end and audits it. now gives the journal and its outages, and more is
// further fields of the spec.
func runWorkload(ctx context.Context, s *harness.Space, name string, wire *harness.Tripwire, now func() (*journal.Journal, []harness.Span), more string) {
	s.Apply(harness.Workload(name, 0) + more)
	var workflow *v1alpha1.AgentWorkflow
	crashes := func() string { return fmt.Sprint("after crashes at ", wire.Crashes()) }
	Eventually(func() bool {
		if workflow = s.Workflow(name); workflow.Status.Phase == v1alpha1.WaitingInput {
			s.Approve(ctx, name)
		}
		return workflow.Status.Phase.Ended()
	}, 10*harness.Patience, 100*time.Millisecond).Should(BeTrue(), crashes)
	Expect(workflow.Status.Phase).To(Equal(v1alpha1.Completed), "%s %s", workflow.Status.Message, crashes())

	effects, _ := os.ReadFile(filepath.Join(local.Kubelet.Workspace(s.Name, workflow.Status.Workspace), "effects"))
	Eventually(func() ([]string, error) {
		j, outages := now()
		history, err := j.History(ctx, journal.Query{Scope: string(workflow.UID)})
		byRun := journal.LedgerQuery{Namespace: s.Name, To: journal.DayOf(time.Now()), By: []protocol.Grouping{protocol.ByRun}}
		ledger, ledgerErr := j.Ledger(ctx, byRun)
		evidence := harness.Evidence{History: history, Effects: string(effects), Events: s.Events(), Ledger: ledger, Outages: outages}
		return s.Audit(name, evidence), errors.Join(err, ledgerErr)
	}, harness.Patience/2, time.Second/4).Should(BeEmpty(), crashes)
}

// inLanes gives each lane a Space, and runs them all at once.
func inLanes(lanes int, prepare func(lane int, s *harness.Space) (run func())) {
	inLanesOf(lanes, func() scripted.Script { return harness.WorkloadModel }, prepare)
}

// inLanesOf is inLanes with a model for each lane.
func inLanesOf(lanes int, model func() scripted.Script, prepare func(lane int, s *harness.Space) (run func())) {
	var runs []func()
	for lane := range lanes {
		s := local.Space(model())
		// The budget has room, and has every call make its reservation through the crashes.
		s.SetModel("default", s.Model, scripted.Anthropic, "budget: {tokens: 1000000000}")
		local.RunJobs(s)
		runs = append(runs, prepare(lane, s))
	}
	var all sync.WaitGroup
	for _, run := range runs {
		all.Go(func() {
			defer GinkgoRecover()
			run()
		})
	}
	all.Wait()
}

var _ = Describe("A workflow with created tasks, a fan-out, rework, a background job, an approval and a finally task ends with the same results", func() {
	It("when its runner is killed before or after any one write", func(ctx context.Context) {
		run := func(s *harness.Space, name string, chosen func(harness.Point) bool) []harness.Point {
			wire := harness.NewTripwire(chosen)
			local.Kubelet.SetHook(s.Name, killRunners(wire))
			runWorkload(ctx, s, name, wire, func() (*journal.Journal, []harness.Span) { return local.Journal, nil }, "")
			return wire.Crashes()
		}
		var points []harness.Point
		inLanes(1, func(_ int, s *harness.Space) func() {
			return func() {
				run(s, "wf", func(p harness.Point) bool {
					if !slices.Contains(points, p) {
						points = append(points, p)
					}
					return false
				})
			}
		})

		const lanes = 6
		var crashes atomic.Int64
		inLanes(lanes, func(lane int, s *harness.Space) func() {
			return func() {
				for i := lane; i < len(points); i += lanes {
					crashes.Add(int64(len(run(s, fmt.Sprint("w", i), func(p harness.Point) bool { return p == points[i] }))))
				}
			}
		})
		AddReportEntry("crashes", fmt.Sprint(crashes.Load(), " of ", len(points)))
		// A run whose job ends sooner than the first run's has a turn less, and so does not reach the last points.
		Expect(crashes.Load()).To(And(BeNumerically(">", 50), BeNumerically(">=", len(points)-8)))
	})

	It("when its manager is killed before and after every write", func(ctx context.Context) {
		awaitManager()
		local.StopManager()
		DeferCleanup(local.StartManager)
		// The lanes take the points of each kind of write in turn.
		const lanes = 8
		var wires []*harness.Tripwire
		inLanes(lanes, func(lane int, s *harness.Space) func() {
			wire := harness.NewTripwire(func(p harness.Point) bool {
				place := 2*p.N + len(p.Write)
				if p.After {
					place++
				}
				return place%lanes == lane
			})
			wires = append(wires, wire)
			manager := local.StartCrashing(s, wire)
			chat := s.StartReceiver("chat")
			return func() {
				runWorkload(ctx, s, "wf", wire, manager.Now, "  "+strings.TrimSpace(notifyAll))
				// A call that is interrupted is asked about again.
				Eventually(func() []string { return slices.Compact(chat.Types()) }).
					Should(Equal([]string{"workflow.question", "workflow.completed"}))
			}
		})
		var crashes []harness.Point
		for _, wire := range wires {
			crashes = append(crashes, wire.Crashes()...)
		}
		AddReportEntry("crashes", len(crashes))
		// The count varies, since a crash also cuts short the writes that are under way beside its own.
		Expect(len(crashes)).To(BeNumerically(">", 300))
		for _, write := range []string{"POST agenttasks", "PUT agenttasks", "PUT agentworkflows", "POST pods", "POST events",
			"journal leases,records", "journal leases,requests", "journal sent_calls", "journal calls,ledger,model_days,records,usage"} {
			Expect(crashes).To(ContainElements(And(HaveField("Write", write), HaveField("After", false)), And(HaveField("Write", write), HaveField("After", true))))
		}
	})
})

// killRunners kills a runner where the wire trips. A model call is a write, since the gateway records it.
func killRunners(wire *harness.Tripwire) harness.Hook {
	return func(_ *corev1.Pod, gateway *protocol.Client, kill func()) bool {
		next := gateway.Transport
		gateway.Transport = harness.Transport(func(r *http.Request) (*http.Response, error) {
			for _, write := range []string{"/entries", "/requests", "/jobs/start", "/v1/messages"} {
				if strings.HasSuffix(r.URL.Path, write) {
					return wire.Write(write, next, r, kill)
				}
			}
			return next.RoundTrip(r)
		})
		return true
	}
}
