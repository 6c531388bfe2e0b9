package e2e

import (
	"context"
	"os/exec"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("What is missing shows in kubectl get, and the work goes on once it is supplied:", func() {
	var s *harness.Space
	BeforeEach(func() { s = cluster.Space(scripted.Turns(scripted.Say("Done."))) })
	apply := func(agent, more string) {
		s.ApplyWorkflow("agents: [{name: worker, " + agent + "}]\ntasks: [{name: a, description: Work.}]\n" + more)
	}
	shows := func(pattern string) {
		GinkgoHelper()
		Eventually(table(s, "agenttasks")).Should(MatchRegexp("wf-a +Pending .*" + pattern))
		Eventually(table(s, "agentworkflows")).Should(MatchRegexp("wf +Pending .*" + pattern))
	}
	AfterEach(func() {
		if !CurrentSpecReport().Failed() {
			s.AwaitWorkflow("wf", v1alpha1.Completed)
			Expect(s.Task("wf-a").Status.Attempt).To(BeEquivalentTo(1))
		}
	})

	It("an AgentModel, and then its Secret", func() {
		apply("model: other", "")
		shows(`AgentModel "other" does not exist`)
		s.Apply(`{kind: AgentModel, metadata: {name: other}, spec: {api: Anthropic, model: m, baseURL: "` + s.Model.URL + `", apiKeySecretRef: {name: late, key: key}}}`)
		shows(`Secret "late" does not exist`)
		Eventually(table(s, "agentmodels")).Should(MatchRegexp(`other .* False .*Secret "late" does not exist`))
		Expect(s.Pods()).To(BeEmpty())
		s.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: late}, stringData: {key: "` + harness.Key + `\n"}}`)
	})

	It("a Secret that the Pod mounts", func() {
		apply("mounts: [{path: /secret, secret: late}]", "")
		shows(`secret "late" not found`)
		s.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: late}, stringData: {key: value}}`)
	})

	It("an image", func() {
		image := "localhost/" + s.Name + ":late"
		apply("image: "+image, "")
		shows(image)
		Expect(exec.Command(harness.Root("hack/cluster"), "image", image, GinkgoT().TempDir()).CombinedOutput()).To(BeEmpty())
	})

	It("a StorageClass", func(ctx context.Context) {
		apply("tools: [Read]", "workspace: {storageClassName: "+s.Name+"}")
		shows(`storageclass.*"` + s.Name + `" not found`)
		class := &storagev1.StorageClass{Name: s.Name, Provisioner: harness.DiskDriver}
		Expect(s.Client.Create(ctx, class)).To(Succeed())
		DeferCleanup(func(ctx context.Context) error { return s.Client.Delete(ctx, class) })
	})

	It("a StorageClass whose name is mended", func() {
		apply("tools: [Read]", "workspace: {storageClassName: typo}")
		shows(`"typo" not found`)
		apply("tools: [Read]", "workspace: {storageClassName: standard}")
	})

	It("room in a quota", func(ctx context.Context) {
		s.Apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: 0}}}`)
		Eventually(func() corev1.ResourceList { return harness.Get(s, "none", &corev1.ResourceQuota{}).Status.Hard }).ShouldNot(BeEmpty())
		apply("", "")
		shows("exceeded quota")
		Expect(s.Client.Delete(ctx, harness.Get(s, "none", &corev1.ResourceQuota{}))).To(Succeed())
	})
})
