package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/gitserver"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("an isolated workspace", func() {
	It("merges three coders from different nodes, with no claim, and with no credential in the Pod that merges", func() {
		git := gitserver.Start(cluster.Host, harness.CodersRepository)
		coders, seen := harness.CodersModel(), scripted.NewGate()
		s := cluster.Space(func(r *scripted.Request) scripted.Reply {
			reply := coders(r)
			if r.Turn() == 1 {
				return reply.Behind(seen)
			}
			return reply
		})
		s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: git}, stringData: {username: %s, password: %s}}`,
			gitserver.User, gitserver.Password))
		var settings [3]string
		for i, node := range cluster.Nodes() {
			settings[i] = fmt.Sprintf(`nodeSelector: {kubernetes.io/hostname: %s}, envFrom: [{secretRef: {name: provider}}]`, node)
		}
		s.Apply(harness.Coders("wf", fmt.Sprintf(`{url: %q, secretRef: {name: git}}`, git.URL), settings))

		Eventually(seen.Reached).Should(Equal(3))
		nodes := map[string]bool{}
		for _, task := range []string{"wf-a", "wf-b", "wf-c"} {
			nodes[s.NodeOf(s.Owner(task))] = true
		}
		Expect(nodes).To(HaveLen(3))
		var merges corev1.Pod
		Eventually(s.Pods).Should(ContainElement(HaveField("Name", HavePrefix("wf-merge-")), &merges))
		Expect(merges.Spec.Volumes).To(HaveEach(HaveField("Secret", BeNil())))
		Expect(merges.Spec.Containers).To(ConsistOf(HaveField("EnvFrom", BeEmpty())))

		By("losing one coder's Pod, and its copy with it")
		s.DeletePod(s.Owner("wf-b"))
		seen.Open()
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Task("wf-check").Status.Output).To(Equal(harness.CodersResult))
		Expect(harness.List(s, &corev1.PersistentVolumeClaimList{}).Items).To(BeEmpty())
		Expect(s.Model.Repeats()).To(BeZero())
		Eventually(s.Events).Should(ContainElement(HaveField("Reason", v1alpha1.ReasonMergeConflict)))
		Eventually(s.Pods).Should(BeEmpty())
	})

	It("fails a command for a conflict, and loses nothing", func() {
		git := gitserver.Start(cluster.Host, harness.CodersRepository)
		git.Public.Store(true)
		p := plugin{cluster.Space(nil)}
		// Each command waits at the Git server for the other, so both begin with the first head.
		git.Mux.Handle("/meet/", meet(2))
		p.ApplyWorkflow(fmt.Sprintf(`
workspace: {isolated: true, git: {url: %q}}
agents: [{name: sign, command: [sh, -ec, 'git ls-remote %s/meet || true; echo $BELAY_TASK >team']}]
tasks: [{name: left}, {name: right}]`, git.URL, strings.TrimSuffix(git.URL, "/repo")))

		Expect(p.AwaitWorkflow("wf", v1alpha1.Failed).Status.Message).To(
			ContainSubstring("MergeConflict: its changes conflict with those of other tasks in team"))
		first, second := "left", "right"
		if p.Task("wf-left").Status.Phase == v1alpha1.Failed {
			first, second = second, first
		}
		Expect(p.prints("diff", "wf")).To(HaveSuffix("+" + first + "\n"))
		Expect(p.prints("diff", "wf/"+second)).To(HaveSuffix("+" + second + "\n"))
	})
})

// meet answers no request until so many have come.
func meet(count int32) http.HandlerFunc {
	var arrived atomic.Int32
	all := make(chan struct{})
	return func(w http.ResponseWriter, r *http.Request) {
		if arrived.Add(1) == count {
			close(all)
		}
		select {
		case <-all:
		case <-r.Context().Done():
		}
		http.NotFound(w, r)
	}
}
