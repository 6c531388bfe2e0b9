package live_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/utils/clock"
	testingclock "k8s.io/utils/clock/testing"

	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/live"
	"belay.dev/belay/test/postgres"
)

func TestLive(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Live output of a manager")
}

var _ = BeforeSuite(func() { SetDefaultEventuallyTimeout(time.Minute) })

var topic = live.Topic{Scope: "scope", Task: "task"}

func start(j *journal.Journal, err error, c clock.WithTicker) (hub *live.Hub, stop func()) {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(j.Close)
	hub = live.NewHub(j, c)
	stop = hub.Start()
	DeferCleanup(stop)
	return hub, stop
}

// watcher keeps what it is sent.
type watcher struct {
	leave func()
	// stall, while it is locked, keeps the watcher from taking a frame.
	stall sync.Mutex

	mu    sync.Mutex
	board livetext.Board
	bytes int
}

// watch returns once the watcher has had its first frame.
func watch(hub *live.Hub, namespace string) *watcher {
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	w := &watcher{leave: cancel}
	begun, begin := context.WithCancel(ctx)
	go func() {
		defer begin()
		_ = hub.Watch(ctx, namespace, topic, func(frame livetext.Frame) error {
			begin()
			w.stall.Lock()
			defer w.stall.Unlock()
			w.mu.Lock()
			defer w.mu.Unlock()
			for _, piece := range frame.Pieces {
				w.board.Add(piece)
				w.bytes += len(piece.Text)
			}
			return nil
		})
	}()
	<-begun.Done()
	return w
}

func (w *watcher) piece() livetext.Piece {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.board.Drafts()) == 0 {
		return livetext.Piece{}
	}
	return w.board.Read("draft", 0)
}

func output(offset int, text string) []livetext.Piece {
	return []livetext.Piece{{Kind: livetext.Result, ID: "draft", Offset: int64(offset), Text: text, Oldest: offset == 0}}
}

// demand returns a function that gives what a runner's poll learns of the task, for Eventually.
func demand(hub *live.Hub) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		watched, err := hub.AwaitWatched(ctx, topic.Scope, livetext.Watched{"never": "equal"})
		return watched[topic.Task], err
	}
}

var _ = Describe("One manager", func() {
	var hub *live.Hub
	BeforeEach(func(ctx context.Context) {
		j, err := journal.OpenSQLite(ctx, GinkgoT().TempDir())
		hub, _ = start(j, err, clock.RealClock{})
	})

	It("holds no backlog for a stalled watcher, which holds up no other", func() {
		stalled, quick := watch(hub, "a"), watch(hub, "a")
		stalled.stall.Lock()
		text := strings.Repeat("x", livetext.MaxText)
		const pieces = 1000
		for i := range pieces {
			hub.Publish(topic, output(i*len(text), text))
		}
		complete := HaveField("End()", BeEquivalentTo(pieces*len(text)))
		Eventually(quick.piece).Should(complete)
		stalled.stall.Unlock()
		Eventually(stalled.piece).Should(complete)
		Expect(stalled.bytes).To(BeNumerically("<=", 2*livetext.MaxText))
	})

	It("refuses watchers past a namespace's limit and past its own, until one leaves", func(ctx context.Context) {
		refusal := func(namespace string) error {
			return hub.Watch(ctx, namespace, topic, func(livetext.Frame) error { return context.Canceled })
		}
		var last *watcher
		for i := range live.MaxWatchers {
			if i == live.MaxWatchersOfNamespace {
				Expect(refusal("0")).To(MatchError(live.ErrTooManyWatchers))
			}
			last = watch(hub, fmt.Sprint(i/live.MaxWatchersOfNamespace))
		}
		Expect(refusal("new")).To(MatchError(live.ErrTooManyWatchers))
		last.leave()
		Eventually(refusal).WithArguments("new").Should(MatchError(context.Canceled))
	})
})

var _ = Describe("Two managers", func() {
	It("pass on text of any kind, ask again after a hole, and forget a demand that has ended", func(ctx context.Context) {
		server, err := postgres.New(ctx)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(server.Close)
		url, err := server.NewDatabase(ctx)
		Expect(err).NotTo(HaveOccurred())
		runnersClock, watchersClock := testingclock.NewFakeClock(time.Now()), testingclock.NewFakeClock(time.Now())
		j, err := journal.OpenPostgres(ctx, url)
		runners, _ := start(j, err, runnersClock)
		j, err = journal.OpenPostgres(ctx, url)
		watchers, stopWatchers := start(j, err, watchersClock)
		renewed := func(ctx context.Context) (string, error) {
			watchersClock.Step(2 * time.Second)
			return demand(runners)(ctx)
		}
		Expect(demand(runners)(ctx)).To(BeEmpty())

		w := watch(watchers, "a")
		Eventually(ctx, renewed).ShouldNot(BeEmpty())
		text := strings.Repeat("<\x01€\"", 5000)
		Eventually(func() string {
			// The watchers' manager may not listen yet.
			runners.Publish(topic, output(0, text))
			return w.piece().Text
		}).WithPolling(time.Second / 4).Should(Equal(text))

		before, err := demand(runners)(ctx)
		Expect(err).NotTo(HaveOccurred())
		runners.Publish(topic, output(len(text)+1, "after a hole"))
		Eventually(ctx, renewed).ShouldNot(Equal(before))
		Expect(w.piece().Text).To(Equal(text))
		w.leave()
		Eventually(ctx, demand(runners)).Should(BeEmpty())

		By("losing the watchers' manager without a word")
		watch(watchers, "a")
		Eventually(ctx, demand(runners)).ShouldNot(BeEmpty())
		stopWatchers()
		Eventually(ctx, func(ctx context.Context) (string, error) {
			runnersClock.Step(2 * time.Second)
			return demand(runners)(ctx)
		}).Should(BeEmpty())
	})
})
