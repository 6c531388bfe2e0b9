package webui

import (
	"context"
	"net"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("The server", func() {
	var server *Server
	var own string
	BeforeEach(func() {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		Expect(err).NotTo(HaveOccurred())
		server, own = New(nil, listener), listener.Addr().String()
		ctx, stop := context.WithCancel(context.Background())
		stopped := make(chan error, 1)
		go func() { stopped <- server.Serve(ctx) }()
		DeferCleanup(func() {
			stop()
			Eventually(stopped).Should(Receive(Succeed()))
		})
	})
	// send posts an empty action, which is a bad request if it gets as far as being read.
	send := func(method, path string, headers ...string) (int, http.Header) {
		request, err := http.NewRequest(method, "http://"+own+path, nil)
		Expect(err).NotTo(HaveOccurred())
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			request.Header.Set(name, value)
		}
		request.Host = request.Header.Get("Host")
		response, err := http.DefaultClient.Do(request)
		Expect(err).NotTo(HaveOccurred())
		Expect(response.Body.Close()).To(Succeed())
		return response.StatusCode, response.Header
	}
	post := func(headers ...string) int {
		status, _ := send(http.MethodPost, "/api/act", headers...)
		return status
	}
	token := func() string {
		_, secret, _ := strings.Cut(server.URL(), "#token=")
		return "Authorization: Bearer " + secret
	}

	It("lets in its own page, by either of its names", func() {
		Expect(post(token(), "Origin: http://"+own)).To(Equal(http.StatusBadRequest))
		local := strings.Replace(own, "127.0.0.1", "localhost", 1)
		Expect(post(token(), "Host: "+local, "Origin: http://"+local)).To(Equal(http.StatusBadRequest))
	})

	It("gives another user of this computer no data", func() {
		Expect(post()).To(Equal(http.StatusUnauthorized))
		Expect(post("Authorization: Bearer " + New(nil, nil).secret)).To(Equal(http.StatusUnauthorized))
		for _, path := range []string{"/api/roots", "/api/overview", "/api/transcript"} {
			status, _ := send(http.MethodGet, path)
			Expect(status).To(Equal(http.StatusUnauthorized))
		}
	})

	It("refuses another site, even one that has the secret", func() {
		Expect(post(token(), "Origin: http://site.example")).To(Equal(http.StatusForbidden))
		Expect(post(token(), "Origin: http://127.0.0.1:1")).To(Equal(http.StatusForbidden))
		Expect(post(token(), "Origin: null")).To(Equal(http.StatusForbidden))
		Expect(post(token(), "Host: site.example", "Origin: http://site.example")).To(Equal(http.StatusForbidden))
	})

	It("serves a page that can load nothing from elsewhere and cannot be framed", func() {
		status, header := send(http.MethodGet, "/")
		Expect(status).To(Equal(http.StatusOK))
		Expect(
			header.Get("Content-Security-Policy"),
		).To(And(HavePrefix("default-src 'none'"), ContainSubstring("frame-ancestors 'none'"),
			Not(ContainSubstring("unsafe"))))
	})
})
