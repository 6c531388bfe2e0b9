package compat_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/loop/looptest"
	"belay.dev/belay/internal/manager/modelcall/llamacpp"
	"belay.dev/belay/internal/protocol"
)

func llama(endless bool) string {
	path := filepath.Join(GinkgoT().TempDir(), "tiny.gguf")
	Expect(os.WriteFile(path, tinyModel(endless), 0o600)).To(Succeed())
	server, err := url.Parse(serve("../../bin/llama-server", "--model", path, "--ctx-size", "2048", "--parallel", "1",
		"--threads", "1", "--chat-template", "chatml", "--offline"))
	Expect(err).NotTo(HaveOccurred())
	// Calls pass through the transport with which the gateway learns the server's window.
	relay := httputil.NewSingleHostReverseProxy(server)
	relay.Transport = llamacpp.Transport{Transport: &http.Transport{DisableKeepAlives: true}}
	front := httptest.NewServer(relay)
	DeferCleanup(front.Close)
	return front.URL
}

var _ = Describe("llama-server", Ordered, ContinueOnFailure, func() {
	var brief, endless string
	BeforeAll(func() { brief, endless = llama(false), llama(true) })

	for _, api := range apis {
		Describe("on "+api, func() {
			capped := func(first, raised, continuations int32) protocol.Assignment {
				task := looptest.Assignment(api)
				numbers := &task.Agent.Recovery
				numbers.OutputTokens, numbers.EscalatedOutputTokens, numbers.Continuations = first, raised, continuations
				return task
			}

			It("completes a task", func() {
				Expect(run(brief, looptest.Assignment(api)).End).To(completeWith("OK"))
			})

			It("has endless output escalated, continued and failed", func() {
				gateway := run(endless, capped(16, 64, 3))
				Expect(gateway.End).To(HaveField("Fail.Reason", "OutputTruncated"))
				Expect(gateway.Reasons()).To(Equal([]string{"OutputEscalated", "OutputContinued", "OutputContinued", "OutputContinued"}))
			})

			It("never completes a task with output that ran into the window", func() {
				gateway := run(endless, capped(8000, 64000, 1))
				Expect(gateway.End).To(HaveField("Fail.Reason", "OutputTruncated"))
				Expect(gateway.End).To(HaveField("Fail.Message", ContainSubstring("context window of 2048 tokens")))
				Expect(gateway.Reasons()).NotTo(ContainElement("OutputEscalated"))
			})

			It("has a conversation that outgrows the window compacted", func() {
				gateway := run(endless, capped(200, 200, 12))
				Expect(gateway.End).To(HaveField("Fail.Reason", "OutputTruncated"))
				Expect(gateway.Reasons()).To(ContainElements("ContextFull", "ContextCompacted"))
			})

			It("fails a task that is longer than the window, in the server's words", func() {
				task := looptest.Assignment(api)
				task.Description = strings.Repeat("word ", 1000)
				Expect(run(brief, task).End).To(And(HaveField("Fail.Reason", "ContextOverflow"), HaveField("Fail.Message", ContainSubstring("context size"))))
			})
		})
	}
})
