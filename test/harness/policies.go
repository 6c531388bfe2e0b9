package harness

import (
	"context"
	"errors"
	"io"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
)

// LabelNoPolicy, on a namespace of a Local, has Belay's admission policies leave it out.
const LabelNoPolicy = "test.belay.dev/no-policy"

// installPolicies installs the users' roles and the admission policies, and waits until names are checked.
func (c *Cluster) installPolicies(ctx context.Context) {
	GinkgoHelper()
	for _, file := range []string{"user-rbac.yaml", "admission-policies.yaml"} {
		source, err := os.Open(Root("config/rbac/" + file))
		Expect(err).NotTo(HaveOccurred())
		c.createAll(ctx, source)
		Expect(source.Close()).To(Succeed())
	}
	Eventually(func() error {
		task := &v1alpha1.AgentTask{Namespace: "belay-system", Name: "probe"}
		task.Spec.Work = v1alpha1.Work{Human: true, Description: "Go."}
		task.Annotations = map[string]string{v1alpha1.AnnotationStartedBy: "nobody"}
		return c.Client.Create(ctx, task, client.DryRunAll)
	}).Should(MatchError(ContainSubstring(v1alpha1.NamesPolicy)))
}

func (c *Cluster) createAll(ctx context.Context, documents io.Reader) {
	GinkgoHelper()
	exempt := []any{map[string]any{"key": LabelNoPolicy, "operator": "DoesNotExist"}}
	for decoder := yaml.NewYAMLToJSONDecoder(documents); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return
		}
		Expect(err).NotTo(HaveOccurred())
		if object.GetKind() == "ValidatingAdmissionPolicyBinding" {
			path := []string{"spec", "matchResources", "namespaceSelector", "matchExpressions"}
			Expect(unstructured.SetNestedSlice(object.Object, exempt, path...)).To(Succeed())
		}
		if object.Object != nil {
			Expect(c.Client.Create(ctx, object)).To(Succeed())
		}
	}
}
