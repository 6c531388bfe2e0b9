package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/gitserver"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("an agent's Pod", func() {
	It("has its settings, in its jobs too, and lets no Secret or token into the journal", func() {
		const show = `id -u; touch ~/a /tmp/a; echo "$PLAIN" $FROM_ENV $ALL_key; cat /etc/s/key /etc/c/key /belay/token/token; echo; ls /var/run/secrets`
		s := cluster.Space(scripted.Turns(bash(show), background(show), scripted.Say("Waiting."), scripted.Say("Done.")))
		for _, name := range []string{"env", "all", "mount"} {
			s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {key: private-%[1]s}}`, name))
		}
		s.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {key: " public "}}`)
		s.Apply(`{kind: AgentTask, metadata: {name: a}, spec: {description: Go., agent: {tools: [Bash],
			env: [{name: PLAIN, value: $(HOME) $$}, {name: FROM_ENV, valueFrom: {secretKeyRef: {name: env, key: key}}}],
			envFrom: [{prefix: ALL_, secretRef: {name: all}}], mounts: [{path: /etc/s, secret: mount}, {path: /etc/c, configMap: c}]}}}`)
		task := s.AwaitTask("a", v1alpha1.Completed)

		want := MatchRegexp(`^65532\n\$\(HOME\) \$\$ \[REDACTED] \[REDACTED]\n\[REDACTED] public \[REDACTED]\nls: .*No such file`)
		Expect(s.Model.Calls()[1].Result()).To(want)
		Eventually(s.Jobs).Should(ConsistOf(HaveField("Status.Output", want)))
		Expect(s.History(task.UID)).To(HaveEach(HaveField("Data", Not(ContainSubstring("private-")))))
	})

	It("runs in an image that has no shell", func() {
		s := cluster.Space(scripted.Turns(write("a", "text").And("Read", scripted.Args{"file_path": "a"}).And("Bash", scripted.Args{"command": "true"}), scripted.Say("Done.")))
		s.Apply(`{kind: AgentTask, metadata: {name: a}, spec: {description: Go., agent: {tools: [Bash, Read, Write], image: "localhost/belay-manager:dev"}}}`)
		s.AwaitTask("a", v1alpha1.Completed)
		Expect(s.Model.Calls()[1].Result()).To(MatchRegexp(`(?s)1\ttext\n.*/bin/sh: no such file`))
	})

	It("leaves the next task no process and no zombie", func() {
		s := cluster.Space(scripted.Route(
			scripted.When("Litter.", bash(`(env -i setsid sleep 600 &); (sleep 0.1 &); hostname`), scripted.Say("Done.")),
			scripted.Case{Script: echo(`until [ $(ps -e --no-headers -o comm | grep -c sleep) = 0 ]; do :; done; hostname`)}))
		s.ApplyWorkflow("parallelism: 1\nagents: [{name: a, tools: [Bash]}]\ntasks: [{name: one, description: Litter.}, {name: two, description: Look., blockedBy: [one]}]")
		Expect(strings.TrimSpace(s.AwaitTask("wf-two", v1alpha1.Completed).Status.Output)).To(Equal(strings.TrimSpace(s.Requests("Litter.")[1].Result())))
	})

	It("finds a repository that was cloned over SSH onto a claim of the user's", func() {
		url, key, hosts := gitserver.Start(cluster.Host, `echo content >file; git add .; git commit -qm Start`).StartSSH()
		s := cluster.Space(echo(`cat file; git status --short`))
		s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: git}, stringData: {ssh-privatekey: %q, known_hosts: %q}}`, strings.TrimSpace(key), hosts))
		s.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: mine}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
		s.Apply(fmt.Sprintf(`{kind: AgentTask, metadata: {name: a}, spec: {description: Go., agent: {tools: [Bash]},
			workspace: {claimName: mine, git: {url: %q, secretRef: {name: git}}}}}`, url))
		Expect(s.AwaitTask("a", v1alpha1.Completed).Status.Output).To(Equal("content\n"))
		s.Apply(`{kind: BackgroundJob, metadata: {name: look}, spec: {command: cat file, workspaceClaimName: mine}}`)
		Expect(s.AwaitJob("look", v1alpha1.Completed).Status.Output).To(Equal("content\n"))
	})
})
