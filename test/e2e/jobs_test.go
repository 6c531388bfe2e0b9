package e2e

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

func background(command string) scripted.Reply {
	return scripted.Use("Bash", scripted.Args{"command": command, "run_in_background": true})
}

func jobPods(s *harness.Space) []corev1.Pod {
	return harness.List(s, &corev1.PodList{}, client.MatchingLabels{v1alpha1.LabelRole: pods.RoleJob}).Items
}

var _ = Describe("a BackgroundJob applied by itself", func() {
	var s *harness.Space
	BeforeEach(func() { s = cluster.Space(nil) })
	apply := func(name, command, more string) {
		s.Apply(fmt.Sprintf(`{kind: BackgroundJob, metadata: {name: %s}, spec: {command: %q, %s}}`, name, command, more))
	}

	It("runs its command byte for byte, and its output outlives its Pod", func() {
		s.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {TOKEN: hunter2-hunter2}}`)
		apply("once", `echo '$(HOME) $$' $TOKEN; exit 3`, `envFrom: [{secretRef: {name: s}}]`)
		const output = "$(HOME) $$ [REDACTED]\n"
		job := s.AwaitJob("once", v1alpha1.Failed)
		Expect(job.Status).To(And(HaveField("ExitCode", HaveValue(BeEquivalentTo(3))), HaveField("Output", output)))
		Eventually(kubectl).WithArguments(s, "logs", "job/once").Should(Equal(output))
		Eventually(s.Reasons("once")).Should(Equal([]string{"Running", "Failed"}))
		Expect(kubectl(s, "delete", "job", "once")).Error().NotTo(HaveOccurred())
		Eventually(jobPods).WithArguments(s).Should(BeEmpty())
		Expect(s.History(job.UID)).To(ContainElement(HaveField("Data", ContainSubstring("$(HOME) $$"))))
		Expect(harness.List(s, &batchv1.JobList{}).Items).To(BeEmpty())
	})

	It("says how it ended when its command did not exit", func() {
		apply("memory", `tail /dev/zero`, `resources: {limits: {memory: 64Mi}}`)
		apply("evicted", `echo started; sleep 600`, ``)
		apply("slow", `yes`, `timeout: 15s, resources: {limits: {cpu: 100m}}`)
		apply("nowhere", `true`, `timeout: 5s, nodeSelector: {no: such}`)
		apply("refused", `true`, `priorityClassName: none`)
		apply("invalid", `true`, `resources: {limits: {memory: 1GB}}`)
		Eventually(func() string { return s.Job("evicted").Status.Output }).Should(Equal("started\n"))
		for _, pod := range jobPods(s) {
			if strings.HasPrefix(pod.Name, "evicted") {
				Expect(s.Client.SubResource("eviction").Create(context.Background(), &pod, &policyv1.Eviction{})).To(Succeed())
			}
		}
		for name, reason := range map[string]string{"memory": "OOMKilled", "evicted": "Evicted", "slow": "Timeout",
			"nowhere": "Unschedulable", "refused": "PodRefused", "invalid": "InvalidSpec"} {
			status := s.AwaitJob(name, v1alpha1.Failed).Status
			Expect(status.Reason).To(Equal(reason), status.Message)
		}
		Eventually(jobPods).WithArguments(s).Should(HaveEach(HaveField("Status.Phase", corev1.PodFailed)))
	})
})

var _ = Describe("an agent's background command", func() {
	const coder = `{kind: AgentTask, metadata: {name: code}, spec: {description: Go., agent: {tools: [Bash, Write, Edit]}}}`

	It("outlives a killed runner, and is notified once", func() {
		gate := scripted.NewGate()
		s := cluster.Space(scripted.Turns(
			scripted.Use("Write", scripted.Args{"file_path": "add.sh", "content": "echo $(($1 - $2))"}),
			background(`echo ran >>runs; until [ -e go ]; do sleep 0.05; done; [ $(sh add.sh 2 2) = 4 ] || { echo "2+2 is not 4"; exit 1; }`),
			scripted.Use("Write", scripted.Args{"file_path": "README", "content": "It adds."}),
			bash(`touch go`).Behind(gate),
			scripted.Use("TaskOutput", scripted.Args{"task_id": "bg_0001"}),
			scripted.Use("Edit", scripted.Args{"file_path": "add.sh", "old_string": "-", "new_string": "+"}),
			bash(`cat runs README; sh add.sh 2 2`),
			scripted.Say("Fixed."),
		))
		s.Apply(coder)
		Eventually(gate.Reached).Should(Equal(1))
		Eventually(jobPods).WithArguments(s).Should(ConsistOf(HaveField("Status.Phase", corev1.PodRunning)))
		s.DeletePod(s.Owner("code"))
		// Until then, the old runner could get the reply and be stopped in its tool call.
		Eventually(s.Reasons("code")).Should(ContainElement("Resumed"))
		gate.Open()
		s.AwaitTask("code", v1alpha1.Completed)

		calls := s.Model.Calls()
		Expect(calls).To(HaveLen(8))
		last := calls[7].Request
		Expect(last.Result()).To(Equal("ran\nIt adds.4\n"))
		var notices []scripted.Message
		Expect(last.Messages[1:]).To(ContainElement(HaveField("Text", ContainSubstring("<task_notification")), &notices))
		Expect(notices).To(ConsistOf(HaveField("Text", MatchRegexp(`(?s)^<task_notification id="bg_0001">.*exit code: 1.*2\+2 is not 4`))))
		Eventually(jobPods).WithArguments(s).Should(BeEmpty())
	})

	It("is killed by TaskStop, and when its task is cancelled", func() {
		gate := scripted.NewGate()
		s := cluster.Space(scripted.Turns(
			background(`echo one; touch one; sleep 600`), background(`touch two; sleep 600`),
			bash(`until [ -e one -a -e two ]; do sleep 0.05; done`),
			scripted.Use("TaskStop", scripted.Args{"task_id": "bg_0001"}),
			scripted.Say("Waiting.").Behind(gate),
		))
		s.Apply(coder)
		Eventually(gate.Reached).Should(Equal(1))
		Expect(s.Model.Calls()[4].Result()).To(And(ContainSubstring("status: Cancelled"), HaveSuffix("one\n")))
		gate.Open()
		s.Patch(s.Task("code"), `spec: {cancel: true}`)
		Eventually(s.Pods).Should(BeEmpty())
		Expect(harness.List(s, &batchv1.JobList{}).Items).To(BeEmpty())
		Eventually(s.Jobs).Should(And(HaveLen(2), HaveEach(HaveField("Status.Phase", v1alpha1.Cancelled))))
	})
})
