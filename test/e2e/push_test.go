package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/forges"
	"belay.dev/belay/test/gitserver"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("A push task", func() {
	It("sends LFS files over SSH from a shallow clone, and goes on after the loss of its Pod", func() {
		forge := forges.Start(protocol.GitLab, cluster.Host,
			`git commit -qm Older --allow-empty; echo one >large.bin; lfs large.bin; git add .; git commit -qm Start`)
		url, key, hosts := forge.Server.StartSSH()
		// The first request for a merge request hangs, so that the Pod is lost with the branch pushed.
		var once sync.Once
		arrived := make(chan struct{})
		forge.Server.API.HandleFunc("/api/slow/", func(w http.ResponseWriter, r *http.Request) {
			first := false
			once.Do(func() { first = true })
			if first {
				close(arrived)
				<-r.Context().Done()
				return
			}
			http.StripPrefix("/api/slow", forge.Server.API).ServeHTTP(w, r)
		})
		p := plugin{cluster.Space(nil)}
		p.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: git},
			stringData: {ssh-privatekey: %q, known_hosts: %q, token: %s}}`, key, hosts, gitserver.Password))
		p.ApplyWorkflow(fmt.Sprintf(`
workspace: {git: {url: %q, depth: 1, secretRef: {name: git}}}
agents:
- {name: coder, command: [sh, -ec, "test ! -e /belay/git; echo two >large.bin; git commit -qam Two; echo new >new"]}
- {name: reader, command: [jq, -r, ".upstream.deliver.output | fromjson | .pullRequest"]}
tasks:
- {name: code, agent: coder}
- {name: deliver, blockedBy: [code], push: {pullRequest: {forge: GitLab, apiURL: %q}}}
- {name: tell, agent: reader, blockedBy: [deliver]}`,
			strings.TrimSuffix(url, "repo")+"team/project", strings.TrimSuffix(forge.URL, "team/project")+"api/slow/api/v4"))

		Eventually(arrived).Should(BeClosed())
		p.DeletePod(p.Owner("wf-deliver"))
		p.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(forge.Run(`git log --format=%s main..belay/wf; git show belay/wf:new; cat .git/lfs/* | sort`)).
			To(Equal("Commit the rest of the work of wf\nTwo\nnew\none\ntwo"))
		Expect(forge.PullRequests()).To(HaveExactElements(HaveField("Page", p.Task("wf-tell").Status.Output)))
		Expect(p.Reasons("wf-deliver")()).To(ContainElement(v1alpha1.ReasonResumed))
		Expect(p.prints("status", "wf")).To(And(ContainSubstring("deliver (push)"), ContainSubstring("/pull/1")))
	})

	It("opens the pull request of the sample with three coders, once their work is tested and approved", func() {
		forge := forges.Start(protocol.GitHub, cluster.Host, `printf 'test:\n\t@cat *.feature; test -e mended\n' >Makefile
			seq 20 >menu; git add .; git commit -qm Start`)
		codes := func(prompt, script string) scripted.Case {
			return scripted.When(prompt, bash(script), scripted.Say("Done."))
		}
		feature := func(name string) string {
			return fmt.Sprintf("echo %[1]s >%[1]s.feature; git add .; git commit -qm %[1]s", name)
		}
		p := plugin{cluster.Space(scripted.Route(
			codes("Mend what", "touch mended; git add .; git commit -qm mend"),
			codes("Add a search", "sed -i s/^1$/search/ menu; "+feature("search")),
			codes("Add an export", "sed -i s/^20$/export/ menu; "+feature("export")),
			codes("Add coupons", feature("coupons")),
		))}
		p.AddGitSecret()
		p.SetPrices()
		sample, err := os.ReadFile(harness.Root("config/samples/parallel-coders.yaml"))
		Expect(err).NotTo(HaveOccurred())
		p.Apply(strings.Replace(string(sample), "https://github.com/example/shop.git", forge.URL, 1))

		p.AwaitTask("shop-approve", v1alpha1.WaitingInput)
		approved := p.prints("diff", "shop")
		Expect(forge.Run(`git branch --list 'belay/*'`)).To(BeEmpty())
		p.prints("approve", "shop")
		Expect(p.AwaitWorkflow("shop", v1alpha1.Completed).Status.Message).To(HaveSuffix("/pull/1"))

		Expect(forge.PullRequests()).To(HaveExactElements(And(HaveField("Branch", "belay/shop"), HaveField("Base", "main"),
			HaveField("Title", "Add search, export and coupons"))))
		Expect(forge.Run(`git fsck --no-progress; git log --no-merges --format=%s main..belay/shop | sort | xargs`)).
			To(Equal("coupons export mend search"))
		Expect(forge.Run("git apply --cached <<'EOF'\n" + approved + "EOF\ngit write-tree")).
			To(Equal(forge.Run("git rev-parse belay/shop^{tree}")))
		Expect(p.Model.Calls()).To(HaveEach(HaveField("Body", Not(ContainSubstring(gitserver.Password)))))
	})
})
