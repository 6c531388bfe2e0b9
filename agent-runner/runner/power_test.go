package runner_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/job"
	"belay.dev/belay/agent-runner/loop/looptest"
	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/runner"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

const (
	// fill writes 1.3 MB, and syncs nothing.
	fill     = `mkdir -p out; head -c 1300000 /dev/urandom >out/file`
	fillSize = 1300000
	// serveMCP, as its argument, makes the test program an MCP server with the tool "fill".
	serveMCP = "serve-mcp"
)

func TestMain(m *testing.M) {
	if !slices.Contains(os.Args, serveMCP) {
		m.Run()
		return
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	server.AddTool(&mcp.Tool{Name: "fill", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{}, exec.Command("sh", "-c", fill).Run()
		})
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}

// disk is an ext4 file system in a file. What the kernel has not written back is not in that file.
type disk struct{ image, dir string }

func mustRun(args ...string) {
	GinkgoHelper()
	out, err := exec.Command(args[0], args[1:]...).CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s", out)
}

func newDisk() disk {
	if _, err := exec.LookPath("mkfs.ext4"); err != nil || os.Geteuid() != 0 {
		Skip("needs root and mkfs.ext4")
	}
	d := disk{image: filepath.Join(GinkgoT().TempDir(), "image"), dir: GinkgoT().TempDir()}
	mustRun("mkfs.ext4", "-q", d.image, "16M")
	if out, err := exec.Command("mount", "-o", "loop", d.image, d.dir).CombinedOutput(); err != nil {
		Skip("cannot mount a loop device: " + string(out))
	}
	DeferCleanup(func() { mustRun("umount", d.dir) })
	return d
}

// sizeAfterPowerCut returns the size that out/file would have if the machine lost power now.
func (d disk) sizeAfterPowerCut() int64 {
	mustRun("cp", d.image, d.image+".cut")
	Expect(os.MkdirAll(d.image+".dir", 0o700)).To(Succeed())
	mustRun("mount", "-o", "loop", d.image+".cut", d.image+".dir")
	defer mustRun("umount", d.image+".dir")
	info, err := os.Stat(d.image + ".dir/out/file")
	if err != nil {
		return 0
	}
	return info.Size()
}

// oneLease adds to a gateway the poll that hands out one assignment.
type oneLease struct {
	*looptest.Gateway
	assignments chan protocol.Assignment
}

func (g oneLease) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path != "/v1/sync" {
		return g.Gateway.RoundTrip(r)
	}
	select {
	case a := <-g.assignments:
		w := httptest.NewRecorder()
		err := json.NewEncoder(w).Encode(protocol.Leases{Held: []string{a.Lease}, New: []protocol.Assignment{a}})
		return w.Result(), err
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

var _ = Describe("A power cut loses no file that the journal says was written", func() {
	env := []string{"PATH=/usr/bin:/bin"}
	atResult := func(g *looptest.Gateway) bool {
		return slices.ContainsFunc(g.Entries, func(e protocol.Entry) bool { return e.Kind == protocol.EntryToolResult })
	}
	atEnd := func(g *looptest.Gateway) bool { return g.End.Finish != nil }
	bash := protocol.Agent{Tools: []string{"Bash"}}
	use := func(command string) scripted.Reply { return scripted.Use("Bash", scripted.Args{"command": command}) }

	DescribeTable("by", func(agent protocol.Agent, call scripted.Reply, cutNow func(*looptest.Gateway) bool) {
		d := newDisk()
		model := scripted.Start(scripted.Turns(call, scripted.Say("Done.")), scripted.Options{})
		DeferCleanup(model.Close)
		ctx, stop := context.WithTimeout(context.Background(), time.Minute)
		defer stop()
		var size int64
		gateway := oneLease{&looptest.Gateway{Upstream: model.URL}, make(chan protocol.Assignment, 1)}
		gateway.Intercept = func(string, bool) int {
			defer GinkgoRecover()
			if ctx.Err() == nil && cutNow(gateway.Gateway) {
				size = d.sizeAfterPowerCut()
				stop()
			}
			return 0
		}
		session := gateway.Session()
		session.Client.Transport = gateway
		a := looptest.Assignment(string(scripted.Anthropic))
		a.Lease = session.Lease
		a.Agent.Tools, a.Agent.Command, a.Agent.MCPServers = agent.Tools, agent.Command, agent.MCPServers
		gateway.assignments <- a

		err := runner.Serve(ctx, runner.Config{Client: session.Client, Workspace: d.dir, Env: env})
		Expect(err).To(MatchError(context.Canceled))
		Expect(size).To(BeEquivalentTo(fillSize))
	},
		Entry("Bash", bash, use(fill), atResult),
		Entry("Bash that then fails", bash, use(fill+"; false"), atResult),
		Entry("what Bash left running", bash,
			use(`(trap '`+fill+`; exit' TERM; touch up; while :; do sleep 0.05; done) & until [ -e up ]; do :; done`), atEnd),
		Entry("an MCP server",
			protocol.Agent{MCPServers: []protocol.MCPServer{{Name: "s", Command: []string{os.Args[0], serveMCP}}}},
			scripted.Use("mcp__s__fill", nil), atResult),
		Entry("a command agent", protocol.Agent{Command: process.Shell(fill + "; echo done")}, scripted.Reply{}, atEnd),
	)

	It("by a job", func(ctx context.Context) {
		d := newDisk()
		sizes := make(chan int64, 1)
		gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer GinkgoRecover()
			var report protocol.JobReport
			Expect(json.NewDecoder(r.Body).Decode(&report)).To(Succeed())
			if report.Over {
				sizes <- d.sizeAfterPowerCut()
			}
			Expect(json.NewEncoder(w).Encode(protocol.JobGrant{Command: fill, Timeout: time.Minute})).To(Succeed())
		}))
		DeferCleanup(gateway.Close)
		client := &protocol.Client{URL: gateway.URL, Transport: gateway.Client().Transport}
		client.Token = func() (string, error) { return "token", nil }

		Expect(job.Run(ctx, job.Config{Client: client, Workspace: d.dir, Env: env, Log: GinkgoWriter})).To(Succeed())
		Expect(sizes).To(Receive(BeEquivalentTo(fillSize)))
	})
})
