package integration

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
)

var _ = It("A job whose Pod a quota refuses is known to wait for it, until it has a Pod", func(ctx context.Context) {
	s := local.Space(done)
	local.RunJobs(s)
	s.Apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: "0"}}}`)
	// Admission goes by the quota's status, which no controller writes here.
	quota := harness.Get(s, "none", &corev1.ResourceQuota{})
	quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: quota.Spec.Hard}
	Expect(s.Client.Status().Update(ctx, quota)).To(Succeed())

	s.Apply(`{kind: BackgroundJob, metadata: {name: j}, spec: {command: "sleep 600"}}`)
	Eventually(func() string { return s.Job("j").Status.Reason }).Should(Equal(v1alpha1.JobReasonPodRefused))
	scope := string(s.Job("j").UID)
	Expect(local.Journal.JobWaitsForRoom(ctx, scope)).To(BeTrue())
	Expect(local.Journal.JobWaitsForRoom(ctx, "another")).To(BeFalse())

	Expect(s.Client.Delete(ctx, quota)).To(Succeed())
	s.AwaitJob("j", v1alpha1.Running)
	Expect(local.Journal.JobWaitsForRoom(ctx, scope)).To(BeFalse())
})
