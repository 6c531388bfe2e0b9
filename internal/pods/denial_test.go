package pods_test

import (
	"errors"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"belay.dev/belay/internal/pods"
)

var _ = DescribeTable("A denial is waited out only if a starting API server gives it", func(words string, passing bool) {
	Expect(pods.DeniedForNow(apierrors.NewForbidden(corev1.Resource("pods"), "a", errors.New(words)))).To(Equal(passing))
},
	Entry(nil, `User "manager" cannot create resource "pods" in API group ""`, true),
	Entry(nil, "not yet ready to handle request", true),
	Entry(nil, "cannot set blockOwnerDeletion in this case because cannot find RESTMapping for APIVersion belay.dev/v1alpha1 Kind AgentTask", true),
	Entry(nil, `violates PodSecurity "restricted:latest"`, false))
