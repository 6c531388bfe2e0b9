// Package manifest reads users' files, and checks them without a cluster: first as the API server
// would, and then as the controller would.
package manifest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/pods"
)

// Document is one object of a file.
type Document struct {
	Source string
	// Raw is the object as it was written.
	Raw *unstructured.Unstructured
	// Object is set for Belay's kinds, unless Faults kept it from being decoded.
	Object client.Object
	Faults []string
}

// Ref names the object as kubectl does.
func (d *Document) Ref() string {
	name := d.Raw.GetName()
	if name == "" && d.Raw.GetGenerateName() != "" {
		name = d.Raw.GetGenerateName() + "*"
	}
	return strings.ToLower(d.Raw.GetKind()) + "/" + name
}

// Read reads files as "kubectl apply" does, and checks Belay's objects in them. Other kinds pass as they are.
func Read(ctx context.Context, files resource.FilenameOptions) ([]*Document, error) {
	infos, err := resource.NewLocalBuilder().Unstructured().ContinueOnError().FilenameParam(false, &files).Flatten().Do().Infos()
	if err != nil {
		return nil, err
	}
	schemas, err := loadSchemas()
	if err != nil {
		return nil, err
	}
	var documents []*Document
	for _, info := range infos {
		d := &Document{Source: info.Source, Raw: info.Object.(*unstructured.Unstructured)}
		documents = append(documents, d)
		// Other projects have an AgentTask too. One without a group, or with one like ours, is a slip.
		switch kind := d.Raw.GroupVersionKind(); {
		case !strings.HasPrefix(d.Raw.GetAPIVersion(), "belay") && (schemas[kind.Kind] == nil || kind.Group != ""):
		case kind.GroupVersion() != v1alpha1.GroupVersion:
			d.Faults = []string{fmt.Sprintf("apiVersion is %q, and must be %s", d.Raw.GetAPIVersion(), v1alpha1.GroupVersion)}
		case schemas[kind.Kind] == nil:
			d.Faults = []string{fmt.Sprintf("%q is not one of Belay's kinds: AgentWorkflow, AgentTask, BackgroundJob, AgentModel", kind.Kind)}
		default:
			admitted := d.Raw.DeepCopy()
			if d.Faults = schemas[kind.Kind].check(ctx, admitted); d.Faults == nil {
				d.note(d.compile(admitted))
			}
		}
	}
	if len(documents) == 0 {
		return nil, errors.New("the files hold no objects")
	}
	checkTogether(documents)
	return documents, nil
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
	switch d.Object = object.(client.Object); o := object.(type) {
	case *v1alpha1.AgentWorkflow:
		_, err = plan.ForWorkflow(o.Spec)
	case *v1alpha1.AgentTask:
		_, err = plan.ForTask(o.Spec)
	case *v1alpha1.BackgroundJob:
		_, err = pods.Config{}.Job(pods.Options{Settings: o.Spec.PodSettings})
	case *v1alpha1.AgentModel:
		err = checkPrices(o.Spec.Pricing)
	}
	return err
}

func checkPrices(p *v1alpha1.Pricing) error {
	if p == nil {
		return nil
	}
	for _, price := range []v1alpha1.Text{p.Input, p.Output, p.CacheRead, p.CacheWrite} {
		if _, err := price.Amount(); err != nil {
			return fmt.Errorf("spec.pricing: %w", err)
		}
	}
	return nil
}

// checkTogether finds the faults that take more than one object.
func checkTogether(documents []*Document) {
	documents = slices.DeleteFunc(slices.Clone(documents), func(d *Document) bool { return d.Object == nil || d.Raw.GetName() == "" })
	seen := map[string]*Document{}
	blockers := map[types.NamespacedName][]string{}
	for _, d := range documents {
		key := d.Raw.GetNamespace() + "/" + d.Ref()
		if other := seen[key]; other != nil {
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
