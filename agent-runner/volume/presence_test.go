package volume_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/volume"
)

func TestVolume(t *testing.T) {
	RegisterFailHandler(Fail)
	// This is less than the time after which Enter gives up, so only a Leave can end a wait here.
	SetDefaultEventuallyTimeout(10 * time.Second)
	RunSpecs(t, "Volume")
}

var _ = Describe("A run that enters the workspace", func() {
	var dir string
	var earlier *volume.Presence
	enter := func(name string, after ...string) <-chan *volume.Presence {
		entered := make(chan *volume.Presence, 1)
		go func() {
			defer GinkgoRecover()
			presence, err := volume.Enter(context.Background(), dir, name, after...)
			Expect(err).NotTo(HaveOccurred())
			entered <- presence
		}()
		return entered
	}
	waitsForEarlier := func(entered <-chan *volume.Presence) {
		Consistently(entered).ShouldNot(Receive())
		earlier.Leave()
		Eventually(entered).Should(Receive())
	}
	BeforeEach(func() {
		dir = GinkgoT().TempDir()
		earlier = <-enter("test")
		DeferCleanup(earlier.Leave)
	})

	It("does not wait for another task that runs", func() { Eventually(enter("build")).Should(Receive()) })

	It("waits for an earlier run of its task", func() { waitsForEarlier(enter("test")) })

	It("waits for the task whose failure led to it", func() { waitsForEarlier(enter("mend", "test")) })

	It("waits for any run that is stopping", func() {
		earlier.MarkStopping()
		waitsForEarlier(enter("build"))
	})
})
