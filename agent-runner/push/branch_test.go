package push_test

import (
	"net/http"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/protocol"
)

var _ = Describe("The branch of a push", func() {
	const someoneCommits = `git update-ref refs/heads/work $(git commit-tree -m Theirs -p $parent main^{tree})`
	var w *workflow
	BeforeEach(func() {
		w = newWorkflow("git commit -qm Older --allow-empty")
		w.task.Push.PullRequest = &protocol.PullRequest{Forge: protocol.GitHub}
	})

	It("is replaced by a later round, in the same pull request", func() {
		w.task.Description = "It was missing."
		w.agent("touch a; git add .; git commit -qm 'Add a'")
		first := w.pushes()
		w.agent("git mv a b; git commit -qm 'Add b' --amend")
		Expect(w.pushes().PullRequest).To(Equal(first.PullRequest))
		Expect(w.log()).To(Equal("Add b\nStart\nOlder"))
		Expect(w.forge.PullRequests()).To(HaveExactElements(And(HaveField("Page", first.PullRequest),
			HaveField("Base", "main"), HaveField("Title", "Add a"),
			HaveField("Text", "It was missing.\n\nPushed by the Belay workflow `team/wf`."))))
	})

	It("keeps someone else's commit, from before the first push or after it", func() {
		w.forge.Run("parent=main; " + someoneCommits)
		w.agent("touch a")
		w.isRefused(protocol.ReasonBranchChanged, "neither cloned nor pushed")
		w.forge.Run("git branch -D work")
		w.pushes()
		w.forge.Run("parent=work; " + someoneCommits)
		w.agent("touch b")
		w.isRefused(protocol.ReasonBranchChanged, "neither cloned nor pushed")
	})

	It("keeps a commit that arrives while the push is under way", func() {
		w.agent("touch a")
		w.pushes()
		w.agent("touch b")
		w.beforeSending = func() { w.forge.Run("parent=work; " + someoneCommits) }
		Expect(w.push()).Error().To(MatchError(ContainSubstring("neither cloned nor pushed")))
		Expect(w.log()).To(HavePrefix("Theirs\n"))
	})

	It("may be the one that was cloned, and then goes into the default branch", func() {
		w.forge.Run("parent=main; " + someoneCommits)
		w.clone.Revision, w.clone.Depth = "work", 1
		w.agent("touch a")
		w.pushes()
		Expect(w.log()).To(Equal("The work of wf\nTheirs\nStart\nOlder"))
		Expect(w.forge.PullRequests()).To(HaveExactElements(HaveField("Base", "main")))
	})

	It("may be the first of an empty repository", func() {
		w.forge.Run("git update-ref -d refs/heads/main")
		w.task.Push.PullRequest = nil
		w.agent("touch a; git add .; git commit -qm First; touch b")
		w.pushes()
		Expect(w.log()).To(Equal("Commit the rest of the work of wf\nFirst"))
	})

	It("waits for a server that fails, and not for one that refuses", func() {
		w.agent("touch a")
		w.forge.Run(`printf '#!/bin/sh\necho It is protected.; exit 1' >.git/hooks/pre-receive; chmod +x .git/hooks/*`)
		w.isRefused(protocol.ReasonPushFailed, "It is protected.")
		w.forge.Run(`rm .git/hooks/*`)

		var failures atomic.Int32
		w.forge.Server.Mux.HandleFunc("/flaky/", func(response http.ResponseWriter, request *http.Request) {
			if failures.Add(1) <= 2 {
				response.WriteHeader(http.StatusBadGateway)
				return
			}
			request.URL.Path = strings.TrimPrefix(request.URL.Path, "/flaky")
			w.forge.Server.Mux.ServeHTTP(response, request)
		})
		w.clone.URL, w.task.Push.PullRequest = strings.Replace(w.forge.URL, "/team", "/flaky/team", 1), nil
		w.pushes()
		w.setSecret("password", "wrong")
		w.isRefused(protocol.ReasonPushFailed, "Authentication failed")
	})

	It("stays if the forge refuses the pull request, which a retry then opens", func() {
		w.agent("touch a")
		w.setSecret("token", "wrong")
		Expect(w.push()).Error().To(HaveField("Reason", protocol.ReasonPullRequestFailed))
		w.setSecret("token", "")
		Expect(w.changes()).To(Equal("A\ta"))
		Expect(w.pushes().PullRequest).To(HaveSuffix("/pull/1"))
	})
})
