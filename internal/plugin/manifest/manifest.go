// Package manifest reads users' files, and checks them without a cluster: first as the API server
// would, and then as the controller would.
package manifest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/misread"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/speccheck"
	"belay.dev/belay/internal/templateplan"
)

// Document is one object of a file.
type Document struct {
	Source string
	// Raw is the object to apply.
	Raw *unstructured.Unstructured
	// Object is set for Belay's kinds, unless Faults kept it from being decoded.
	Object client.Object
	Faults []string
	// Warnings name what "run" accepts and "kubectl apply" does not.
	Warnings []string

	// written is the object's YAML, and built is true if Kustomize has printed that.
	written *yaml.Node
	built   bool
}

// Ref names the object as kubectl does.
func (d *Document) Ref() string {
	name := d.Raw.GetName()
	if name == "" && d.Raw.GetGenerateName() != "" {
		name = d.Raw.GetGenerateName() + "*"
	}
	return strings.ToLower(d.Raw.GetKind()) + "/" + name
}

// TakesInputs reports whether the document is a workflow or a lone task.
func (d *Document) TakesInputs() bool {
	kind := d.Raw.GroupVersionKind()
	return kind.Group == v1alpha1.GroupVersion.Group &&
		(kind.Kind == v1alpha1.KindWorkflow || kind.Kind == v1alpha1.KindTask)
}

// Edit changes a document before it is checked.
type Edit func(*Document)

// WithInputs sets inputs of every workflow and lone task.
func WithInputs(inputs map[string]string) Edit {
	return func(d *Document) {
		if len(inputs) == 0 || !d.TakesInputs() {
			return
		}
		if written, _, _ := unstructured.NestedFieldNoCopy(d.Raw.Object, "spec", "inputs"); written == nil {
			unstructured.RemoveNestedField(d.Raw.Object, "spec", "inputs")
		}
		for name, value := range inputs {
			// It fails only where spec or its inputs are no mapping, which the check then reports.
			_ = unstructured.SetNestedField(d.Raw.Object, value, "spec", "inputs", name)
		}
	}
}

// WithFiles has every workflow and lone task begin with the stored files that have an id.
func WithFiles(id string) Edit {
	return func(d *Document) {
		if id == "" || !d.TakesInputs() {
			return
		}
		if written, _, _ := unstructured.NestedFieldNoCopy(d.Raw.Object, "spec", "workspace"); written == nil {
			unstructured.RemoveNestedField(d.Raw.Object, "spec", "workspace")
		}
		// It fails only where spec or its workspace is no mapping, which the check then reports.
		_ = unstructured.SetNestedField(d.Raw.Object, id, "spec", "workspace", "files")
	}
}

// Read reads files as "kubectl apply" does, and checks Belay's objects in them. Other kinds pass as they are.
func Read(ctx context.Context, files resource.FilenameOptions, stdin io.Reader, edits ...Edit) ([]*Document, error) {
	sources, err := readSources(ctx, files, stdin)
	if err != nil {
		return nil, err
	}
	var documents []*Document
	for _, source := range sources {
		parsed, failure := source.parse()
		documents = append(documents, parsed...)
		err = errors.Join(err, failure)
	}
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, errors.New("the files hold no objects")
	}
	schemas, err := loadSchemas()
	if err != nil {
		return nil, err
	}
	for _, d := range documents {
		for _, edit := range edits {
			edit(d)
		}
		d.check(ctx, schemas[d.Raw.GetKind()])
	}
	checkTogether(documents)
	return documents, nil
}

