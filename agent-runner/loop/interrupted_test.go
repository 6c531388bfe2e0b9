package loop_test

import (
	"context"
	"encoding/json"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("A call that costs its Pod", func() {
	// play loses the runner in each call of "hog", and tells the next lease why.
	play := func(cause string, script scripted.Script) (w *world, losses int) {
		w = start(scripted.Anthropic, script)
		w.config.Tools[1].Run = func(_ context.Context, input json.RawMessage) tools.Result {
			if gjson.GetBytes(input, "text").Str == "hog" {
				w.Session()
				w.task.LostRunner = cause
				w.task.LostReason, _, _ = strings.Cut(cause, ":")
				losses++
			}
			return tools.Result{Text: "ran"}
		}
		for w.End == (protocol.Request{}) {
			Expect(w.lease()).To(Or(Succeed(), MatchError(protocol.ErrLeaseLost)))
		}
		return w, losses
	}
	const memory = "OOMKilled: Pod a ran out of memory"

	It("is explained to the model", func() {
		w, _ := play(memory, calls(bash("hog"), done))
		Expect(w.results()).To(ConsistOf(MatchRegexp(`(?s)interrupted.*OOMKilled: Pod a ran out of memory.*needs less`)))
	})

	DescribeTable("fails the attempt the sixth time, whatever else succeeds", func(cause, reason string) {
		w, losses := play(cause, scripted.Always(bash("ls").And("Bash", scripted.Args{"text": "hog"})))
		Expect(w.End).To(failWith(reason, cause))
		Expect(losses).To(Equal(6))
	},
		Entry("for memory", memory, "OOMKilled"),
		Entry("for disk", "Evicted: Pod a was evicted: disk", "Evicted"),
		Entry("by a signal", "Terminated: Pod a was told to stop", "Terminated"),
		Entry("by a crash", "Error: Pod a exited with code 137", "Error"),
		Entry("by starving the runner", "LeaseExpired: Pod a fell silent", "LeaseExpired"))

	It("is not to blame for a Pod that somebody deletes", func() {
		w, losses := play("Deleted: Pod a was deleted", func(r *scripted.Request) scripted.Reply {
			if callNumber(r) > 8 {
				return done
			}
			return bash("hog")
		})
		Expect(w.End).To(completeWith("Done."))
		Expect(losses).To(Equal(8))
	})

	It("does not fail a long task in which that is rare", func() {
		w, losses := play(memory, func(r *scripted.Request) scripted.Reply {
			switch turn := callNumber(r); {
			case turn > 40:
				return done
			case turn%5 == 0:
				return bash("hog")
			}
			return bash("ls")
		})
		Expect(w.End).To(completeWith("Done."))
		Expect(losses).To(Equal(8))
	})
})
