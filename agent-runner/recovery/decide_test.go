package recovery_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/recovery"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/providererror"
)

func TestRecovery(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Recovery")
}

var _ = Describe("Decide", func() {
	var policy recovery.Policy
	var state recovery.State
	BeforeEach(func() {
		state, policy = recovery.State{}, recovery.Policy{Models: []protocol.Model{{Name: "default"}},
			OutputTokens: 8000, EscalatedOutputTokens: 64000, Continuations: 3, Tries: 10, Backoff: time.Second}
	})
	meet := func(f providererror.Fault, estimate int, jitter float64) recovery.Step {
		step := recovery.Decide(policy, state, recovery.Call{Fault: f, Cap: policy.Cap(state, estimate), Estimate: estimate, Compactable: true, Jitter: jitter})
		state = step.State
		return step
	}
	busy := providererror.Fault{Class: providererror.Busy, Status: 429}

	It("doubles the wait up to a minute", func() {
		var waits []float64
		for step := meet(busy, 0, 0); step.Action != recovery.Fail; step = meet(busy, 0, 0) {
			waits = append(waits, step.Wait.Seconds())
		}
		Expect(waits).To(Equal([]float64{1, 2, 4, 8, 16, 32, 60, 60, 60}))
	})

	It("waits for Retry-After, up to five minutes, and adds up to a quarter as jitter", func() {
		Expect(meet(providererror.Fault{Class: providererror.Busy, RetryAfter: 40 * time.Second}, 0, 1).Wait).To(Equal(50 * time.Second))
		Expect(meet(providererror.Fault{Class: providererror.Busy, RetryAfter: 24 * time.Hour}, 0, 0).Wait).To(Equal(5 * time.Minute))
	})

	It("halves a raised cap that keeps meeting the rate limit, for that turn", func() {
		meet(providererror.Fault{Class: providererror.Truncated}, 0, 0)
		var caps []int
		for range 6 {
			meet(busy, 0, 0)
			caps = append(caps, policy.Cap(state, 0))
		}
		Expect(caps).To(Equal([]int{64000, 64000, 32000, 16000, 8000, 8000}))
		Expect(policy.Cap(state.Replied(), 0)).To(Equal(64000))
	})

	It("raises the cap only as far as a known window has room", func() {
		policy.Models[0].ContextWindow = 200_000
		Expect(meet(providererror.Fault{Class: providererror.Truncated}, 143_000, 0).Reason).To(Equal(protocol.ReasonOutputEscalated))
		Expect(policy.Cap(state, 143_000)).To(Equal(57_000))
	})

	It("halves the cap where the provider does not tell the input's size, and compacts when little room is left", func() {
		var caps []int
		for meet(providererror.Fault{Class: providererror.NoRoom, Window: 32768}, 20_000, 0).Reason == protocol.ReasonOutputCapLowered {
			caps = append(caps, policy.Cap(state, 20_000))
		}
		Expect(caps).To(Equal([]int{4000, 2000}))
		Expect(state.Compacting).To(BeTrue())
	})

	It("does not compact for a refused escalation, however full the window", func() {
		meet(providererror.Fault{Class: providererror.Truncated}, 32_700, 0)
		Expect(meet(providererror.Fault{Class: providererror.NoRoom, Window: 32768}, 32_700, 0).Reason).To(Equal(protocol.ReasonOutputCapLowered))
		Expect(policy.Cap(state, 32_700)).To(Equal(8000))
	})

	It("comes to an end, with caps that every API takes, whatever the faults", func() {
		classes := []providererror.Class{providererror.Busy, providererror.Truncated, providererror.Paused, providererror.Empty, providererror.Overflow, providererror.NoRoom, providererror.CapTooHigh,
			providererror.StaleReasoning, providererror.Misspelled, providererror.NoMoney, providererror.Unauthorized, providererror.Refused, providererror.Invalid}
		policy.Models = append(policy.Models, protocol.Model{Name: "spare", ContextWindow: 256})
		random := rand.New(rand.NewPCG(1, 2))
		number := func() int { return random.IntN(2) * random.IntN(1<<random.IntN(19)) }
		for range 5000 {
			state = recovery.State{}
			some := []providererror.Class{classes[random.IntN(len(classes))], classes[random.IntN(9)], classes[random.IntN(9)]}
			for steps := 0; ; steps++ {
				estimate := number()
				if tokens := policy.Cap(state, estimate); steps > 500 || tokens < providererror.LeastCap || tokens > 64000 {
					Fail(fmt.Sprintf("after %d steps of %v the cap is %d, in %+v", steps, some, tokens, state))
				}
				step := meet(providererror.Fault{Class: some[random.IntN(3)], Window: number(), Input: number(), Limit: number(), Quirk: 1 << random.IntN(4)}, estimate, 0)
				if step.Action == recovery.Fail {
					Expect(step.Reason).To(MatchRegexp(`^[A-Z]\w+$`))
					break
				}
				if step.Action == recovery.Trim {
					state = state.Compacted()
				}
			}
		}
	})
})
