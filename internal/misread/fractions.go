package misread

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const inputsPath = "spec.inputs"

var (
	envPath = regexp.MustCompile(`^spec(\.workflow)?(\.agent|\.agents\[[^\]]*\])?\.env\[[^\]]*\]$`)
	// anyInputsPath also fits those of a template's workflow and schedules.
	anyInputsPath = regexp.MustCompile(`^spec(\.workflow|\.schedules\[\d+\])?\.inputs$`)
	parameterPath = regexp.MustCompile(`^spec\.parameters\[[^\]]*\]$`)
)

// IsText reports whether a key of the mapping at a path takes any value as text: an input, or the value of an
// environment variable. Prices and quantities take any value too, but as a number, so 2.50 loses nothing there.
func IsText(path, key string) bool {
	return anyInputsPath.MatchString(path) || key == "value" && envPath.MatchString(path) ||
		key == "default" && parameterPath.MatchString(path)
}

// eachFraction visits every text that is, or holds, a number that is not a 64-bit integer.
func eachFraction(object *unstructured.Unstructured, visit func(path string, parent mapping, key, text string)) {
	eachMapping("spec", object.Object["spec"], func(path string, m mapping) {
		for _, key := range sortedKeys(m) {
			if IsText(path, key) && hasFraction(m[key]) {
				text, _ := json.Marshal(m[key]) // It came from JSON.
				visit(path, m, key, string(text))
			}
		}
	})
}

func hasFraction(value any) bool {
	switch value := value.(type) {
	case float64:
		return true
	case []any:
		return slices.ContainsFunc(value, hasFraction)
	case mapping:
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), hasFraction)
	}
	return false
}

// Fractions returns the faults of bare numbers alone.
func Fractions(object *unstructured.Unstructured) (faults Faults) {
	eachFraction(object, func(path string, _ mapping, key, text string) {
		faults = append(faults, Fault(fmt.Sprintf(
			"%.120s.%.63s has a bare number, %.40s, which may have lost digits as 3.10 does; quote it",
			path, key, text)))
	})
	return faults
}

// QuoteFractions replaces each text that Find would refuse for its fraction with the string that an agent would be
// handed for it. It is for a caller that has seen the file, and knows that no digit was lost.
func QuoteFractions(object *unstructured.Unstructured) {
	eachFraction(object, func(_ string, parent mapping, key, text string) { parent[key] = text })
}
