package misread

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	strictjson "sigs.k8s.io/json"

	"belay.dev/belay/api/v1alpha1"
)

// CommaAdvice says how to mend text that a comma has cut short.
const CommaAdvice = "inside {braces}, put quotes around text that has a comma"

// identifier fits the keys that are null on purpose in a schema or a request, such as "default".
var identifier = regexp.MustCompile(`^[$A-Za-z_]([\w./-]*\w)?$`)

// MayHaveDroppedKeys is a quick test. If it is false, kubectl's record of the object has no key without a value.
func MayHaveDroppedKeys(object metav1.Object) bool {
	return strings.Contains(object.GetAnnotations()[corev1.LastAppliedConfigAnnotation], `":null`)
}

func droppedKey(path, key string) Fault {
	if anyInputsPath.MatchString(path) {
		return Fault(fmt.Sprintf(`input %.63q has no value; %s, and write "" for an empty input`, key, CommaAdvice))
	}
	return Fault(fmt.Sprintf("%.120s has a key %.63q with no value; %s", path, key, CommaAdvice))
}

// droppedKeys reads the annotation in which a client-side "kubectl apply" keeps what it was given.
func droppedKeys(object *unstructured.Unstructured) (faults Faults) {
	record := []byte(object.GetAnnotations()[corev1.LastAppliedConfigAnnotation])
	var applied mapping
	if !MayHaveDroppedKeys(object) || json.Unmarshal(record, &applied) != nil {
		return nil
	}
	stored := map[string]mapping{}
	eachMapping("spec", object.Object["spec"], func(path string, m mapping) { stored[path] = m })
	unknown := unknownFields(object.GetKind(), record)

	eachMapping("spec", applied["spec"], func(path string, m mapping) {
		for key, value := range m {
			if value != nil || !hasTextsOf(stored[path], m) {
				continue
			}
			if anyInputsPath.MatchString(path) || unknown[withoutItems(path+"."+key)] || !identifier.MatchString(key) {
				faults = append(faults, droppedKey(path, key))
			}
		}
	})
	return faults
}

// hasTextsOf reports whether a mapping is still stored as it was applied. The annotation goes out of date when
// something else than "kubectl apply" mends the object.
func hasTextsOf(stored, applied mapping) bool {
	for key, value := range applied {
		if text, ok := value.(string); ok && text != "" && stored[key] != text {
			return false
		}
	}
	return stored != nil
}

var kinds = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	_ = v1alpha1.AddToScheme(scheme) // It never fails.
	return scheme
})

var listItem = regexp.MustCompile(`\[[^\]]*\]`)

func withoutItems(path string) string { return listItem.ReplaceAllString(path, "") }

// unknownFields returns the paths, without list items, of the keys that are no fields of the kind.
func unknownFields(kind string, document []byte) map[string]bool {
	blank, err := kinds().New(v1alpha1.GroupVersion.WithKind(kind))
	if err != nil {
		return nil
	}
	// The API server has accepted the types of the fields, so only unknown fields are left to report.
	complaints, _ := strictjson.UnmarshalStrict(document, blank, strictjson.DisallowUnknownFields)
	paths := map[string]bool{}
	for _, complaint := range complaints {
		if field, ok := complaint.(strictjson.FieldError); ok { //nolint:errorlint // They are never wrapped.
			paths[withoutItems(field.FieldPath())] = true
		}
	}
	return paths
}

// droppedInputs reads what a server-side apply has recorded. The API server refuses an unknown field there, but any
// name is a known input. One with no value is dropped from the object, and stays in the list of applied fields.
func droppedInputs(object *unstructured.Unstructured) (faults Faults) {
	stored, _, _ := unstructured.NestedMap(object.Object, "spec", "inputs")
	for _, entry := range object.GetManagedFields() {
		var fields mapping
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		applied, _, _ := unstructured.NestedMap(fields, "f:spec", "f:inputs")
		for field := range applied {
			name, isField := strings.CutPrefix(field, "f:")
			if isField && stored[name] == nil && entry.Operation == metav1.ManagedFieldsOperationApply {
				faults = append(faults, droppedKey(inputsPath, name))
			}
		}
	}
	return faults
}
