// Package compat_test runs the agent loop against model servers that others wrote. "make compat" installs them.
package compat_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/loop"
	"belay.dev/belay/agent-runner/loop/looptest"
	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

func TestCompat(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Compat")
}

var apis = []string{provider.Anthropic, provider.OpenAIResponses, provider.OpenAIChat}

// serve starts a server on loopback with an empty environment, and returns its URL once it is healthy.
func serve(program string, args ...string) string {
	GinkgoHelper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	Expect(listener.Close()).To(Succeed())

	cmd := exec.Command(program, append(args, "--host", "127.0.0.1", "--port", port)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"HOME=" + GinkgoT().TempDir()}, GinkgoWriter, GinkgoWriter
	Expect(cmd.Start()).To(Succeed(), `run this suite with "make compat"`)
	DeferCleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	url := "http://127.0.0.1:" + port
	Eventually(http.Get).WithArguments(url + "/health").Within(time.Minute).ProbeEvery(50 * time.Millisecond).Should(HaveHTTPStatus(http.StatusOK))
	return url
}

// run takes a task to its end. Its one tool, Echo, returns its input.
func run(url string, task protocol.Assignment) *looptest.Gateway {
	GinkgoHelper()
	gateway := &looptest.Gateway{Upstream: url, NoKeepAlive: true}
	echo := tools.Tool{Name: "Echo", Description: "Echoes.", Schema: json.RawMessage(`{"type":"object","properties":{"text":{"type":"string"}}}`),
		Run: func(_ context.Context, input json.RawMessage) tools.Result {
			return tools.Result{Text: "echoed " + string(input)}
		}}
	Expect(loop.Run(context.Background(), loop.Config{Assignment: task, Session: gateway.Session(), Tools: []tools.Tool{echo}})).To(Succeed())
	Expect(gateway.Violations).To(BeEmpty())
	for _, entry := range gateway.Entries {
		if entry.Kind == protocol.EntryRecovery {
			fmt.Fprintln(GinkgoWriter, entry.Reason, entry.Text)
		}
	}
	fmt.Fprintln(GinkgoWriter, gateway.End.Fail)
	return gateway
}
