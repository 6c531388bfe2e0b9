package manifest

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/config/crd"
	"belay.dev/belay/internal/misread"
	"belay.dev/belay/internal/protocol"
)

// maxFault keeps a fault that quotes a long prompt readable.
const maxFault = 600

// schema is what the API server makes of one CRD.
type schema struct {
	structure *structural.Structural
	values    validation.SchemaValidator
	// rules are slow to compile, so only those of the kinds in use are.
	rules func() *cel.Validator
}

// loadSchemas returns the schemas by kind.
var loadSchemas = sync.OnceValues(func() (map[string]*schema, error) {
	schemas := map[string]*schema{}
	return schemas, fs.WalkDir(crd.Bases, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := crd.Bases.ReadFile(name)
		if err != nil {
			return err
		}
		var definition apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(data, &definition); err != nil {
			return err
		}
		schemas[definition.Spec.Names.Kind], err = newSchema(definition.Spec.Versions[0].Schema.OpenAPIV3Schema)
		return err
	})
})

func newSchema(published *apiextensionsv1.JSONSchemaProps) (*schema, error) {
	var props apiextensions.JSONSchemaProps
	err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(published, &props, nil)
	if err != nil {
		return nil, err
	}
	structure, err := structural.NewStructural(&props)
	if err != nil {
		return nil, err
	}
	values, _, err := validation.NewSchemaValidator(&props)
	if err != nil {
		return nil, err
	}
	rules := sync.OnceValue(func() *cel.Validator { return cel.NewValidator(structure, true, celconfig.PerCallLimit) })
	return &schema{structure: structure, values: values, rules: rules}, nil
}

// check takes the API server's steps for a create with strict field validation, and changes the
// object as those do.
func (s *schema) check(ctx context.Context, object *unstructured.Unstructured) (faults []string) {
	meta, _, unknown, err := objectmeta.GetObjectMetaWithOptions(object.Object,
		objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return []string{"metadata: " + err.Error()}
	}
	pruned := pruning.PruneWithOptions(object.Object, s.structure, true,
		structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
	for _, path := range slices.Concat(unknown, pruned) {
		faults = append(faults, fmt.Sprintf("unknown field %q", path)+s.hint(path))
	}
	delete(object.Object, "status")
	defaulting.PruneNonNullableNullsWithoutDefaults(object.Object, s.structure)
	defaulting.Default(object.Object, s.structure)

	for _, err := range slices.Concat(s.checkValues(ctx, object), checkMetadata(meta)) {
		if len(err.Error()) > maxFault {
			err.BadValue = field.OmitValueType{}
		}
		faults = append(faults, protocol.Cut(err.Error(), maxFault))
	}
	slices.Sort(faults)
	return faults
}

// checkValues applies the schema. The CEL rules come last, since they take the types for granted.
func (s *schema) checkValues(ctx context.Context, object *unstructured.Unstructured) field.ErrorList {
	errs := validation.ValidateCustomResource(nil, object.Object, s.values)
	errs = append(errs, listtype.ValidateListSetsAndMaps(nil, s.structure, object.Object)...)
	if len(errs) == 0 {
		errs, _ = s.rules().Validate(ctx, nil, s.structure, object.Object, nil, celconfig.RuntimeCELCostBudget)
	}
	return errs
}

// checkMetadata first fills in the namespace and the name, as kubectl and the API server would.
func checkMetadata(meta *metav1.ObjectMeta) field.ErrorList {
	meta = cmp.Or(meta, &metav1.ObjectMeta{})
	meta.Namespace = cmp.Or(meta.Namespace, metav1.NamespaceDefault)
	if meta.Name == "" && meta.GenerateName != "" {
		meta.Name = meta.GenerateName + "x"
	}
	return metavalidation.ValidateObjectMeta(meta, true, metavalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
}

// hint says what to write instead of an unknown field.
func (s *schema) hint(path string) string {
	steps := strings.Split(path, ".")
	if strings.Contains(path, " ") || strings.HasSuffix(path, ".") {
		return "; " + misread.CommaAdvice
	}
	at := *s.structure
	for _, step := range steps[:len(steps)-1] {
		name, _, _ := strings.Cut(step, "[")
		at = at.Properties[name]
		if at.Items != nil {
			at = *at.Items
		}
	}
	if len(at.Properties) == 0 {
		return ""
	}
	return "; the fields there are " + strings.Join(slices.Sorted(maps.Keys(at.Properties)), ", ")
}
