package process_test

import (
	"context"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/process"
)

var _ = Describe("a program that cleans up on SIGTERM", func() {
	// The clean-up is a new process and takes a while, so SIGKILL or a second SIGTERM would cut it short.
	const script = `trap 'sleep 1.2 && rm lock; exit' TERM; touch lock; while :; do sleep 0.05; done`
	var group *process.Group
	var lock string
	BeforeEach(func() {
		group = newGroup()
		dir, _ := run(group, "pwd")
		lock = filepath.Join(dir, "lock")
	})

	It("may finish that when its task is cancelled", func() {
		ctx, cancel := context.WithCancel(context.Background())
		go func() {
			defer GinkgoRecover()
			defer cancel()
			Eventually(lock).Should(BeAnExistingFile())
		}()
		_, err := group.Run(ctx, process.Command{Args: process.Shell(script)})
		Expect(err).To(MatchError(context.Canceled))
		Expect(lock).NotTo(BeAnExistingFile())
	})

	DescribeTable("may finish that when its group is closed", func(before, after string) {
		run(group, before+`bash -c "`+script+`" & until [ -e lock ]; do sleep 0.01; done; `+after)
		group.Close()
		Expect(lock).NotTo(BeAnExistingFile())
	},
		Entry("in the background", "", ""),
		Entry("in a new session", "setsid ", ""),
		Entry("while it is stopped", "", "kill -STOP $!"),
	)
})
