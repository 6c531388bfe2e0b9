package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"belay.dev/belay/test/gitserver"
)

var _ = Describe("kubectl belay", func() {
	It("puts files over a clone, and shows the changes to an editor and not to a viewer", func() {
		git := gitserver.Start(cluster.Host, `echo old >config; echo kept >file; git add .; git commit -qm one`)
		p := plugin{cluster.Space(nil)}
		p.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: git}, stringData: {username: %s, password: %s}}`,
			gitserver.User, gitserver.Password))
		for _, role := range []string{"view", "edit"} {
			p.Apply(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %s},
				roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %[1]s}]}`, role))
		}
		// The large file takes two packs, each of which passes through the API server.
		dir, large := GinkgoT().TempDir(), make([]byte, 20<<20)
		_, _ = rand.Read(large)
		Expect(os.WriteFile(filepath.Join(dir, "config"), []byte("new\n"), 0o644)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(dir, "large"), large, 0o644)).To(Succeed())

		task := manifest("AgentTask", "a", fmt.Sprintf(`agent: {command: [sh, -c, "cat config >>file; git status --short"]},
			workspace: {git: {url: %q, secretRef: {name: git}}}`, git.URL))
		run := p.start(task, "run", "-f", "-", "--file", dir+"/.", "--as", "edit")
		Eventually(run).Should(gexec.Exit(0))
		Expect(string(run.Out.Contents())).To(Equal(" M config\n M file\n?? large\n"))

		Expect(p.prints("diff", "a", "--as", "edit")).To(HaveSuffix("+++ b/file\n@@ -1 +1,2 @@\n kept\n+new\n"))
		Expect(p.refuses("diff", "a", "--as", "view")).To(ContainSubstring("takes the edit role"))
		copied := filepath.Join(GinkgoT().TempDir(), "large")
		p.prints("cp", "a:large", copied, "--from", "store", "--as", "edit")
		Expect(exec.Command("cmp", copied, filepath.Join(dir, "large")).Run()).To(Succeed())
	})
})
