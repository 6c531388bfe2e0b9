package controller

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

var _ = DescribeTable("The hint about a Pod that does not start", func(messages []string, want string) {
	var events []corev1.Event
	for _, message := range messages {
		events = append(events, corev1.Event{Type: corev1.EventTypeWarning, Reason: "Failed", Message: message})
	}
	Expect(lastWarning(events)).To(Equal(want))
},
	Entry("names the image that cannot be pulled",
		[]string{`Failed to pull image "typo"`, "Error: ErrImagePull", "Error: ImagePullBackOff"},
		`Failed to pull image "typo"`),
	Entry("is a later error that has details",
		[]string{`Failed to pull image "typo"`, `Error: secret "key" not found`}, `Error: secret "key" not found`),
	Entry("is a bare error if there is no other", []string{"Error: ErrImagePull"}, "Error: ErrImagePull"),
)
