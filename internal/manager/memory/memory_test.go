package memory

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestMemory(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Memory")
}

var _ = Describe("A pool", func() {
	var p *pool
	BeforeEach(func() { p = newPool(100) })

	// enqueue starts to wait for bytes, and returns once the wait is in line or over.
	enqueue := func(ctx context.Context, owner string, size int64) <-chan error {
		inLine := func() int {
			p.mu.Lock()
			defer p.mu.Unlock()
			return len(p.queues[owner])
		}
		before, done := inLine(), make(chan error, 1)
		go func() { done <- p.acquire(ctx, owner, size) }()
		Eventually(func() bool { return inLine() > before || len(done) > 0 }).Should(BeTrue())
		return done
	}

	It("leaves room for a newcomer, however much others ask for", func() {
		for _, owner := range []string{"a", "b", "c"} {
			for p.tryAcquire(owner, 1) {
			}
		}
		Expect(p.held).To(Equal(map[string]int64{"a": 50, "b": 25, "c": 13}))
		Expect(p.tryAcquire("newcomer", 10)).To(BeTrue())
	})

	It("serves others while an owner that has its share waits", func(ctx context.Context) {
		Expect(p.acquire(ctx, "busy", 50)).To(Succeed())
		more := enqueue(ctx, "busy", 10)
		Eventually(enqueue(ctx, "quiet", 10)).Should(Receive(Succeed()))
		Expect(more).NotTo(Receive())
		p.release("busy", 50)
		Eventually(more).Should(Receive(Succeed()))
	})

	It("lets owners take turns", func(ctx context.Context) {
		Expect(p.acquire(ctx, "a", 100)).To(Succeed())
		first, second, other := enqueue(ctx, "a", 100), enqueue(ctx, "a", 100), enqueue(ctx, "b", 100)
		p.release("a", 100)
		Eventually(first).Should(Receive(Succeed()))
		p.release("a", 100)
		Eventually(other).Should(Receive(Succeed()))
		Expect(second).NotTo(Receive())
	})

	It("keeps room for a large request until it is served or gives up", func(ctx context.Context) {
		Expect(p.acquire(ctx, "a", 10)).To(Succeed())
		patient, giveUp := context.WithCancel(ctx)
		large, small := enqueue(patient, "b", 100), enqueue(ctx, "c", 1)
		Expect(small).NotTo(Receive())
		giveUp()
		Eventually(large).Should(Receive(MatchError(context.Canceled)))
		Eventually(small).Should(Receive(Succeed()))
	})
})

var _ = Describe("A quota", func() {
	var q *Quota
	BeforeEach(func() { q = NewQuota(leastLimit) })

	It("refuses the requests of an owner past its share of places, and of no other", func() {
		for range 64 {
			Expect(q.Admit("busy")).Error().NotTo(HaveOccurred())
		}
		Expect(q.Admit("busy")).Error().To(MatchError(ErrBusy))
		Expect(q.Admit("quiet")).Error().NotTo(HaveOccurred())
	})

	It("grants more than it has to one at a time, and holds up no ordinary request for that", func(ctx context.Context) {
		huge := q.NewReservation("a")
		Expect(huge.Resize(ctx, 1<<40)).To(Succeed())
		Expect(q.NewReservation("a").Resize(ctx, 1<<20)).To(Succeed())

		reads, done := 0, make(chan error)
		go func() {
			_, err := Read(ctx, q.NewReservation("b"), func() (string, int64, error) {
				reads++
				return "value", 1 << 40, nil
			})
			done <- err
		}()
		Consistently(done).ShouldNot(Receive())
		huge.Release()
		Eventually(done).Should(Receive(Succeed()))
		Expect(reads).To(Equal(2))
	})

	It("keeps bodies whole as they move to files, and gets everything back", func() {
		dir := GinkgoT().TempDir()
		GinkgoT().Setenv("TMPDIR", dir)
		random := rand.NewChaCha8([32]byte{})
		var buffers []*Buffer
		for _, size := range []int{0, 100, smallBytes + 1, 1 << 20, 1 << 20, 5 << 20} {
			want := make([]byte, size)
			_, _ = random.Read(want)
			received, replaced := q.NewBuffer("a"), q.NewBuffer("a")
			Expect(received.Receive(bytes.NewReader(want), int64(size), 0)).To(Succeed())
			Expect(replaced.Receive(strings.NewReader("old"), -1, 1<<20)).To(Succeed())
			Expect(replaced.Replace(want[: size/2 : size/2])).To(Succeed())
			Expect(replaced.Write(want[size/2:])).To(Equal(size - size/2))
			for _, b := range []*Buffer{received, replaced} {
				whole, err := b.Bytes()
				var part bytes.Buffer
				Expect(b.CopyTo(&part, int64(size/3), int64(size)), err).To(Succeed())
				Expect(bytes.Equal(whole, want) && bytes.Equal(part.Bytes(), want[size/3:])).To(BeTrue(), "of %d", size)
			}
			buffers = append(buffers, received, replaced)
		}
		inMemory := 0
		for _, b := range buffers {
			inMemory += len(b.data)
			b.Close()
		}
		Expect(inMemory).To(BeNumerically("<=", leastLimit/16+smallBytes))
		Expect(os.ReadDir(dir)).To(BeEmpty())
		Expect(q.buffered.held).To(BeEmpty())
		Expect(q.resident.TryAcquire(leastLimit / 16)).To(BeTrue())
	})

	It("refuses a large body past its owner's share of the disk, and never a small one", func() {
		Expect(q.NewBuffer("busy").Expect(bufferedBytes / 2)).To(Succeed())
		Expect(q.NewBuffer("busy").Expect(1 << 20)).To(MatchError(ErrBusy))
		Expect(q.NewBuffer("busy").Expect(smallBytes)).To(Succeed())
		Expect(q.NewBuffer("quiet").Expect(1 << 20)).To(Succeed())
	})

	It("names the cause if it cannot make a file", func() {
		GinkgoT().Setenv("TMPDIR", GinkgoT().TempDir()+"/missing")
		Expect(q.NewBuffer("a").Write(make([]byte, largestResident+1))).Error().To(MatchError(ErrFile))
	})
})

var _ = It("The limit comes from the environment", func() {
	of := func(text string) (int64, error) { return LimitFromEnv(func(string) string { return text }) }
	Expect(of("")).To(BeEquivalentTo(DefaultLimit))
	Expect(of("536870912")).To(BeEquivalentTo(512 << 20))
	Expect(of("2Gi")).Error().To(MatchError(ContainSubstring(`BELAY_MEMORY_LIMIT is "2Gi"`)))
})
