package gitops_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

var _ = It("The chart passes on the log level and pprof, and refuses a level that there is not", func() {
	env := func(values string) []corev1.EnvVar {
		return get[appsv1.Deployment](chart(values), "Deployment/belay-manager").Spec.Template.Spec.Containers[0].Env
	}
	Expect(env("")).NotTo(ContainElement(HaveField("Name", BeElementOf("BELAY_LOG_LEVEL", "BELAY_PPROF"))))
	Expect(env("logLevel=debug,pprof.enabled=true")).To(ContainElements(
		corev1.EnvVar{Name: "BELAY_LOG_LEVEL", Value: "debug"}, corev1.EnvVar{Name: "BELAY_PPROF", Value: "true"}))
	Expect(command("helm", helmTemplate("logLevel=loud")...).Run()).NotTo(Succeed())
})
