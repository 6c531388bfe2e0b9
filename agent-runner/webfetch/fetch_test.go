package webfetch_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/webfetch"
)

func TestWebFetch(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "WebFetch")
}

// These addresses are only compared. Nothing connects to them.
var _ = DescribeTable("The check of an address", func(allowed bool, addresses ...string) {
	for _, address := range addresses {
		Expect(webfetch.CheckAddress(netip.MustParseAddr(address)) == nil).To(Equal(allowed), address)
	}
},
	Entry("refuses link-local ones in any spelling", false,
		"169.254.0.1", "169.254.169.254", "::ffff:169.254.0.1", "64:ff9b::a9fe:1", "fe80::1", "fe80::1%eth0"),
	Entry("refuses other metadata services", false, "fd00:ec2::254", "fd00:ec2::254%eth0", "100.100.100.200", "168.63.129.16"),
	Entry("leaves the rest to the network policy", true, "203.0.113.7", "10.0.0.1", "127.0.0.1", "2001:db8::1", "fd12::1"),
)

var _ = Describe("A fetch", func() {
	var fetcher webfetch.Fetcher
	BeforeEach(func() {
		fetcher = webfetch.Fetcher{Getenv: func(string) string { return "" }, Check: webfetch.CheckAddress}
	})
	serve := func(handler http.HandlerFunc) string {
		server := httptest.NewServer(handler)
		DeferCleanup(server.Close)
		return server.URL
	}
	page := func(contentType, body string) string {
		return serve(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			_, _ = io.WriteString(w, body)
		})
	}
	fetch := func(address string) (string, error) { return fetcher.Fetch(context.Background(), address) }

	It("makes Markdown of a page, with whole links and without scripts", func() {
		site := page("text/html", `<script>evil()</script><h1>Título</h1><a href="next">on</a>
			<table><tr><th>a</th></tr><tr><td>1</td></tr></table><img src="data:image/png;base64,`+strings.Repeat("A", 99)+`">`)
		Expect(fetch(site + "/docs/first")).To(Equal("# Título\n\n[on](" + site + "/docs/next)\n\n| a |\n|---|\n| 1 |\n\n![](data:)"))
	})

	DescribeTable("keeps apart what the page does", func(html, markdown string) {
		Expect(fetch(page("text/html", html))).To(Equal(markdown))
	},
		Entry("a power", `10<sup>6</sup>`, "10^6"),
		Entry("its address and that of its links", `<base href="http://docs.example/v2/"><a href="a">on</a>`,
			"[on](http://docs.example/v2/a)"),
		Entry("itself and the page that it leads to", `<meta http-equiv="Refresh" content="0; URL='new.html'">`,
			"[The page sends a browser on to new.html]\n"),
		Entry("a price that no longer holds", `<del>10</del> 5`, "~~10~~ 5"),
		Entry("the cells of a table, of which none is padded to the longest",
			`<table><tr><th>a<th>b<tr><td>longer<td>1<br>2</table>`, "| a | b |\n|---|---|\n| longer | 1  <br />2 |"),
		Entry("those of a table that Markdown cannot hold",
			`<table><tr><td>1<td>2<tr><td><h1>3</h1></table>`, "1\n2\n\n# 3"),
		Entry("those of a table whose spans would fill the memory",
			`<table><tr><td colspan=2000 rowspan=2000>1<td>2</table>`, "1\n2"),
	)

	It("obeys a declared character set, and leaves other text as it is", func() {
		Expect(fetch(page("text/html; charset=iso-8859-1", "<p>caf\xe9</p>"))).To(Equal("café"))
		late := `{"a": "` + strings.Repeat("x", 2000) + `<é>"}`
		Expect(fetch(page("application/json", late))).To(Equal(late))
	})

	It("names what it cannot show", func() {
		Expect(fetch(page("image/png", "\x89PNG\r\n\x1a\n"))).Error().To(MatchError(ContainSubstring("image/png")))
		Expect(fetch("file:///etc/passwd")).Error().To(MatchError(ContainSubstring("not an http or https address")))
	})

	It("fails on an error status, and shows the page", func() {
		text, err := fetch(serve(http.NotFound))
		Expect(text).To(ContainSubstring("page not found"))
		Expect(err).To(MatchError("the server answered 404 Not Found"))
	})

	It("ends a page that has no end, and redirects that have none", func() {
		endless := serve(func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, strings.Repeat("é\n", 4096))
			}
		})
		text, err := fetch(endless)
		Expect(err).NotTo(HaveOccurred())
		Expect(text[:3] + text[len(text)-37:]).To(Equal("é\n\n[Only the first 5 MiB were fetched.]"))
		circle := serve(func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/", http.StatusFound) })
		Expect(fetch(circle)).Error().To(MatchError(ContainSubstring("10 redirects")))
	})

	It("asks the check again after a redirect, and then does not connect", func() {
		var connections atomic.Int32
		barred := httptest.NewUnstartedServer(http.NotFoundHandler())
		barred.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
		barred.Start()
		DeferCleanup(barred.Close)
		var redirected atomic.Bool
		first := serve(func(w http.ResponseWriter, r *http.Request) {
			redirected.Store(true)
			http.Redirect(w, r, barred.URL, http.StatusFound)
		})
		errBarred := errors.New("barred")
		fetcher.Check = func(netip.Addr) error {
			if redirected.Load() {
				return errBarred
			}
			return nil
		}
		Expect(fetch(first)).Error().To(MatchError(errBarred))
		Expect(connections.Load()).To(BeZero())
	})
})
