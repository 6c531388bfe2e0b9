package bench

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/test/deliveries"
)

var _ = Describe("webhooks:", func() {
	It("a delivery is answered", func(ctx context.Context) {
		s := cluster.Space(instant)
		s.Apply(deliveries.Template)
		first, _ := deliveries.Numbered(0)
		Expect(s.Deliver(ctx, "many", "github", first).Result).To(Equal("Accepted"))

		// GitHub's payload for an issue has about 12 KB, in some 300 fields.
		filler := make([]map[string]string, 300)
		for i := range filler {
			filler[i] = map[string]string{"url": "https://api.github.com/users/octocat"}
		}
		url := s.HooksURL("many") + "/github"
		var times []time.Duration
		pace := time.Tick(100 * time.Millisecond)
		for number := range 50 * *runs {
			d := deliveries.GitHub("issues", deliveries.Payload("github-issues", "issue.number", number+1, "filler", filler))
			<-pace
			start := time.Now()
			answer, err := d.Send(ctx, deliveries.Direct, url)
			times = append(times, time.Since(start))
			Expect(answer, err).To(HaveField("Result", "Accepted"))
		}
		report("Delivery → 202, at 10 a second while their runs start", "p50 %s, p99 %s",
			ms(quantile(times, 0.5)), ms(quantile(times, 0.99)))
	})
})