// check sets Object and Faults. The schema is nil unless the document's kind has the name of one of Belay's.
func (d *Document) check(ctx context.Context, schema *schema) {
	kind := d.Raw.GroupVersionKind()
	// Other projects have an AgentTask too. One without a group, or with one like ours, is a typing mistake.
	meantForBelay := strings.HasPrefix(d.Raw.GetAPIVersion(), "belay") || schema != nil && kind.Group == ""
	switch {
	case !meantForBelay:
		return
	case kind.GroupVersion() != v1alpha1.GroupVersion:
		d.note(fmt.Errorf("apiVersion is %q, and must be %s", d.Raw.GetAPIVersion(), v1alpha1.GroupVersion))
		return
	case schema == nil:
		d.note(fmt.Errorf("%q is not one of Belay's kinds: AgentWorkflow, AgentTask, BackgroundJob, AgentModel, "+
			"AgentWorkflowTemplate", kind.Kind))
		return
	}
	d.Faults = d.checkWritten(schema.structure)
	if d.Faults != nil {
		return
	}
	d.keepFractions()
	admitted := d.Raw.DeepCopy()
	d.Faults = append(d.Faults, schema.check(ctx, admitted)...)
	if d.Faults == nil {
		d.note(d.compile(admitted))
	}
}

// keepFractions quotes numbers such as 0.5, which are known by now to read as they were written. The manager cannot
// know that, and would refuse them bare.
func (d *Document) keepFractions() {
	for _, fault := range misread.Fractions(d.Raw) {
		if d.built {
			d.Faults = append(d.Faults, string(fault))
		} else {
			d.Warnings = append(d.Warnings, `"kubectl apply" would be refused: `+string(fault))
		}
	}
	misread.QuoteFractions(d.Raw)
}

func (d *Document) note(err error) {
	if err != nil {
		d.Faults = append(d.Faults, err.Error())
	}
}

// compile applies the controller's rules.
func (d *Document) compile(admitted *unstructured.Unstructured) error {
	kinds := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(kinds); err != nil {
		return err
	}
	// It goes through JSON, as for the controller: only then is a number taken for a Text.
	data, err := admitted.MarshalJSON()
	if err != nil {
		return err
	}
	object, err := runtime.Decode(serializer.NewCodecFactory(kinds).UniversalDeserializer(), data)
	if err != nil {
		return err
	}
	d.Object = object.(client.Object)
	switch o := object.(type) {
	case *v1alpha1.AgentWorkflow:
		_, err = speccheck.Workflow(o.Spec)
	case *v1alpha1.AgentWorkflowTemplate:
		err = templateplan.Check(o)
	case *v1alpha1.AgentTask:
		_, err = speccheck.Task(o.Spec)
	case *v1alpha1.BackgroundJob:
		_, err = pods.Config{}.Job(pods.Options{Settings: o.Spec.PodSettings})
	case *v1alpha1.AgentModel:
		err = checkModel(o)
	}
	return err
}

func checkModel(model *v1alpha1.AgentModel) error {
	if err := model.Spec.CheckAmounts(); err != nil {
		return fmt.Errorf("spec.%w", err)
	}
	return nil
}

// checkTogether finds the faults that take more than one object.
func checkTogether(documents []*Document) {
	documents = slices.DeleteFunc(slices.Clone(documents), func(d *Document) bool {
		return d.Object == nil || d.Raw.GetName() == ""
	})
	seen := map[string]*Document{}
	blockers := map[types.NamespacedName][]string{}
	for _, d := range documents {
		key := d.Raw.GetNamespace() + "/" + d.Ref()
		if other, ok := seen[key]; ok {
			d.note(fmt.Errorf("%s has an object of this kind and name already", other.Source))
		}
		seen[key] = d
		if task, ok := d.Object.(*v1alpha1.AgentTask); ok {
			blockers[client.ObjectKeyFromObject(task)] = task.Spec.BlockedBy
		}
	}
	for _, d := range documents {
		if task, ok := d.Object.(*v1alpha1.AgentTask); ok {
			d.note(plan.CheckCycle(task.Name, func(name string) []string {
				return blockers[types.NamespacedName{Namespace: task.Namespace, Name: name}]
			}))
		}
	}
}
