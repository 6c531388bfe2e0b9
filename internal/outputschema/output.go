package outputschema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// Output is a task's outputSchema.
type Output struct {
	resolved *jsonschema.Resolved
	raw      json.RawMessage
}

// ForOutput returns nil for no schema, and an error for one that cannot be checked.
func ForOutput(raw json.RawMessage) (*Output, error) {
	if len(raw) == 0 {
		return nil, nil
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(raw, &schema); err != nil {
		return nil, err
	}
	// The library finds out that it does not know a draft only when it validates.
	draft, err := (&jsonschema.Schema{Schema: schema.Schema}).Resolve(nil)
	if err == nil {
		err = draft.Validate(nil)
	}
	if err == nil {
		err = checkReferences(&schema)
	}
	if err != nil {
		return nil, err
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		return nil, err
	}
	return &Output{resolved, raw}, nil
}

// Check says what is wrong with an output.
func (o *Output) Check(output string) error {
	var value any
	if err := json.Unmarshal([]byte(output), &value); err != nil {
		return fmt.Errorf("the output is not JSON: %w", err)
	}
	if err := o.resolved.Validate(value); err != nil {
		return fmt.Errorf("the output does not meet its schema: %w", err)
	}
	return nil
}

// Within returns a tool's schema, with this one in place of the property of that name.
func (o *Output) Within(tool json.RawMessage, property string) json.RawMessage {
	var outer, own Object
	if json.Unmarshal(tool, &outer) != nil || json.Unmarshal(o.raw, &own) != nil {
		return tool // the schema is true or false
	}
	Walk(own, func(part Object) {
		FillItems(part)
		ref, hasRef := part["$ref"].(string)
		if hasRef && !strings.HasPrefix(ref, "#/$defs/") && !strings.HasPrefix(ref, "#/definitions/") {
			part["$ref"] = "#/properties/" + property + strings.TrimPrefix(ref, "#")
		}
	})
	// Providers look for definitions at the root.
	for _, key := range []string{"$defs", "definitions"} {
		if own[key] != nil {
			outer[key] = own[key]
		}
	}
	for _, key := range []string{"$defs", "definitions", "$schema", "$id"} {
		delete(own, key)
	}
	if properties, ok := outer["properties"].(Object); ok {
		properties[property] = own
	}
	merged, _ := json.Marshal(outer)
	return merged
}

// checkReferences refuses a schema that refers back to itself for the same value, on which the library
// would recurse until the process dies. It admits only plain pointers, so that it can follow them all.
func checkReferences(schema *jsonschema.Schema) error {
	var root Object
	data, err := json.Marshal(schema) // as the library has read it, which is in any letter case
	if err != nil || data[0] != '{' {
		return err
	}
	if err := json.Unmarshal(data, &root); err != nil {
		return err
	}
	delete(root, "$id")
	// open holds the references being followed as true, and those found sound as false.
	open := map[string]bool{}
	var loops func(any) bool
	loops = func(value any) bool {
		part, _ := value.(Object)
		if ref, ok := part["$ref"].(string); ok {
			following, seen := open[ref]
			if open[ref] = following || !seen; following || !seen && loops(Pointee(root, ref)) {
				return true
			}
			open[ref] = false
		}
		return part != nil && slices.ContainsFunc(inPlace(part), loops)
	}
	Walk(root, func(part Object) {
		_, dynamic := part["$dynamicRef"].(string)
		_, nested := part["$id"].(string)
		switch ref, refers := part["$ref"].(string); {
		case err != nil:
		case dynamic || nested:
			err = errors.New("$dynamicRef and an inner $id are not supported; use a $ref such as #/$defs/name")
		case refers && Pointee(root, ref) == nil:
			err = fmt.Errorf("the $ref %.100q is not a pointer to a part of this schema, such as #/$defs/name", ref)
		case refers && loops(part):
			err = fmt.Errorf("the $ref %.100q leads back to itself", ref)
		}
	})
	return err
}

// inPlace returns the parts of a schema that apply to the same value as it does.
func inPlace(o Object) []any {
	parts := []any{o["not"], o["if"], o["then"], o["else"]}
	for _, key := range []string{"allOf", "anyOf", "oneOf", "dependentSchemas", "dependencies"} {
		list, _ := o[key].([]any)
		byName, _ := o[key].(Object)
		parts = slices.AppendSeq(append(parts, list...), maps.Values(byName))
	}
	return parts
}
