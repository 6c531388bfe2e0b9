package chaos

import (
	"context"
	"fmt"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/test/deliveries"
	"belay.dev/belay/test/harness"
)

// startsOneRunEach kills the manager that victim picks while deliveries come: once, and once more for every 400.
func startsOneRunEach(ctx context.Context, victim func(*harness.Space) corev1.Pod) {
	count := setting("CHAOS_DELIVERIES", 30)
	kills := 1 + count/400
	s := cluster.Space(nil)
	s.Apply(deliveries.Template)
	campaign := &deliveries.Campaign{URL: s.HooksURL("many"), Count: count, Senders: 8}

	// The senders pause while a victim is picked, or they would be done before it is dead.
	gate := make(chan struct{}, 1)
	campaign.Transport = harness.Transport(func(r *http.Request) (*http.Response, error) {
		gate <- struct{}{}
		<-gate
		return deliveries.Direct.RoundTrip(r)
	})
	sent := make(chan map[string]string, 1)
	go func() {
		defer GinkgoRecover()
		sent <- campaign.Run(ctx)
	}()
	for kill := range kills {
		// All the kills fall among first sendings, which are two thirds of the whole.
		Eventually(campaign.Accepted.Load).WithPolling(time.Millisecond).Should(BeNumerically(">", 2*count*(kill+1)/(kills+2)))
		gate <- struct{}{}
		pod := victim(s)
		<-gate
		crash(func() corev1.Pod { return pod })
	}
	var runs map[string]string
	Eventually(sent).Should(Receive(&runs))
	s.AwaitOneRunEach(runs)
	AddReportEntry("deliveries", fmt.Sprintf("%d accepted and %d failed sendings, %d kills, %d runs",
		campaign.Accepted.Load(), campaign.Failed.Load(), kills, len(runs)))
	awaitManagers(ctx)
	s.AwaitOneRunEach(runs)
}
