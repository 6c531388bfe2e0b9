package integration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
)

func read(patterns ...string) map[string]string {
	files := map[string]string{}
	for _, pattern := range patterns {
		names, err := filepath.Glob(harness.Root(pattern))
		Expect(err).NotTo(HaveOccurred())
		Expect(names).NotTo(BeEmpty())
		for _, name := range names {
			text, err := os.ReadFile(name)
			Expect(err).NotTo(HaveOccurred())
			files[name] = string(text)
		}
	}
	return files
}

// hosts are the objects of which an example may show only some fields.
var hosts = []string{
	`{kind: AgentWorkflow, spec: {tasks: [{name: a, description: x, human: true}]}}`,
	`{kind: AgentTask, spec: {description: x, agent: {}}}`,
	`{kind: AgentModel, spec: {api: Anthropic, model: m}}`,
}

// applyExample creates an object. Workflows and tasks are suspended, so that the controller judges
// them and nothing runs; other kinds go through the API server's checks alone.
func applyExample(ctx context.Context, s *harness.Space, object *unstructured.Unstructured) error {
	object.SetNamespace(s.Name)
	object.SetName("")
	object.SetGenerateName("example-")
	strict := client.FieldValidation("Strict")
	if kind := object.GetKind(); kind != v1alpha1.KindWorkflow && kind != v1alpha1.KindTask {
		return s.Client.Create(ctx, object, strict, client.DryRunAll)
	}
	if err := errors.Join(unstructured.SetNestedField(object.Object, true, "spec", "suspend"), s.Client.Create(ctx, object, strict)); err != nil {
		return err
	}
	var status v1alpha1.Progress
	Eventually(func() int64 {
		if status = s.Workflow(object.GetName()).Status.Progress; object.GetKind() == v1alpha1.KindTask {
			status = s.Task(object.GetName()).Status.Progress
		}
		return status.ObservedGeneration
	}).Should(BeEquivalentTo(1))
	if status.Phase == v1alpha1.Failed {
		return errors.New(status.Message)
	}
	return nil
}

func applyDocument(ctx context.Context, s *harness.Space, document string) (all error) {
	example := &unstructured.Unstructured{}
	if err := yaml.UnmarshalStrict([]byte(document), &example.Object); err != nil {
		return err
	}
	if example.GetKind() != "" {
		return applyExample(ctx, s, example)
	}
	fields, found, _ := unstructured.NestedMap(example.Object, "spec")
	if !found {
		fields = example.Object
	}
	for _, text := range hosts {
		host := &unstructured.Unstructured{}
		Expect(yaml.Unmarshal([]byte(text), &host.Object)).To(Succeed())
		host.SetAPIVersion(v1alpha1.GroupVersion.String())
		spec, _, _ := unstructured.NestedMap(host.Object, "spec")
		maps.Copy(spec, fields)
		host.Object["spec"] = spec
		err := applyExample(ctx, s, host)
		if err == nil {
			return nil
		}
		all = errors.Join(all, fmt.Errorf("as part of an %s: %w", host.GetKind(), err))
	}
	return all
}

var _ = Describe("The manual", func() {
	It("has only samples and YAML examples that Belay accepts", func(ctx context.Context) {
		s := local.Space(done)
		s.SetModel("default", s.Model, "Anthropic", "pricing: {input: 1, output: 1}")
		examples := read("config/samples/*.yaml")
		for name, text := range read("*.md", "docs/*.md") {
			for i, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(text, -1) {
				examples[fmt.Sprint(name, " example ", i+1)] = block[1]
			}
		}
		for name, text := range examples {
			for document := range strings.SplitSeq(text, "\n---\n") {
				Expect(applyDocument(ctx, s, document)).To(Succeed(), name)
			}
		}
		Expect(s.Model.Count()).To(BeZero())
	})

	It("links only to files that exist", func() {
		for name, text := range read("*.md", "docs/*.md") {
			for _, link := range regexp.MustCompile(`\]\(([\w./-]+)[)#]`).FindAllStringSubmatch(text, -1) {
				Expect(filepath.Join(filepath.Dir(name), link[1])).To(BeAnExistingFile(), name)
			}
		}
	})
})
