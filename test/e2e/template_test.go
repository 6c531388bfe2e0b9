package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/gitserver"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

const reviewTemplate = `
kind: AgentWorkflowTemplate
metadata: {name: review}
spec:
  parameters: [{name: ref, default: main}]
  schedules: [{cron: "0 0 29 2 *", timeZone: Asia/Kolkata}]
  concurrency: {policy: Queue}
  keep: {completed: 1}
  workflow:
    workspace: {git: {url: %q, revisionInput: ref, secretRef: {name: git}}}
    agents: [{name: cat, command: [cat, note]}]
    tasks: [{name: read}]`

var _ = Describe("a template", func() {
	It("queues runs that clone the revision of an input, gives up their volumes, and keeps only the last", func() {
		const branch = "$(HOME);`id`"
		repo := gitserver.Start(cluster.Host, `echo first >note; git add .; git commit -qm Start
			git checkout -qb '`+branch+`'; echo second >note; git commit -qam More; git checkout -q main`)
		s := cluster.Space(scripted.Turns(scripted.Say("Unused.")))
		s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: git}, stringData: {username: %s, password: %s}}`,
			gitserver.User, gitserver.Password))
		s.Apply(fmt.Sprintf(reviewTemplate, repo.URL))
		workflows := func() []v1alpha1.AgentWorkflow { return harness.List(s, &v1alpha1.AgentWorkflowList{}).Items }
		p := plugin{s}

		Expect(kubectl(s, "annotate", "awt", "review", `belay.dev/request={"id": "1", "action": "Run"}`)).To(ContainSubstring("annotated"))
		var first v1alpha1.AgentWorkflow
		Eventually(workflows).Should(ContainElement(HaveField("Name", HavePrefix("review-")), &first))
		Expect(p.refuses("run", "--template", "review", "--input", "ref=--upload-pack=id")).To(ContainSubstring("not the name of a Git branch"))
		second := strings.TrimSpace(p.prints("run", "--template", "review", "--input", "ref="+branch, "--detach"))
		second = strings.TrimPrefix(second, "agentworkflow/")
		Expect(s.AwaitTask(first.Name+"-read", v1alpha1.Completed).Status.Output).To(Equal("first"))
		s.AwaitWorkflow(second, v1alpha1.Completed)
		Expect(p.prints("output", second)).To(Equal("second\n"))

		Eventually(workflows).Should(ConsistOf(HaveField("Name", second)))
		Eventually(func() []corev1.PersistentVolumeClaim {
			return harness.List(s, &corev1.PersistentVolumeClaimList{}).Items
		}).Should(BeEmpty())
		Eventually(table(s, "awt")).Should(MatchRegexp(`review +0 +0 +%s +Completed +\w+ +20\d\d-02-28T18:30:00Z`, second))
	})
})
