// Package install_test uninstalls and installs Belay in the local cluster, as an administrator would.
// It stops the manager, so it runs by itself: `make e2e-install`.
package install_test

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/rand"
)

func TestInstall(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(2 * time.Minute)
	SetDefaultEventuallyPollingInterval(500 * time.Millisecond)
	RunSpecs(t, "Installation")
}

// try runs a command line, split at spaces, in the root of the checkout.
func try(format string, args ...any) (string, error) {
	words := strings.Fields(fmt.Sprintf(format, args...))
	cmd := exec.Command(words[0], words[1:]...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = "../..", &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(output)), err
}

func run(format string, args ...any) string {
	GinkgoHelper()
	output, err := try(format, args...)
	Expect(err).NotTo(HaveOccurred())
	return output
}

// namespace makes a namespace that lasts as long as the calling node's container.
func namespace() string {
	GinkgoHelper()
	name := "install-" + rand.String(5)
	run("kubectl create namespace %s", name)
	DeferCleanup(func() { run("kubectl delete namespace %s --wait=false", name) })
	return name
}

// may asks the API server whether a user may do what the rest of `kubectl auth can-i` says.
func may(user, namespace, action string) bool {
	GinkgoHelper()
	answer, err := try("kubectl auth can-i %s --as %s --namespace %s", action, user, namespace)
	Expect(answer).To(BeElementOf("yes", "no"), "%v", err)
	return answer == "yes"
}

// gated is testdata/gated.yaml in a namespace of its own.
type gated struct{ namespace, firstOutput string }

func (g gated) status(object, field string) (string, error) {
	return try("kubectl -n %s get %s -o jsonpath={.status.%s}", g.namespace, object, field)
}

func runToGate() gated {
	GinkgoHelper()
	g := gated{namespace: namespace()}
	run("kubectl -n %s apply -f test/install/testdata/gated.yaml", g.namespace)
	Eventually(g.status).WithArguments("agenttask/gated-gate", "phase").Should(Equal("WaitingInput"))
	Eventually(func() (_ string, err error) {
		g.firstOutput, err = g.status("agenttask/gated-first", "output")
		return g.firstOutput, err
	}).Should(HaveLen(36))
	return g
}

func (g gated) approve() {
	GinkgoHelper()
	run(`kubectl -n %s patch agenttask/gated-gate --type merge -p {"spec":{"answer":{"question":1,"outcome":"approved"}}}`, g.namespace)
}

func (g gated) expectToFinishWithoutRerun() {
	GinkgoHelper()
	Eventually(g.status).WithArguments("agentworkflow/gated", "phase").Should(Equal("Completed"))
	Expect(g.status("agenttask/gated-last", "output")).To(ContainSubstring(g.firstOutput))
}

var _ = Describe("Kubernetes' own roles", Ordered, func() {
	var team string
	BeforeAll(func() {
		team = namespace()
		for _, role := range []string{"view", "edit", "admin"} {
			run("kubectl -n %s create rolebinding %s --clusterrole %[2]s --user %[2]s", team, role)
		}
		Eventually(may).WithArguments("admin", team, "create agentmodels").Should(BeTrue())
	})

	DescribeTable("give rights on Belay's objects",
		func(action string, allowed ...string) {
			var users []string
			for _, user := range []string{"stranger", "view", "edit", "admin"} {
				if may(user, team, action) {
					users = append(users, user)
				}
			}
			Expect(users).To(ConsistOf(allowed))
		},
		Entry("reading", "list agenttasks", "view", "edit", "admin"),
		Entry("transcripts", "create serviceaccounts/belay-reader --subresource token", "view", "edit", "admin"),
		Entry("files", "create serviceaccounts/belay-files --subresource token", "edit", "admin"),
		Entry("other tokens, as without Belay", "create serviceaccounts/default --subresource token", "edit", "admin"),
		Entry("workflows", "create agentworkflows", "edit", "admin"),
		Entry("templates", "create agentworkflowtemplates", "edit", "admin"),
		Entry("a list of templates", "list agentworkflowtemplates", "view", "edit", "admin"),
		Entry("models", "patch agentmodels", "admin"),
		Entry("status", "update agenttasks --subresource status"),
	)

	It("let any user reach the gateway's proxy, and no other", func() {
		Expect(may("stranger", "belay-system", "get services/https:belay-gateway:443 --subresource proxy")).To(BeTrue())
		Expect(may("stranger", "belay-system", "create services/https:belay-gateway:443 --subresource proxy")).To(BeTrue())
		Expect(may("stranger", "belay-system", "delete services/https:belay-gateway:443 --subresource proxy")).To(BeFalse())
		Expect(may("stranger", "belay-system", "get services/belay-metrics:8080 --subresource proxy")).To(BeFalse())
	})
})

var _ = Describe("Reinstalling", Ordered, func() {
	const manager = "system:serviceaccount:belay-system:belay-manager"
	var chosen, other, doomed gated

	BeforeAll(func() {
		chosen, other, doomed = runToGate(), runToGate(), runToGate()
		DeferCleanup(func() {
			run("helm uninstall belay -n belay-system --ignore-not-found")
			run("make deploy")
		})
	})

	It("leaves nothing that waits for the manager after `make undeploy`", func() {
		run("make undeploy")
		Expect(run("kubectl -n belay-system get deployments,pods,services,pvc -o name")).To(Equal("persistentvolumeclaim/belay-journal"))
		run("kubectl -n %s delete agentworkflow gated --cascade=foreground --timeout 1m", doomed.namespace)
		Expect(run("kubectl -n %s get belay,pods,pvc -o name", doomed.namespace)).To(BeEmpty())
	})

	It("carries on in the namespace that the chart is given, and has no rights in another", func() {
		chosen.approve()
		other.approve()
		run("helm install belay charts/belay -n belay-system --set namespaces={%s} --take-ownership --force-conflicts --wait", chosen.namespace)
		chosen.expectToFinishWithoutRerun()
		Expect(other.status("agentworkflow/gated", "phase")).To(Equal("WaitingInput"))
		Expect(may(manager, other.namespace, "get secrets")).To(BeFalse())
		Expect(may(manager, other.namespace, "create pods")).To(BeFalse())
	})

	It("carries on everywhere after `helm uninstall` and `make deploy`", func() {
		run("helm uninstall belay -n belay-system --cascade=foreground")
		run("kubectl -n belay-system wait deployment/belay-manager service/belay-gateway service/belay-metrics --for=delete --timeout 1m")
		run("make deploy")
		other.expectToFinishWithoutRerun()
	})
})
