package gateway

import (
	"context"
	"net"
	"runtime/pprof"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("A gateway leaves nothing that writes to the journal", func() {
	goroutines := func() string {
		var stacks strings.Builder
		Expect(pprof.Lookup("goroutine").WriteTo(&stacks, 1)).To(Succeed())
		return stacks.String()
	}
	writes := ContainSubstring("modelproxy.")
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		Expect(err).NotTo(HaveOccurred())
		return listener
	}

	It("if its manager stops before it serves", func(ctx context.Context) {
		startOneRunner(ctx)
		Eventually(goroutines).ShouldNot(writes)
	})

	It("once it has been stopped", func(ctx context.Context) {
		g := startOneRunner(ctx)
		serving, stop := context.WithCancel(ctx)
		defer stop()
		listener := listen()
		returned := make(chan error, 1)
		go func() { returned <- g.Serve(serving, listener, &Authority{}) }()
		Eventually(goroutines).Should(writes)
		stop()
		Eventually(returned).Should(Receive(Succeed()))
		Eventually(goroutines).ShouldNot(writes)
	})

	It("if its listener fails", func(ctx context.Context) {
		listener := listen()
		Expect(listener.Close()).To(Succeed())
		Expect(startOneRunner(ctx).Serve(ctx, listener, &Authority{})).To(MatchError(net.ErrClosed))
		Eventually(goroutines).ShouldNot(writes)
	})
})
