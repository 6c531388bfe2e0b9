package main

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = It("takes the installation's retention only if it is a positive duration", func() {
	from := func(value string) func(string) string { return func(string) string { return value } }
	Expect(retentionFromEnv(from(""))).To(BeEmpty())
	Expect(retentionFromEnv(from("7d"))).To(BeEquivalentTo("7d"))
	for _, bad := range []string{"7", "0s", "-1h"} {
		Expect(retentionFromEnv(from(bad))).Error().To(MatchError(ContainSubstring("BELAY_WORKSPACE_RETENTION")))
	}
})
