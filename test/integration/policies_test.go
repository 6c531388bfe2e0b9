package integration

import (
	"context"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
)

var _ = Describe("The admission policies", func() {
	It("are stored as they are written, so that GitOps sees no drift", func(ctx context.Context) {
		s := local.Space(done)
		source := succeeded(os.ReadFile(harness.Root("config/rbac/admission-policies.yaml")))
		var names []string
		for document := range strings.SplitSeq(string(source), "\n---\n") {
			if !strings.Contains(document, "\nkind: ValidatingAdmissionPolicy\n") {
				continue
			}
			var written, stored admissionv1.ValidatingAdmissionPolicy
			Expect(yaml.Unmarshal([]byte(document), &written)).To(Succeed())
			Expect(s.Client.Get(ctx, client.ObjectKeyFromObject(&written), &stored)).To(Succeed())
			Expect(stored.Spec).To(Equal(written.Spec))
			names = append(names, written.Name)
		}
		Expect(names).To(ConsistOf(v1alpha1.NamesPolicy, "belay-answers-only"))
	})

	It("let an apply remove the last annotation", func(ctx context.Context) {
		s := local.Space(done)
		apply := func(annotations map[string]string) error {
			task := &unstructured.Unstructured{}
			const held = `{apiVersion: belay.dev/v1alpha1, kind: AgentTask, metadata: {name: held},
				spec: {human: true, description: Go., suspend: true}}`
			Expect(yaml.Unmarshal([]byte(held), task)).To(Succeed())
			task.SetNamespace(s.Name)
			task.SetAnnotations(annotations)
			return s.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(task), client.FieldOwner("git"))
		}
		Expect(apply(map[string]string{"note": "one"})).To(Succeed())
		Expect(apply(nil)).To(Succeed())
	})

	It("let a namespace's admin bind belay-approver, and still edit tasks", func(ctx context.Context) {
		s := local.Space(done)
		// Nothing aggregates roles here, so this stands for the part of admin that Kubernetes brings.
		admin := newUser(ctx, s, "ada", append([]string{"system:aggregate-to-admin", "belay-admin"}, editRoles...))
		binding := &rbacv1.RoleBinding{Namespace: s.Name, Name: "sre",
			RoleRef:  rbacv1.RoleRef{Kind: "ClusterRole", Name: "belay-approver"},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "sre"}}}
		Expect(admin.kube.Create(ctx, binding)).To(Succeed())

		s.Apply("{kind: AgentTask, metadata: {name: gate}, spec: {human: true, description: Go., approvers: {users: [sam]}}}")
		task := s.AwaitTask("gate", v1alpha1.WaitingInput)
		Expect(admin.cannot(ctx, "approve", "gate")).To(ContainSubstring("takes an answer only from: sam"))
		Expect(admin.patch(ctx, task, "spec: {cancel: true}")).To(Succeed())
	})
})
