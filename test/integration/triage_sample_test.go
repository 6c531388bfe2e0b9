package integration

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var _ = It("The nightly triage sample sums up 200 tickets of which 2 fail, retries those, tells the chat, and keeps 7 runs",
	func(ctx context.Context) {
		hasty := &hastyClock{}
		local.Restart(func() {
			local.JournalDir, local.Configure = GinkgoT().TempDir(), func(o *manager.Options) { o.Clock = hasty }
		})
		// The clock starts at noon, so that no night comes unasked.
		hasty.skip(time.Until(time.Now().Truncate(24 * time.Hour).Add(-12 * time.Hour)))

		var open atomic.Int64
		open.Store(200)
		tracker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, tickets(int(open.Load())))
		}))
		DeferCleanup(tracker.Close)
		gate := scripted.NewGate()
		var mended atomic.Bool
		s := local.Space(func(r *scripted.Request) scripted.Reply {
			switch item := harness.ItemOf(r); {
			case item == "":
				return scripted.Say("Summed up.")
			case !mended.Load() && (item == "ticket 17" || item == "ticket 142"):
				return scripted.Fail(http.StatusBadRequest, "this ticket is bad")
			default:
				return scripted.Say("verdict on " + item).Behind(gate)
			}
		})
		chat := s.StartReceiver("chat")
		s.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: tracker}, stringData: {TOKEN: tracker-token}}`)
		s.SetPrices()
		sample := string(succeeded(os.ReadFile(harness.Root("config/samples/nightly-triage.yaml"))))
		Expect(strings.Count(sample, "\n")).To(BeNumerically("<=", 35))
		s.Apply(strings.NewReplacer("https://tracker.example.com", tracker.URL, "{name: triage}", "{name: nightly}").Replace(sample))
		t := &templateSpace{Space: s}
		t.awaitStatus()

		// nextNight returns the run that the next tick starts.
		nextNight := func() string {
			tick := t.status().NextRunTime
			hasty.skip(tick.Sub(hasty.Now()))
			t.nudge()
			Eventually(t.status).Should(HaveField("Triggers", ContainElement(HaveField("Time", *tick))))
			return t.status().Triggers[0].Run
		}
		first := nextNight()
		Eventually(gate.Reached).Should(Equal(5))
		gate.Open()
		s.AwaitTask(first+"-judge-100", v1alpha1.Completed)
		Expect(s.AwaitWorkflow(first, v1alpha1.Completed).Status.Message).To(HaveSuffix("2 of 200 items failed"))
		Expect(s.Model.PeakConcurrency()).To(Equal(5))
		summary := s.Requests("List the tickets")[0].Prompt()
		Expect(strings.Count(summary, "verdict on ticket")).To(Equal(198))
		Expect(strings.Count(summary, `event="failed"`)).To(Equal(2))
		Eventually(chat.Messages).Should(ConsistOf(HaveField("Body", ContainSubstring("kubectl belay output "+first))))

		By("retrying once the volume has been given up")
		Eventually(s.Workflow).WithArguments(first).Should(HaveField("Status.Workspace", ""))
		paid := s.Model.Count()
		mended.Store(true)
		succeeded(t.belay(ctx, "retry", first))
		s.AwaitTask(first+"-sum-up-r2", v1alpha1.Completed)
		s.AwaitWorkflow(first, v1alpha1.Completed)
		Expect(s.Model.Count()).To(Equal(paid+3), "the two tickets and the summary")

		By("passing seven quiet nights")
		open.Store(0)
		for range 7 {
			Eventually(s.Pods).Should(BeEmpty()) // A runner would be taken for silent when the clock jumps.
			s.AwaitWorkflow(nextNight(), v1alpha1.Completed)
		}
		Eventually(t.runs).Should(And(HaveLen(7), Not(HaveKey(first))))
	})
