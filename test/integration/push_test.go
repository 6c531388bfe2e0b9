package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/forges"
	"belay.dev/belay/test/harness"
)

const startRepository = `echo start >file; git add .; git commit -qm Start`

// delivery returns a workflow in which each round of "code" adds a line, and which pushes that to a GitLab.
func delivery(url string, isolated bool, tasks string) string {
	return fmt.Sprintf(`
workspace: {isolated: %t, git: {url: %q, secretRef: {name: git}}}
agents:
- {name: coder, command: [sh, -c, "echo line >>file"]}
- {name: other, command: [sh, -c, "echo late >>file"]}
tasks:
- {name: code, agent: coder}
%s`, isolated, url, tasks)
}

var _ = DescribeTable("A push delivers what was approved, updates its pull request, and overwrites no one",
	func(isolated bool) {
		forge := forges.Start(protocol.GitLab, "127.0.0.1", startRepository)
		s := local.Space(nil)
		s.AddGitSecret()
		const tasks = `
- {name: approve, human: true, description: "Push?", blockedBy: [code]}
- {name: later, human: true, description: "Go on?", blockedBy: [code]}
- {name: other, agent: other, blockedBy: [later]}
- {name: deliver, blockedBy: [approve], push: {pullRequest: {forge: GitLab}}}`
		spec := delivery(forge.URL, isolated, tasks)
		approve := func(task string) {
			s.Patch(s.AwaitTask(task, v1alpha1.WaitingInput), `spec: {answer: {outcome: approved}}`)
		}
		s.ApplyWorkflow(spec)
		s.AwaitTask("wf-approve", v1alpha1.WaitingInput)
		approve("wf-later")
		s.AwaitTask("wf-other", v1alpha1.Completed)
		approve("wf-approve")

		status := s.AwaitWorkflow("wf", v1alpha1.Completed).Status
		Expect(forge.Run("git show belay/wf:file")).To(Equal("start\nline"))
		want := protocol.Pushed{
			Branch: "belay/wf", Commit: forge.Run("git rev-parse belay/wf"), PullRequest: forge.URL + "/pull/1",
		}
		Expect(s.Task("wf-deliver").Status.Output).To(MatchJSON(succeeded(json.Marshal(want))))
		Expect(status.Message).To(Equal(fmt.Sprintf("pushed %.12s to belay/wf, in %s", want.Commit, want.PullRequest)))

		By("replacing its own commit after an edit")
		s.ApplyWorkflow(strings.Replace(spec, "echo line", "echo again", 1))
		approve("wf-approve-r2")
		s.AwaitTask("wf-deliver-r2", v1alpha1.Completed)
		Expect(forge.Run("git show belay/wf:file")).To(Equal("start\nline\nlate\nagain"))
		Expect(forge.PullRequests()).To(HaveLen(1))

		By("leaving another's commit as it is")
		theirs := forge.Run("git switch -q belay/wf; git commit -qm Theirs --allow-empty; git rev-parse HEAD")
		s.ApplyWorkflow(strings.Replace(spec, "echo line", "echo third", 1))
		approve("wf-approve-r3")
		Expect(s.AwaitTask("wf-deliver-r3", v1alpha1.Failed).Status.Reason).To(Equal(v1alpha1.ReasonBranchChanged))
		Expect(forge.Run("git rev-parse belay/wf")).To(Equal(theirs))
	},
	Entry("from a shared workspace", false),
	Entry("from an isolated workspace", true),
)

var _ = Describe("A push gives one branch and one pull request", func() {
	const tasks = `- {name: deliver, blockedBy: [code], push: {pullRequest: {forge: GitLab}}}`
	endsWell := func(s *harness.Space, forge *forges.Forge, wire *harness.Tripwire) {
		GinkgoHelper()
		crashes := func() string { return fmt.Sprint("after crashes at ", wire.Crashes()) }
		Eventually(func() v1alpha1.Phase { return s.Workflow("wf").Status.Phase }, 3*harness.Patience).
			Should(Satisfy(v1alpha1.Phase.Ended), crashes)
		status := s.Workflow("wf").Status
		Expect(status.Reason).To(Equal(v1alpha1.ReasonPushed), "%s %s", status.Message, crashes())
		// The branch's log has an entry for each time that it has moved.
		Expect(forge.Run("git branch --list 'belay/*'; git reflog show belay/wf | wc -l; git show belay/wf:file")).
			To(Equal("belay/wf\n1\nstart\nline"), crashes)
		Expect(forge.PullRequests()).To(HaveLen(1), crashes)
	}

	It("when its runner is killed before or after any one request to the gateway or the forge", func() {
		run := func(chosen func(harness.Point) bool) func() {
			wire := harness.NewTripwire(chosen)
			forge := forges.Start(protocol.GitLab, "127.0.0.1", startRepository)
			s := local.Space(nil)
			s.AddGitSecret()
			var killPusher atomic.Pointer[func()]
			local.Kubelet.SetHook(s.Name, func(pod *corev1.Pod, gateway *protocol.Client, kill func()) bool {
				if pod.Spec.Containers[0].Command[0] != pods.PushProgram {
					return true
				}
				killPusher.Store(&kill)
				return killRunners(wire)(pod, gateway, kill)
			})
			website := succeeded(url.Parse(strings.TrimSuffix(forge.URL, "/team/project")))
			proxy := httputil.NewSingleHostReverseProxy(website)
			proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) {
				w.WriteHeader(http.StatusBadGateway)
			}
			proxy.Transport = harness.Transport(func(r *http.Request) (*http.Response, error) {
				if r.Method == http.MethodGet || strings.HasSuffix(r.URL.Path, "git-upload-pack") {
					return http.DefaultTransport.RoundTrip(r)
				}
				return wire.Write(path.Base(r.URL.Path), http.DefaultTransport, r, *killPusher.Load())
			})
			front := httptest.NewServer(proxy)
			DeferCleanup(front.Close)
			s.ApplyWorkflow(delivery(front.URL+"/team/project", false, tasks))
			return func() {
				defer GinkgoRecover()
				endsWell(s, forge, wire)
				Expect(wire.Crashes()).To(HaveLen(1))
			}
		}
		var all sync.WaitGroup
		writes := []harness.Point{
			{Write: "/requests", N: 1}, {Write: "git-receive-pack", N: 1},
			{Write: "merge_requests", N: 1}, {Write: "/requests", N: 2},
		}
		for _, before := range writes {
			after := before
			after.After = true
			for _, point := range []harness.Point{before, after} {
				all.Go(run(func(p harness.Point) bool { return p == point }))
			}
		}
		all.Wait()
	})

	It("when its manager is killed before and after each grant of a lease and each request", func() {
		awaitManager()
		local.StopManager()
		DeferCleanup(local.StartManager)
		forge := forges.Start(protocol.GitLab, "127.0.0.1", startRepository)
		s := local.Space(nil)
		s.AddGitSecret()
		wire := harness.NewTripwire(func(p harness.Point) bool {
			tables := strings.Split(strings.TrimPrefix(p.Write, "journal "), ",")
			return slices.Contains(tables, "requests") || slices.Contains(tables, "leases") && slices.Contains(tables, "scopes")
		})
		local.StartCrashing(s, wire)
		s.ApplyWorkflow(delivery(forge.URL, false, tasks))
		endsWell(s, forge, wire)
		Expect(len(wire.Crashes())).To(BeNumerically(">", 10))
	})
})
