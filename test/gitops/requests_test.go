package gitops_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
)

var _ = Describe("The manager's Pod", func() {
	// The kubelet first evicts the Pods that use more than they request.
	It("requests the memory of a large cluster's work, and room for its files in /tmp", func() {
		manager := get[appsv1.Deployment](chart(""), "Deployment/belay-manager").Spec.Template.Spec.Containers[0]
		Expect(manager.Resources.Requests.Memory().Value()).To(BeNumerically(">=", 512<<20))
		Expect(manager.Resources.Requests.StorageEphemeral().Value()).To(BeNumerically(">=", 2<<30))
	})
})
