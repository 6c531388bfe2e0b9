package gitops_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// command runs one of the tools that `make test` puts in bin/, away from any kubeconfig.
func command(tool string, args ...string) *exec.Cmd {
	cmd := exec.Command(must(filepath.Abs("../../bin/"+tool)), args...)
	cmd.Env = []string{"HOME=" + GinkgoT().TempDir()}
	return cmd
}

func run(tool string, args ...string) []byte {
	GinkgoHelper()
	cmd := command(tool, args...)
	cmd.Stderr = GinkgoWriter
	return must(cmd.Output())
}

func helmTemplate(values string) []string {
	return []string{"template", "belay", "../../charts/belay", "--namespace", "belay-system", "--set", values}
}

// manifests holds objects by "Kind/name", or by "Kind/namespace/name" outside belay-system.
type manifests map[string]unstructured.Unstructured

func parse(stream []byte) manifests {
	GinkgoHelper()
	all := manifests{}
	for decoder := utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(stream)); ; {
		var object unstructured.Unstructured
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return all
		}
		Expect(err).NotTo(HaveOccurred())
		name := object.GetName()
		if namespace := object.GetNamespace(); namespace != "" && namespace != "belay-system" {
			name = namespace + "/" + name
		}
		if name != "" {
			all[object.GetKind()+"/"+name] = object
		}
	}
}

func chart(values string) manifests { return parse(run("helm", helmTemplate(values)...)) }

func get[Object any](all manifests, key string) (object Object) {
	GinkgoHelper()
	Expect(all).To(HaveKey(key))
	Expect(runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(all[key].Object, &object, true)).To(Succeed())
	return object
}

