package e2e

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("An agent in its Pod", func() {
	It("gets its notes, its skills, its mounts, web pages, long output and results further upstream", func() {
		site := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "<html><h1>News</h1></html>")
		}))
		Expect(site.Listener.Close()).To(Succeed())
		var err error
		site.Listener, err = net.Listen("tcp", cluster.Host+":0")
		Expect(err).NotTo(HaveOccurred())
		site.Start()
		DeferCleanup(site.Close)

		s := cluster.Space(func(r *scripted.Request) scripted.Reply {
			switch r.Turn() {
			case 0:
				return scripted.Use("Skill", scripted.Args{"name": "style"}).
					And("Grep", scripted.Args{"pattern": "tabs", "path": "/skills/style"}).
					And("Read", scripted.Args{"file_path": "/etc/login/token"}).
					And("WebFetch", scripted.Args{"url": site.URL}).
					And("TaskOutput", scripted.Args{"task_id": "setup"}).
					And("Bash", scripted.Args{"command": "seq 100000"})
			case 1:
				path := regexp.MustCompile(`/tmp/belay-output/\S+\.txt`).FindString(r.Result())
				return scripted.Use("Read", scripted.Args{"file_path": path, "offset": 50000, "limit": 1})
			}
			return scripted.Use("Fail", scripted.Args{"reason": "There is nothing to do."})
		})
		s.Apply(`
apiVersion: v1
kind: ConfigMap
metadata: {name: style}
data: {SKILL.md: "---\nname: style\ndescription: Our style.\n---\nUse tabs.\n"}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {token: s3cret-value}`)
		s.ApplyWorkflow(`
agents:
- {name: setup, ` + shellAgent("echo Run make check. >AGENTS.md; echo the plan") + `}
- name: coder
  tools: [Bash, Read, Grep, WebFetch]
  mounts: [{path: /skills/style, configMap: style}, {path: /etc/login, secret: login}]
tasks:
- {name: setup, agent: setup}
- {name: again, agent: setup, blockedBy: [setup]}
- {name: code, agent: coder, description: Code., blockedBy: [again]}`)
		Expect(s.AwaitTask("wf-code", v1alpha1.Failed).Status.Reason).To(Equal(v1alpha1.ReasonAgentGaveUp))

		requests := s.Requests("Code.")
		Expect(requests[0].System).To(And(ContainSubstring("Run make check."), ContainSubstring("Debian")))
		has := func(text string) OmegaMatcher { return HaveField("Text", ContainSubstring(text)) }
		Expect(requests[1].Results()).To(HaveExactElements(has("Use tabs."), has("/skills/style/SKILL.md:5:"),
			has("[REDACTED]"), has("# News"), has("the plan"), has("which has it all")))
		Expect(requests[2].Result()).To(HavePrefix(" 50000\t50000\n"))
	})

	It("says in its status that it waits for a job", func() {
		s := cluster.Space(scripted.Turns(
			scripted.Use("Bash", scripted.Args{"command": "sleep 600", "run_in_background": true}), scripted.Say("It runs.")))
		s.ApplyWorkflow(`
agents: [{name: coder, tools: [Bash]}]
tasks: [{name: serve, description: Serve.}]`)
		s.AwaitTask("wf-serve", v1alpha1.Running)
		Eventually(s.Task).WithArguments("wf-serve").Should(And(
			HaveField("Status.Reason", v1alpha1.ReasonWaitingForJobs), HaveField("Status.Message", ContainSubstring("bg_0001"))))
	})
})
