package live_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	testingclock "k8s.io/utils/clock/testing"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/live"
)

var _ = Describe("The activities of a scope", func() {
	It("are read once for all who ask at about the same time", func(ctx context.Context) {
		clock := testingclock.NewFakeClock(time.Now())
		j, err := journal.OpenSQLite(ctx, GinkgoT().TempDir())
		Expect(err).NotTo(HaveOccurred())
		hub := live.NewHub(j, clock)
		DeferCleanup(hub.Start())
		ask := func(scope string) error {
			_, err := hub.Activities(ctx, scope)
			return err
		}
		Expect(ask("watched")).To(Succeed())

		By("closing the journal, so that any further query fails")
		Expect(j.Close()).To(Succeed())
		for range 100 {
			Expect(ask("watched")).To(Succeed())
		}
		Expect(ask("other")).To(MatchError(ContainSubstring("closed")))
		clock.Step(time.Second)
		Eventually(ask).WithArguments("watched").Should(MatchError(ContainSubstring("closed")))
	})
})
