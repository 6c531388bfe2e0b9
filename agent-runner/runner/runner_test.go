package runner_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/runner"
	"belay.dev/belay/agent-runner/volume"
	"belay.dev/belay/internal/protocol"
)

func TestRunner(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	RunSpecs(t, "Runner")
}

// faulty is a transport that panics for the lease "panic".
type faulty struct{ http.RoundTripper }

func (f faulty) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path == "/v1/leases/panic/load" {
		panic("a bug")
	}
	return f.RoundTripper.RoundTrip(r)
}

var _ = Describe("a runner", func() {
	var (
		dir    string
		leases chan protocol.Leases
		ends   chan protocol.Request
		stop   func()
		denied atomic.Bool
		// emptyPolls counts the polls in which the runner held no lease.
		emptyPolls atomic.Int32
	)
	BeforeEach(func() {
		dir, leases, ends = GinkgoT().TempDir(), make(chan protocol.Leases), make(chan protocol.Request, 8)
		mux := http.NewServeMux()
		mux.HandleFunc("/v1/sync", func(w http.ResponseWriter, r *http.Request) {
			var sync protocol.Sync
			_ = json.NewDecoder(r.Body).Decode(&sync)
			if len(sync.Held) == 0 {
				emptyPolls.Add(1)
			}
			select {
			case next := <-leases:
				_ = json.NewEncoder(w).Encode(next)
			case <-r.Context().Done():
			}
		})
		mux.HandleFunc("/v1/leases/{lease}/{call}", func(w http.ResponseWriter, r *http.Request) {
			if denied.Swap(false) {
				w.Header().Set(protocol.HeaderError, "true")
				w.WriteHeader(http.StatusGone)
				return
			}
			var request protocol.Request
			if json.NewDecoder(r.Body).Decode(&request) == nil && request.Key == protocol.KeyEnd {
				ends <- request
			}
			_, _ = w.Write([]byte("{}"))
		})
		gateway := httptest.NewServer(mux)
		DeferCleanup(gateway.Close)
		client := &protocol.Client{URL: gateway.URL, Transport: faulty{gateway.Client().Transport}, Token: func() (string, error) { return "t", nil }}
		ctx, cancel := context.WithCancel(context.Background())
		var served atomic.Bool
		go func() {
			defer served.Store(true)
			_ = runner.Serve(ctx, runner.Config{Client: client, Workspace: dir, Env: []string{"PATH=/usr/bin:/bin"}})
		}()
		stop = func() { cancel(); Eventually(served.Load).Should(BeTrue()) }
		DeferCleanup(stop)
	})
	assign := func(lease string, agent protocol.Agent) {
		leases <- protocol.Leases{Held: []string{lease}, New: []protocol.Assignment{{Lease: lease, Agent: agent}}}
	}
	script := func(text string) protocol.Agent { return protocol.Agent{Command: process.Shell(text)} }
	// hold starts work that keeps a lock for as long as any of its processes lives.
	hold := func() {
		assign("old", script(`trap '' TERM; flock lock setsid sh -c 'touch held; sleep 600'`))
		Eventually(dir + "/held").Should(BeAnExistingFile())
	}

	It("starts new work only once that of a lost lease is dead", func() {
		hold()
		assign("new", script(`flock --nonblock lock echo free`))
		Eventually(ends).Should(Receive(HaveField("Finish", HaveValue(HaveField("Output", "free")))))
		Expect(ends).To(BeEmpty())
	})

	It("starts a finally task only once a cancelled task on another Pod has left", func(ctx context.Context) {
		// That Pod has not heard of the cancel yet, so its task is not marked as stopping.
		cancelled, err := volume.Enter(ctx, dir, "scope/create")
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(cancelled.Leave)
		tidy := protocol.Assignment{Lease: "tidy", Scope: "scope", Task: "tidy", Agent: script(`true`), CutShort: []string{"create"}}
		leases <- protocol.Leases{Held: []string{tidy.Lease}, New: []protocol.Assignment{tidy}}
		Consistently(ends, time.Second).Should(BeEmpty())
		cancelled.Leave()
		Eventually(ends).Should(Receive(HaveField("Finish", Not(BeNil()))))
	})

	It("kills its tasks' processes when it is stopped, and fails no task", func(ctx context.Context) {
		hold()
		stop()
		Expect(process.NewGroup(dir, nil).Run(ctx, process.Command{Args: []string{"flock", "--nonblock", "lock", "/bin/true"}})).To(BeZero())
		Expect(ends).To(BeEmpty())
	})

	It("asks again for a lease that was denied and is still its own", func() {
		denied.Store(true)
		assign("lease", script(`echo done`))
		Eventually(denied.Load).Should(BeFalse())
		// The runner leaves the lease out of just one poll, so the polls are counted and not sampled.
		before := emptyPolls.Load()
		Eventually(func() int32 {
			leases <- protocol.Leases{Held: []string{"lease"}}
			return emptyPolls.Load()
		}).Should(BeNumerically(">", before))
		assign("lease", script(`echo done`))
		Eventually(ends).Should(Receive(HaveField("Finish", HaveValue(HaveField("Output", "done")))))
	})

	It("fails only the task that it cannot run, with the cause", func() {
		failure := func(reason, text string) OmegaMatcher {
			return Receive(HaveField("Fail", HaveValue(And(HaveField("Reason", reason), HaveField("Message", ContainSubstring(text))))))
		}
		assign("panic", script(`true`))
		Eventually(ends).Should(failure("RunnerError", "a bug"))
		assign("mcp", protocol.Agent{MCPServers: []protocol.MCPServer{{Name: "s", Command: []string{"no-such-server"}}}})
		Eventually(ends).Should(failure("MCPServerFailed", "no-such-server"))
		assign("good", script(`echo fine`))
		Eventually(ends).Should(Receive(HaveField("Finish", Not(BeNil()))))
	})
})