var _ = Describe("The chart", func() {
	It("installs what config/default does, and both keep the CRDs and the journal", func() {
		byHelm, byKustomize := chart(""), parse(run("kubectl", "kustomize", "../../config/default"))
		delete(byKustomize, "Namespace/belay-system")
		Expect(byHelm).To(HaveLen(len(byKustomize)))
		for key, want := range byKustomize {
			got := byHelm[key]
			if kind := want.GetKind(); kind == "CustomResourceDefinition" || kind == "PersistentVolumeClaim" {
				Expect(got.GetAnnotations()).To(HaveKeyWithValue("helm.sh/resource-policy", "keep"), key)
				Expect(want.GetLabels()).To(HaveKey("belay.dev/keep"), key)
				Expect(got.Object["spec"]).To(Equal(want.Object["spec"]), key)
			} else {
				Expect(got).To(Equal(want), key)
			}
		}
	})

	It("grants no right on a namespaced resource cluster-wide when namespaces are chosen", func() {
		all := chart("namespaces={red,blue}")
		Expect(all).NotTo(HaveKey("ClusterRoleBinding/belay-manager"))
		Expect(all).To(And(HaveKey("RoleBinding/red/belay-manager"), HaveKey("RoleBinding/blue/belay-manager")))
		Expect(get[rbacv1.ClusterRole](all, "ClusterRole/belay-manager-cluster").Rules).To(And(
			ContainElement(HaveField("Resources", ConsistOf("tokenreviews"))),
			Not(ContainElement(HaveField("Resources", ContainElement(BeElementOf("secrets", "pods", "agenttasks"))))),
		))
		Expect(get[appsv1.Deployment](all, "Deployment/belay-manager").Spec.Template.Spec.Containers[0].Env).
			To(ContainElement(corev1.EnvVar{Name: "BELAY_NAMESPACES", Value: "red,blue"}))
	})

	It("ships the dashboard as it is, and tells the manager where to send traces", func() {
		all := chart("dashboard.enabled=true,tracing.endpoint=http://collector:4318,tracing.headersSecretName=otlp")
		Expect(get[corev1.ConfigMap](all, "ConfigMap/belay-dashboard")).To(And(HaveField("Labels", HaveKeyWithValue("grafana_dashboard", "1")),
			HaveField("Data", HaveKeyWithValue("belay.json", MatchJSON(must(os.ReadFile("../../charts/belay/files/dashboard.json")))))))
		Expect(get[appsv1.Deployment](all, "Deployment/belay-manager").Spec.Template.Spec.Containers[0].Env).To(ContainElements(
			corev1.EnvVar{Name: "OTEL_EXPORTER_OTLP_ENDPOINT", Value: "http://collector:4318"}, HaveField("Name", "OTEL_EXPORTER_OTLP_HEADERS")))
	})

	It("rolls several replicas on PostgreSQL, which cannot start without its URL", func() {
		all := chart("journal.driver=PostgreSQL,replicas=3")
		Expect(all).NotTo(HaveKey("PersistentVolumeClaim/belay-journal"))
		Expect(all).To(HaveKey("PodDisruptionBudget/belay-manager"))
		manager := get[appsv1.Deployment](all, "Deployment/belay-manager").Spec
		Expect(manager.Strategy.Type).To(Equal(appsv1.RollingUpdateDeploymentStrategyType))
		Expect(manager.Template.Spec.Containers[0].Env).To(ContainElement(And(
			HaveField("Name", "BELAY_JOURNAL_URL"), HaveField("ValueFrom.SecretKeyRef.Optional", HaveValue(BeFalse())))))
	})

	It("passes the Pod's settings on", func() {
		pod := get[appsv1.Deployment](chart("nodeSelector.disk=ssd,imagePullSecrets[0].name=pull,env[0].name=A,env[0].value=b,"+
			"podSecurityContext.runAsUser=null"), "Deployment/belay-manager").Spec.Template.Spec
		Expect(pod.NodeSelector).To(Equal(map[string]string{"disk": "ssd"}))
		Expect(pod.ImagePullSecrets).To(ConsistOf(HaveField("Name", "pull")))
		Expect(pod.Containers[0].Env).To(ContainElement(corev1.EnvVar{Name: "A", Value: "b"}))
		Expect(pod.SecurityContext.RunAsUser).To(BeNil())
	})

	It("points its network policies at the manager's Pods", func() {
		all := chart("networkPolicy.enabled=true,namespaces={red},networkPolicy.apiServerCIDRs={192.0.2.0/24}," +
			"networkPolicy.agentEgress[0].ports[0].port=22")
		labels := get[appsv1.Deployment](all, "Deployment/belay-manager").Spec.Template.Labels
		manager := get[networkingv1.NetworkPolicy](all, "NetworkPolicy/belay-manager").Spec
		Expect(manager.PodSelector.MatchLabels).To(Equal(labels))
		Expect(manager.Ingress[0].From).To(ContainElement(HaveField("IPBlock", Equal(&networkingv1.IPBlock{CIDR: "192.0.2.0/24"}))))
		Expect(get[networkingv1.NetworkPolicy](all, "NetworkPolicy/red/belay-agents").Spec.Egress).To(HaveExactElements(
			HaveField("Ports", HaveEach(HaveField("Port.IntVal", int32(53)))),
			HaveField("To", ConsistOf(HaveField("PodSelector.MatchLabels", labels))),
			HaveField("Ports", ConsistOf(HaveField("Port.IntVal", int32(22)))),
		))
	})

	It("opens only the webhooks to the outside, and only when asked", func() {
		Expect(chart("")).NotTo(Or(HaveKey("Ingress/belay-hooks"), HaveKey("HTTPRoute/belay-hooks")))
		all := chart("hooks.host=belay.example.com,hooks.ingress.enabled=true,hooks.ingress.tlsSecretName=tls," +
			"hooks.httpRoute.enabled=true,hooks.httpRoute.parentRefs[0].name=public,notify.allowCIDRs={10.0.0.0/8,fd00::/8}," +
			"networkPolicy.enabled=true,networkPolicy.hooksFrom[0].ipBlock.cidr=192.0.2.0/24")
		Expect(get[corev1.Service](all, "Service/belay-hooks").Spec.Ports).To(ConsistOf(
			And(HaveField("Port", int32(80)), HaveField("TargetPort.StrVal", "hooks"))))
		ingress := get[networkingv1.Ingress](all, "Ingress/belay-hooks").Spec
		Expect(ingress.TLS).To(ConsistOf(networkingv1.IngressTLS{Hosts: []string{"belay.example.com"}, SecretName: "tls"}))
		Expect(ingress.Rules[0].HTTP.Paths).To(ConsistOf(And(HaveField("Path", "/hooks"), HaveField("Backend.Service.Name", "belay-hooks"))))
		Expect(all["HTTPRoute/belay-hooks"].Object["spec"]).To(And(
			HaveKeyWithValue("hostnames", ConsistOf("belay.example.com")),
			HaveKeyWithValue("parentRefs", ConsistOf(HaveKeyWithValue("name", "public"))),
			HaveKeyWithValue("rules", ConsistOf(HaveKeyWithValue("backendRefs", ConsistOf(HaveKeyWithValue("name", "belay-hooks")))))))
		Expect(get[networkingv1.NetworkPolicy](all, "NetworkPolicy/belay-manager").Spec.Ingress).To(ContainElement(And(
			HaveField("Ports", ConsistOf(HaveField("Port.StrVal", "hooks"))), HaveField("From", ConsistOf(HaveField("IPBlock.CIDR", "192.0.2.0/24"))))))
		Expect(get[appsv1.Deployment](all, "Deployment/belay-manager").Spec.Template.Spec.Containers[0].Env).
			To(ContainElement(corev1.EnvVar{Name: "BELAY_NOTIFY_ALLOW_CIDRS", Value: "10.0.0.0/8,fd00::/8"}))
	})

	DescribeTable("refuses values that cannot work",
		func(values, message string) {
			output, err := command("helm", helmTemplate(values)...).CombinedOutput()
			Expect(err).To(HaveOccurred())
			Expect(string(output)).To(ContainSubstring(message))
		},
		Entry("replicas on SQLite", "replicas=2", "set journal.driver to PostgreSQL"),
		Entry("an unknown driver", "journal.driver=mysql", "must be one of 'SQLite', 'PostgreSQL'"),
		Entry("an Ingress without a host", "hooks.ingress.enabled=true", "set hooks.host"),
		Entry("a route without a Gateway", "hooks.httpRoute.enabled=true", "hooks.httpRoute.parentRefs"),
		Entry("an address that is no CIDR", "notify.allowCIDRs={10.0.0.1}", "'10.0.0.1' does not match"),
		Entry("a misspelt key", "namespace=red", "'namespace' not allowed"),
		Entry("a name that is no namespace's", "namespaces={Red Team}", "'Red Team' does not match"),
	)
})
