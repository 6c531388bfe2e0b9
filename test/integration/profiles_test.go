package integration

import (
	"net"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/manager"
)

var _ = It("A manager serves profiles at the address that it is given", func() {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	Expect(free.Close()).To(Succeed())
	restartWith := func(configure func(*manager.Options)) {
		local.StopManager()
		local.Configure = configure
		local.StartManager()
	}
	restartWith(func(o *manager.Options) { o.PprofAddress = free.Addr().String() })
	DeferCleanup(func() { restartWith(nil) })

	Eventually(http.Get).WithArguments("http://" + free.Addr().String() + "/debug/pprof/goroutine?debug=1").
		Should(HaveHTTPBody(ContainSubstring("goroutine profile")))
})
