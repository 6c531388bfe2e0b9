// Package misread finds, in an object that has reached the API server, the traces of text that YAML has changed.
//
// kubectl turns YAML into JSON before it sends it, so the text itself is gone by then. Two kinds of change still show:
//
//   - A number with a fraction stands where text belongs. 3.1 may have been written as 3.10.
//   - A key has no value. YAML reads {description: Read it, then fix it} as the description "Read it" and a key
//     "then fix it". The API server drops that key, but kubectl's own record of what it applied still has it.
package misread

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// mostFaults is how many faults one message names.
const mostFaults = 8

// Fault names one place that was misread, and says what to write instead. The same mistake gives the same Fault in
// every version of an object.
type Fault string

// Faults are the faults of one object.
type Faults []Fault

// Find returns the faults of an object as the API server has stored it.
func Find(object *unstructured.Unstructured) Faults {
	faults := slices.Concat(Fractions(object), droppedKeys(object), droppedInputs(object))
	slices.Sort(faults)
	return slices.Compact(faults)
}

// Err returns the faults as one error, or nil if there are none.
func (f Faults) Err() error {
	if len(f) == 0 {
		return nil
	}
	var texts []string
	for _, fault := range f[:min(len(f), mostFaults)] {
		texts = append(texts, string(fault))
	}
	if len(f) > mostFaults {
		texts = append(texts, fmt.Sprintf("and %d more", len(f)-mostFaults))
	}
	return errors.New(strings.Join(texts, "; "))
}

// mapping is a JSON object of unknown shape, as package unstructured holds it.
type mapping = map[string]any

func sortedKeys(m mapping) []string { return slices.Sorted(maps.Keys(m)) }

// itemPath names an item of a list by its name where it has one, so that the path outlasts a change of order.
func itemPath(list string, index int, item any) string {
	fields, _ := item.(mapping)
	if name, ok := fields["name"].(string); ok {
		return fmt.Sprintf("%s[%.63s]", list, name)
	}
	return fmt.Sprintf("%s[%d]", list, index)
}

// eachMapping visits every mapping within a value, parents first.
func eachMapping(path string, value any, visit func(path string, m mapping)) {
	switch value := value.(type) {
	case mapping:
		visit(path, value)
		for _, key := range sortedKeys(value) {
			eachMapping(path+"."+key, value[key], visit)
		}
	case []any:
		for i, item := range value {
			eachMapping(itemPath(path, i, item), item, visit)
		}
	}
}
