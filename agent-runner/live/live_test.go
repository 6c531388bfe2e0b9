package live_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/live"
	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/protocol"
)

func TestLive(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Live output of a runner")
}

const secret = "hunter2-hunter2"

// gateway answers each poll with the next value of watched, and keeps the pieces that it gets.
type gateway struct {
	watched chan livetext.Watched

	mu     sync.Mutex
	pieces []livetext.Piece
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if r.URL.Path == livetext.WatchedPath {
		select {
		case watched := <-g.watched:
			_ = json.NewEncoder(w).Encode(watched)
		case <-r.Context().Done():
		}
		return
	}
	var pieces []livetext.Piece
	_ = json.Unmarshal(body, &pieces)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pieces = append(g.pieces, pieces...)
	_, _ = io.WriteString(w, "{}")
}

// text returns all that was sent, in order.
func (g *gateway) text() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	var text strings.Builder
	for _, piece := range g.pieces {
		text.WriteString(piece.Text)
	}
	return text.String()
}

var _ = Describe("A task's drafts", func() {
	var (
		g    *gateway
		task *live.Task
	)
	BeforeEach(func() {
		SetDefaultEventuallyTimeout(protocol.PodGrace)
		g = &gateway{watched: make(chan livetext.Watched)}
		server := httptest.NewServer(g)
		DeferCleanup(server.Close)
		client := &protocol.Client{URL: server.URL, Transport: server.Client().Transport}
		client.Token = func() (string, error) { return "token", nil }
		sender := live.NewSender(client, redact.New([]string{secret}, nil))
		ctx, cancel := context.WithCancel(context.Background())
		DeferCleanup(cancel)
		go sender.Run(ctx)
		task, _ = sender.Open(ctx, protocol.Assignment{Lease: "lease", AgentTask: "mine"})
	})
	byteByByte := func(to io.Writer, text string) {
		for _, b := range []byte(text) {
			Expect(to.Write([]byte{b})).To(Equal(1))
		}
	}

	It("are sent only while the task is watched, and again from their start on demand", func() {
		draft := task.Begin(livetext.Draft{Kind: livetext.Reply})
		byteByByte(draft, "early ")
		g.watched <- livetext.Watched{"other": "1"}
		g.watched <- livetext.Watched{"other": "2"}
		Expect(g.text()).To(BeEmpty())

		g.watched <- livetext.Watched{"mine": "1"}
		byteByByte(draft, "späť ")
		Eventually(g.text).Should(Equal("early späť "))
		g.watched <- livetext.Watched{"mine": "2"}
		Eventually(g.text).Should(Equal("early späť early späť "))
	})

	DescribeTable("have a command's output as plain text, without secrets", func(ctx context.Context, raw, shown string) {
		g.watched <- livetext.Watched{"mine": "1"}
		byteByByte(live.Output(task.WithOutput(ctx, livetext.Draft{Kind: livetext.Result})), raw)
		Eventually(g.text).Should(Equal(shown))
	},
		Entry("a secret in pieces", "key="+secret+" and hunter2-hun", "key=[REDACTED] and "),
		Entry("a secret with a colour in it", "hunter2\x1b[1;31m-hunter2\x1b[m.", "[REDACTED]."),
		Entry("a title, and one that never ends", "a\x1b]0;title\ab\x1b]0;open\nc", "ab\nc"),
		Entry("a progress bar", "1%\r50%\r100%\r\ndone\r\n", "1%\n100%\ndone\n"),
		Entry("bytes that are no text", "a\xff\x00b", "a??b"),
	)

	It("have a reply's text without a secret that two events share, and without what precedes the final answer", func() {
		g.watched <- livetext.Watched{"mine": "1"}
		stream := provider.NewTextWriter(func() io.Writer { return task.Begin(livetext.Draft{Kind: livetext.Reply}) })
		delta := func(text string) string {
			return `data: {"type":"response.output_text.delta","delta":"` + text + "\"}\r\n\r\n"
		}
		byteByByte(stream, delta("Use hunter2-")+delta("hunter2."))
		Eventually(g.text).Should(Equal("Use [REDACTED]."))
		byteByByte(stream, `data: {"type":"response.output_item.added","item":{"phase":"final_answer"}}`+"\n\n"+delta("OK"))
		Eventually(g.text).Should(HaveSuffix("OK"))
		g.mu.Lock()
		defer g.mu.Unlock()
		Expect(g.pieces).To(ContainElement(And(HaveField("Text", "OK"), HaveField("Offset", BeZero()))))
	})
})

// BenchmarkUnwatched measures what a command's output costs while nobody watches.
func BenchmarkUnwatched(b *testing.B) {
	task, stop := live.NewSender(nil, redact.New([]string{secret}, nil)).Open(b.Context(), protocol.Assignment{})
	defer stop()
	out := live.Output(task.WithOutput(b.Context(), livetext.Draft{Kind: livetext.Result}))
	chunk := []byte(strings.Repeat("ok  \tshop/cart\t0.012s\n", 1500))
	b.SetBytes(int64(len(chunk)))
	for b.Loop() {
		_, _ = out.Write(chunk)
	}
}
