package modelproxy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

// liveHeap returns what the heap holds once the work has come to rest. A collection keeps all that is allocated
// while it runs, so a measure taken during the work would count garbage too.
func liveHeap() int64 {
	GinkgoHelper()
	var before, after runtime.MemStats
	Eventually(func() uint64 {
		runtime.ReadMemStats(&before)
		// The second collection frees what sync.Pools held.
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}).Should(BeNumerically("<", 256<<10), "bytes allocated during a measure")
	return int64(after.HeapAlloc)
}

var _ = Describe("With bodies that come to twice its memory, a manager keeps within half of it", func() {
	const (
		limit = 32 << 20
		calls = 32
		size  = 2 * limit / calls
	)
	var (
		large     string
		g         *gateway
		arrived   atomic.Int32
		admitted  atomic.Int32
		proceed   chan struct{}
		lengths   chan int64
		heapStart int64
	)
	// provide starts a provider that sends the start of a stream, and its end once the spec lets it proceed.
	provide := func(start ...string) {
		provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Type", "text/event-stream")
			for _, piece := range start {
				_, _ = io.WriteString(w, piece)
			}
			_ = http.NewResponseController(w).Flush()
			arrived.Add(1)
			select {
			case <-proceed:
			case <-r.Context().Done():
			}
			_, _ = io.WriteString(w, "\n\n"+`data: {"choices":[{"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
		}))
		DeferCleanup(provider.Config.Close)
		g.model.Spec.BaseURL = provider.URL
	}
	callAll := func(ctx context.Context, prompt string) {
		body := g.body(true, prompt)
		heapStart = liveHeap()
		for i := range calls {
			go func() {
				defer GinkgoRecover()
				req, err := http.NewRequestWithContext(ctx, http.MethodPost, g.url+"/v1/chat/completions", strings.NewReader(body))
				Expect(err).NotTo(HaveOccurred())
				req.Header.Set(protocol.HeaderCall, fmt.Sprint(i))
				if resp, err := http.DefaultTransport.RoundTrip(req); err == nil {
					defer resp.Body.Close()
					length, _ := io.Copy(io.Discard, resp.Body)
					lengths <- length
				}
			}()
		}
	}
	expectBoundedAndServed := func(ctx context.Context, leastLength int) {
		GinkgoHelper()
		Expect(liveHeap() - heapStart).To(BeNumerically("<", limit/2))
		close(proceed)
		for range calls {
			Eventually(lengths).Should(Receive(BeNumerically(">", leastLength)))
		}
		Expect(g.history(ctx)).To(And(HaveLen(calls), HaveEach(HaveField("Stop", "stop"))))
		Expect(arrived.Load()).To(BeEquivalentTo(calls))
	}

	BeforeEach(func() {
		large = strings.Repeat("x", size)
		g = newGatewayWithin(GinkgoT(), memory.NewQuota(limit), openSQLite(GinkgoT()), startProvider(nil), scripted.OpenAIChat)
		g.call.Admit = func(context.Context) error {
			admitted.Add(1)
			return nil
		}
		arrived.Store(0)
		admitted.Store(0)
		proceed, lengths = make(chan struct{}), make(chan int64, calls)
	})

	It("while the calls are in flight", func(ctx context.Context) {
		provide()
		callAll(ctx, large)
		Eventually(arrived.Load).Should(BeEquivalentTo(calls))
		expectBoundedAndServed(ctx, 0)
	})

	It("while they are queued for the rate limit", func(ctx context.Context) {
		provide()
		g.model.Spec.Limits.Concurrency = 1
		callAll(ctx, large)
		Eventually(admitted.Load).Should(BeEquivalentTo(calls))
		expectBoundedAndServed(ctx, 0)
	})

	DescribeTable("while their replies arrive", func(ctx context.Context, endOfEvent string) {
		provide(`data: {"choices":[{"delta":{"content":"`, large, `"}}]}`, endOfEvent)
		callAll(ctx, "Go.")
		Eventually(arrived.Load).Should(BeEquivalentTo(calls))
		expectBoundedAndServed(ctx, size)
		Expect(len(g.ask(ctx, "0").whole().Text())).To(BeNumerically(">", size))
		Expect(arrived.Load()).To(BeEquivalentTo(calls))
	}, Entry("as whole events", "\n\n"), Entry("within one event", ""))
})

var _ = It("A body is let go once it is sent, and can be sent again until then", func() {
	u := &upload{body: memory.NewQuota(memory.DefaultLimit).NewBuffer("scope"), size: 4, done: func() {}}
	Expect(u.body.Replace([]byte("body"))).To(Succeed())
	u.written()
	again, err := u.open()
	Expect(err).NotTo(HaveOccurred())
	Expect(io.ReadAll(again)).To(BeEquivalentTo("body"))
	u.written()
	Eventually(u.body.Len).Should(BeZero())
})
