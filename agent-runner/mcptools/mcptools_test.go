package mcptools_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/mcptools"
	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

const (
	token = "Bearer 0123456789abcdef"
	// stdio, as its argument, makes the test program a server.
	stdio = "serve-stdio"
)

var longName = strings.Repeat("x", 100)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == stdio {
		_ = newServer(func() { os.Exit(9) }).Run(context.Background(), &mcp.StdioTransport{})
		return
	}
	m.Run()
}

func TestMCP(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	RunSpecs(t, "MCP")
}

func newServer(crash func()) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	add := func(name, schema string, run func() *mcp.CallToolResult) {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(schema)},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return run(), nil })
	}
	text := func(text string) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
	}
	const plain = `{"type":"object"}`
	for _, name := range []string{"a.b", "a_b", longName} {
		add(name, plain, func() *mcp.CallToolResult { return text(name) })
	}
	var count atomic.Int64
	add("count", plain, func() *mcp.CallToolResult { return text(fmt.Sprint(count.Add(1))) })
	add("crash", plain, func() *mcp.CallToolResult { crash(); return text("") })
	add("choice", `{"type":"object","anyOf":[{"properties":{"x":{"type":"array"}},"required":["x"]},{"properties":{"x":{"type":"string"}}}],
		"allOf":[{"$ref":"#/$defs/y"}],"$defs":{"y":{"$ref":"#","properties":{"y":{"type":"integer"}},"required":["y"]}}}`, func() *mcp.CallToolResult {
		return &mcp.CallToolResult{IsError: true, Content: append(text("bad "+token).Content, &mcp.ImageContent{MIMEType: "image/png", Data: []byte("abc")})}
	})
	return server
}

// remote is an HTTP server that wants the token, and forgets its sessions at a restart.
type remote struct {
	*httptest.Server
	stateless bool
	handler   atomic.Pointer[mcp.StreamableHTTPHandler]
	crashes   atomic.Int64
}

func startRemote(stateless bool) *remote {
	r := &remote{stateless: stateless}
	r.restart()
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.handler.Load().ServeHTTP(w, req)
	}))
	DeferCleanup(r.Close)
	return r
}

func (r *remote) restart() {
	server := newServer(func() {
		r.crashes.Add(1)
		r.restart()
		r.CloseClientConnections()
	})
	r.handler.Store(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: r.stateless}))
}

func at(url string) protocol.MCPServer {
	return protocol.MCPServer{URL: url, HeaderVars: map[string]string{"Authorization": "BELAY_HEADER_X"}}
}

func local() protocol.MCPServer {
	self, err := os.Executable()
	Expect(err).NotTo(HaveOccurred())
	return protocol.MCPServer{Command: []string{self, stdio}}
}

func connect(server protocol.MCPServer, approvals ...string) (*mcptools.Servers, error) {
	server.Name = "s"
	host := mcptools.Host{Processes: process.NewGroup(GinkgoT().TempDir(), nil), Env: []string{"BELAY_HEADER_X=" + token + "\n"},
		Secrets: redact.New([]string{token}, nil), Log: io.Discard}
	DeferCleanup(host.Processes.Close)
	servers, err := mcptools.Connect(context.Background(), protocol.Agent{MCPServers: []protocol.MCPServer{server}, RequireApproval: approvals}, host)
	if err == nil {
		DeferCleanup(servers.Close)
	}
	return servers, err
}

func connected(server protocol.MCPServer, approvals ...string) *mcptools.Servers {
	GinkgoHelper()
	servers, err := connect(server, approvals...)
	Expect(err).NotTo(HaveOccurred())
	return servers
}

func find(servers *mcptools.Servers, name string) (tool tools.Tool) {
	GinkgoHelper()
	Expect(servers.Tools).To(ContainElement(HaveField("Name", "mcp__s__"+name), &tool))
	return tool
}

func call(tool tools.Tool) tools.Result { return tool.Run(context.Background(), json.RawMessage(`{}`)) }

var unknownOutcome = And(HaveField("IsError", true), HaveField("Text", ContainSubstring("outcome is unknown")))

var _ = Describe("an MCP server", func() {
	It("has its tools under names that are portable, distinct and still need their approval", func() {
		servers := connected(local(), "mcp__s__a.b", "mcp__s__"+longName)
		Expect(servers.Tools).To(HaveEach(HaveField("Name", MatchRegexp(`^mcp__s__[a-zA-Z0-9_-]{1,56}$`))))
		Expect(call(find(servers, "a_b")).Text).To(Equal("a_b"))
		var guarded []string
		for _, name := range servers.RequireApproval {
			guarded = append(guarded, call(find(servers, strings.TrimPrefix(name, "mcp__s__"))).Text)
		}
		Expect(guarded).To(ConsistOf("a.b", longName))
	})

	It("has a schema with a choice at its top made portable", func() {
		Expect(find(connected(local()), "choice").Schema).To(MatchJSON(`{"type":"object","required":["y"],
			"$defs":{"y":{"$ref":"#","properties":{"y":{"type":"integer"}},"required":["y"]}},
			"properties":{"y":{"type":"integer"},"x":{"anyOf":[{"type":"array","items":{}},{"type":"string"}]}}}`))
	})

	It("has its errors told as text, without secrets", func() {
		Expect(call(find(connected(local()), "choice"))).To(Equal(
			tools.Result{IsError: true, Text: "bad [REDACTED]\n[3 bytes of image/png, which cannot be shown]"}))
	})

	It("offers only the allowed tools, and refuses a name that it does not have", func() {
		server := local()
		server.Tools = []string{"count"}
		Expect(connected(server).Tools).To(HaveLen(1))
		Expect(connect(server, "mcp__s__cuont")).Error().To(MatchError(ContainSubstring(`no tool "cuont"`)))
		server.Tools = []string{"nope"}
		Expect(connect(server)).Error().To(MatchError(ContainSubstring(`MCP server "s": it has no tool "nope"; its tools are a.b,`)))
	})

	It("keeps running between calls, and is started again after a crash", func() {
		servers := connected(local())
		count := find(servers, "count")
		Expect([]string{call(count).Text, call(count).Text}).To(Equal([]string{"1", "2"}))
		Expect(call(find(servers, "crash"))).To(unknownOutcome)
		Expect(call(count).Text).To(Equal("1"))
	})

	It("that does not start is reported with its last words", func() {
		Expect(connect(protocol.MCPServer{Command: process.Shell("echo no license >&2; exit 3")})).Error().To(
			MatchError(ContainSubstring(`ended with code 3, and last wrote "no license"`)))
	})

	DescribeTable("over HTTP is reconnected, and never sent a call twice", func(stateless bool) {
		r := startRemote(stateless)
		servers := connected(at(r.URL))
		count := find(servers, "count")
		Expect(call(count).Text).To(Equal("1"))
		r.restart()
		Expect(call(count).Text).To(Equal("1"))
		Expect(call(find(servers, "crash"))).To(unknownOutcome)
		Expect(call(count).Text).To(Equal("1"))
		Expect(r.crashes.Load()).To(BeEquivalentTo(1))
	}, Entry("with sessions", false), Entry("without", true))

	It("does not have its headers follow a redirect to another host", func() {
		redirect := httptest.NewServer(http.RedirectHandler(startRemote(false).URL, http.StatusTemporaryRedirect))
		DeferCleanup(redirect.Close)
		Expect(connect(at(redirect.URL))).Error().To(MatchError(ContainSubstring("Unauthorized")))
	})
})
