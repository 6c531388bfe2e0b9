package push_test

import (
	"context"
	"encoding/pem"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/push"
	"belay.dev/belay/internal/protocol"
)

var _ = It("A push over HTTPS needs the server's CA, for Git and for the pull request", func(ctx context.Context) {
	w := newWorkflow("echo start >file")
	plain := must(url.Parse(w.forge.URL))
	front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: plain.Host}))
	DeferCleanup(front.Close)
	authority := filepath.Join(GinkgoT().TempDir(), "ca.crt")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})
	Expect(os.WriteFile(authority, certificate, 0o600)).To(Succeed())
	trust := []string{"GIT_SSL_CAINFO=" + authority}

	w.clone.URL, w.clone.Env = front.URL+plain.Path, slices.Concat(env, trust)
	w.agent("echo more >>file")
	w.task.Push.URL, w.task.Push.PullRequest = w.clone.URL, &protocol.PullRequest{Forge: protocol.GitHub}
	pusher := push.Pusher{SecretDir: w.clone.SecretDir, Env: env[:1], Backoff: time.Millisecond}
	logins := w.forge.Server.Logins.Load()
	Expect(pusher.Push(ctx, w.task, w, files)).Error().To(MatchError(ContainSubstring("certificate")))
	Expect(w.forge.Server.Logins.Load()).To(Equal(logins))

	pusher.Env = slices.Concat(pusher.Env, trust)
	pushed := must(pusher.Push(ctx, w.task, w, files))
	Expect(w.forge.Run("git rev-parse work")).To(Equal(pushed.Commit))
	Expect(w.forge.PullRequests()).To(HaveExactElements(HaveField("Page", pushed.PullRequest)))
})
