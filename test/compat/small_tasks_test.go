package compat_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/loop/looptest"
	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/runner"
	"belay.dev/belay/internal/protocol"
)

// This file measures how many of 20 small tasks a real model does right with the real runner. It uses only what
// 0.1.0 has too, so that it can be added to that release's suite for a comparison.

var (
	smallModel  = flag.String("small-model", "", "Run the small tasks on this GGUF file, such as hack/local-model prints.")
	smallWindow = flag.Int("small-window", 8192, "The context window for the small tasks.")
	smallCount  = flag.Int("small-count", len(smallTasks), "How many of the small tasks to run.")
)

// A smallTask starts with one file. It is done right if it completes, and want is in its output or, if in is set, in
// that file.
type smallTask struct{ tool, file, content, description, want, in string }

var smallTasks = []smallTask{
	{"Read", "notes.txt", "The rope is 70 metres long.\n", "Read the file notes.txt.", "70", ""},
	{"Read", "door.md", "The door is green.\n", "Read the file door.md.", "green", ""},
	{"Read", "docs/port.txt", "The port is 8443.\n", "Read the file docs/port.txt.", "8443", ""},
	{"Read", "owner.txt", "The owner is the night shift.\n", "Who is the owner? Look in owner.txt.", "night shift", ""},
	{"Read", "two.txt", "Apples cost 3.\nPears cost 9.\n", "Read two.txt, and say what pears cost.", "9", ""},
	{"Read", "dos.txt", "The code is 4172.\r\n", "Read the file dos.txt.", "4172", ""},
	{"Read", "old.txt", "The caf\xe9 opens at 11.\n", "Read the file old.txt.", "11", ""},
	{"Read", "wide.txt", "\xff\xfeG\x00a\x00t\x00e\x00 \x005\x006\x00.\x00\n\x00", "Read the file wide.txt.", "56", ""},
	{"Finish", "", "", "The wall is 12 metres high. How many metres high is the wall?", `"number":12`, ""},
	{"Finish", "", "", "There are 7 boats in the harbour. How many boats are there?", `"number":7`, ""},
	{"Finish", "", "", "The train leaves from platform 4. Which platform is it?", `"number":4`, ""},
	{"Finish", "", "", "We sold 250 tickets and 30 maps. How many maps did we sell?", `"number":30`, ""},
	{"Write", "", "", "Write the word hello to the file out.txt.", "hello", "out.txt"},
	{"Write", "", "", "Create the file name.txt with the text Belay.", "Belay", "name.txt"},
	{"Edit", "pet.txt", "I have a cat.\n", "In the file pet.txt, replace cat with dog.", "I have a dog.", "pet.txt"},
	{"Edit", "size.ini", "size = 10\n", "In the file size.ini, replace 10 with 20.", "size = 20", "size.ini"},
	{"Bash", "pin.txt", "9351\n", "Run the command cat pin.txt, and say what it prints.", "9351", ""},
	{"Bash", "", "", "Run the command: echo ready >state.txt", "ready", "state.txt"},
	{"Grep", "src/b7.txt", "a needle\n", "Which file has the word needle?", "b7.txt", ""},
	{"Glob", "q3.csv", "a,b\n", "List the files that match *.csv.", "q3.csv", ""},
}

var _ = It("A small model does some of the small tasks", func(ctx context.Context) {
	if *smallModel == "" {
		Skip("set -small-model to run this")
	}
	url := serve("../../bin/llama-server", "--model", *smallModel, "--ctx-size", fmt.Sprint(*smallWindow), "--parallel", "1",
		"--threads", "1", "--temp", "0", "--chat-template-file", "../../hack/demo-local.jinja", "--offline", "--log-disable")
	completed, right := 0, 0
	// The prompt names the workspace, so the server's cache helps only if that keeps its path.
	dir := filepath.Join(GinkgoT().TempDir(), "workspace")
	for i, task := range smallTasks[:*smallCount] {
		Expect(os.RemoveAll(dir)).To(Succeed())
		Expect(os.Mkdir(dir, 0o700)).To(Succeed())
		began := time.Now()
		end := task.run(ctx, url, dir)
		verdict := "wrong"
		switch {
		case end.Finish == nil:
			verdict = end.Fail.Reason
		case task.isRight(dir, end.Finish.Output):
			completed, right, verdict = completed+1, right+1, "right"
		default:
			completed++
		}
		fmt.Printf("%2d %-6s %-17s %4.1fs %s\n", i+1, task.tool, verdict, time.Since(began).Seconds(), task.description)
	}
	fmt.Printf("Of %d tasks, %d completed, and %d were right.\n", *smallCount, completed, right)
	Expect(right).To(BeNumerically(">", 0))
})

func (t smallTask) isRight(dir, output string) bool {
	if t.in != "" {
		content, _ := os.ReadFile(filepath.Join(dir, t.in))
		output = string(content)
	}
	return strings.Contains(output, t.want)
}

func (t smallTask) run(ctx context.Context, url, dir string) protocol.Request {
	GinkgoHelper()
	if t.file != "" {
		Expect(os.MkdirAll(filepath.Dir(filepath.Join(dir, t.file)), 0o700)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(dir, t.file), []byte(t.content), 0o600)).To(Succeed())
	}
	// The low limits keep a model that rambles from taking minutes.
	task := looptest.Assignment(provider.OpenAIChat)
	task.Description, task.Agent.Instructions, task.Agent.MaxTurns = t.description, "", 3
	task.Models[0].ContextWindow, task.Models[0].MaxOutputTokens = int32(*smallWindow), 64
	task.Agent.Recovery.Continuations, task.Agent.Recovery.Tries = 0, 1
	if t.tool == "Finish" {
		task.OutputSchema = json.RawMessage(`{"type":"object","properties":{"number":{"type":"integer"}},"required":["number"]}`)
	} else {
		task.Agent.Tools = []string{t.tool}
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	gateway := &looptest.Gateway{Upstream: url, NoKeepAlive: true}
	session := gateway.Session()
	task.Lease = session.Lease
	session.Client.Transport = oneLease{gateway, task, stop}
	err := runner.Serve(ctx, runner.Config{Client: session.Client, Workspace: dir, Checkpoints: GinkgoT().TempDir(),
		Env: []string{"PATH=/usr/bin:/bin"}})
	Expect(err).To(MatchError(context.Canceled))
	for _, entry := range gateway.Entries {
		if entry.Kind != protocol.EntryStart && entry.Kind != protocol.EntrySnapshot {
			fmt.Fprintf(GinkgoWriter, "    %s: %q %s\n", entry.Kind, entry.Text, entry.Calls)
		}
	}
	return gateway.End
}

// oneLease gives a runner one task, and stops it once that has ended.
type oneLease struct {
	gateway *looptest.Gateway
	task    protocol.Assignment
	stop    func()
}

func (o oneLease) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path != "/v1/sync" {
		// With these tools, the only request to the controller is the one that ends the task.
		if strings.HasSuffix(r.URL.Path, "/requests") {
			defer o.stop()
		}
		return o.gateway.RoundTrip(r)
	}
	var poll protocol.Sync
	if err := json.NewDecoder(r.Body).Decode(&poll); err != nil {
		return nil, err
	}
	if slices.Contains(poll.Held, o.task.Lease) {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	body, err := json.Marshal(protocol.Leases{Held: []string{o.task.Lease}, New: []protocol.Assignment{o.task}})
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(body))}, err
}
