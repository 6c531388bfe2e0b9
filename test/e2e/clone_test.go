package e2e

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/gitserver"
)

var _ = It("A shallow clone has its submodules and LFS files, even on a volume of another owner", func() {
	const script = `echo large >large.bin; lfs large.bin; git add .; git commit -qm Start`
	server := gitserver.Start(cluster.Host, script)
	server.Link("library", "../library", server.Add("library", script))
	s := cluster.Space(nil)
	s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: git},
		stringData: {username: %s, password: %s}}`, gitserver.User, gitserver.Password))
	// The variable makes git act as it does where a file server gives every file to one user.
	s.ApplyWorkflow(fmt.Sprintf(`
agents:
- name: a
  env: [{name: GIT_TEST_ASSUME_DIFFERENT_OWNER, value: "true"}]
  command:
  - bash
  - -euc
  - |
    cat large.bin library/large.bin; touch large.bin; git status --short; git log --format=%%s
    python3 -c 'import json, sqlite3, ssl; print(json.dumps("tools"))' | jq -r . | rg tools
    make --version >/dev/null; patch --version >/dev/null
tasks: [{name: a}]
workspace: {git: {url: %q, revision: main, depth: 1, secretRef: {name: git}}}`, server.URL))
	Expect(s.AwaitTask("wf-a", v1alpha1.Completed).Status.Output).To(Equal("large\nlarge\nAdd library\ntools"))
})

var _ = Describe("A clone that cannot work", func() {
	It("fails with the cause, and goes on once the login and the revision are mended", func() {
		repo := gitserver.Start(cluster.Host, `echo hello >file; git add .; git commit -qm Start`)
		s := cluster.Space(nil)
		setPassword := func(password string) {
			s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: git}, stringData: {username: %s, password: %s}}`,
				gitserver.User, password))
		}
		applyRevision := func(revision string) {
			s.ApplyWorkflow(fmt.Sprintf(`
agents: [{name: a, command: [cat, file]}]
tasks: [{name: a}]
workspace: {git: {url: %q, revision: %s, secretRef: {name: git}}}`, repo.URL, revision))
		}
		failsFor := func(cause string) {
			GinkgoHelper()
			Eventually(func() v1alpha1.AgentWorkflowStatus { return s.Workflow("wf").Status }).Should(And(
				HaveField("Phase", v1alpha1.Failed), HaveField("Reason", v1alpha1.ReasonWorkspaceFailed),
				HaveField("Message", ContainSubstring(cause))))
		}

		setPassword("wrong")
		applyRevision("typo")
		failsFor("Authentication failed")
		setPassword(gitserver.Password)
		Expect(s.Ask("wf", v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		failsFor(`revision "typo"`)
		applyRevision("main")
		Expect(s.AwaitTask("wf-a", v1alpha1.Completed).Status.Output).To(Equal("hello"))
	})
})
