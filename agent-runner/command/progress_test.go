package command

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/internal/protocol"
)

var _ = It("A running program's files are journaled whenever they have changed and stand still", func(ctx context.Context) {
	checkpoints := make(chan string, 16)
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var entries []protocol.Entry
		if path.Base(r.URL.Path) == "entries" {
			_ = json.NewDecoder(r.Body).Decode(&entries)
		}
		for _, entry := range entries {
			if entry.Kind == protocol.EntryCheckpoint {
				checkpoints <- entry.Text
			}
		}
		_, _ = io.WriteString(w, "{}")
	}))
	DeferCleanup(gateway.Close)
	client := &protocol.Client{
		URL: gateway.URL, Transport: gateway.Client().Transport, Token: func() (string, error) { return "t", nil },
	}

	// Each save finds the next of these files, and the last ones from then on. With none, the store has failed.
	found := []string{"first", "first", "a", "b", "c", "", "marked", "marked", "marked", "marked", "more"}
	trySave := func(context.Context) (string, error) {
		id := found[0]
		found = found[min(1, len(found)-1):]
		if id == "" {
			return "", errors.New("the store is full")
		}
		return id, nil
	}
	dir := GinkgoT().TempDir()
	ended := make(chan error, 1)
	go func() {
		ended <- Run(ctx, Config{
			Assignment: protocol.Assignment{
				Agent: protocol.Agent{Command: process.Shell("until [ -e go ]; do sleep .1; done")},
				Copy:  &protocol.Copy{Files: "first"},
			},
			Session: protocol.Session{Client: client, Lease: "lease"}, Log: io.Discard,
			Processes: process.NewGroup(dir, []string{"PATH=/usr/bin:/bin"}), TrySave: trySave, SaveEvery: time.Millisecond,
		})
	}()

	Eventually(checkpoints).Should(HaveLen(2))
	Expect(os.WriteFile(filepath.Join(dir, "go"), nil, 0o600)).To(Succeed())
	Eventually(ended).Should(Receive(BeNil()))
	Expect([]string{<-checkpoints, <-checkpoints}).To(Equal([]string{"marked", "more"}))
	Expect(checkpoints).To(BeEmpty())
})
