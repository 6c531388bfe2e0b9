package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
)

var _ = It("A duration may have days, and whatever the API server accepts is read as it is meant", func() {
	const day = 24 * time.Hour
	s := local.Space(done)
	task := func(text string) string {
		return lone("t", "description: Go., human: true, timeout: '"+text+"', workspace: {retention: '"+text+"'}")
	}
	for text, meant := range map[string]time.Duration{
		"7d": 7 * day, "1.5d": 36 * time.Hour, "1d12h30m1s": day + 12*time.Hour + 30*time.Minute + time.Second,
		"0d1ms": time.Millisecond, "90s": 90 * time.Second, "9999d99999h": 9999*day + 99999*time.Hour,
	} {
		s.Apply(task(text))
		Expect(s.Task("t").Spec.Workspace.Retention.Or(0)).To(Equal(meant), text)
	}
	for _, text := range []string{"", "0d", "0.0d0s", "d", "7", "-1d", "1h1d", "1d1d", "99999d", "1w"} {
		Expect(s.TryApply(task(text))).To(MatchError(ContainSubstring("must be a positive duration in d, h")), text)
	}
	Expect(v1alpha1.Duration("1d-1h").Parse()).Error().To(HaveOccurred())
})
