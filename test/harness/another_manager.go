package harness

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// AnotherManager starts a second manager on the same PostgreSQL, until the spec ends. The first must lead already, so
// runners still call only that one.
func (l *Local) AnotherManager() *Local {
	GinkgoHelper()
	Expect(l.JournalURL).NotTo(BeEmpty(), "only PostgreSQL serves two managers")
	other := &Local{Cluster: newCluster(l.Config, l.Host), JournalURL: l.JournalURL, address: "127.0.0.1:0"}
	other.StartManager()
	DeferCleanup(other.StopManager)
	Eventually(func() error { _, err := other.get("/", ""); return err }).Should(MatchError(ContainSubstring("404")))
	return other
}
