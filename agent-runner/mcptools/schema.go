package mcptools

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"belay.dev/belay/agent-runner/redact"
)

const maxSchema = 64 << 10

// object is part of a schema, which may be of any draft, or of none.
type object = map[string]any

// portableSchema returns a schema that every provider takes: an object with no choice at its top.
// It may allow more than the original, which the server still holds each call to.
func portableSchema(original any, secrets redact.Values) (json.RawMessage, error) {
	schema, _ := original.(object)
	if schema == nil {
		schema = object{}
	}
	properties := object{}
	required := flatten(schema, properties)
	for _, key := range []string{"allOf", "anyOf", "oneOf", "not", "enum", "required", "$schema"} {
		delete(schema, key)
	}
	if schema["type"], schema["properties"] = "object", properties; len(required) > 0 {
		slices.Sort(required)
		schema["required"] = slices.Compact(required)
	}
	portable, err := json.Marshal(tidy(schema, secrets))
	if err == nil && len(portable) > maxSchema {
		err = fmt.Errorf("its schema has %d bytes, and the limit is %d; leave it out of tools", len(portable), maxSchema)
	}
	return portable, err
}

// flatten gathers the properties of a schema and of its branches, and returns those that are always
// required. A property that the branches differ on becomes a choice of its own.
func flatten(schema, properties object) (required []string) {
	own, _ := schema["properties"].(object)
	for name, property := range own {
		if known, ok := properties[name]; !ok {
			properties[name] = property
		} else if !reflect.DeepEqual(known, property) {
			properties[name] = object{"anyOf": []any{known, property}}
		}
	}
	names, _ := schema["required"].([]any)
	for _, name := range names {
		required = append(required, fmt.Sprint(name))
	}
	for _, key := range []string{"allOf", "anyOf", "oneOf"} {
		branches, _ := schema[key].([]any)
		for _, branch := range branches {
			branch, _ := branch.(object)
			if needs := flatten(branch, properties); key == "allOf" {
				required = append(required, needs...)
			}
		}
	}
	return required
}

// tidy redacts every string, and gives every array the items that OpenAI insists on.
func tidy(value any, secrets redact.Values) any {
	switch v := value.(type) {
	case string:
		return secrets.String(v)
	case []any:
		for i := range v {
			v[i] = tidy(v[i], secrets)
		}
	case object:
		for key := range v {
			v[key] = tidy(v[key], secrets)
		}
		if kind, _ := v["type"].(string); kind == "array" && v["items"] == nil {
			v["items"] = object{}
		}
	}
	return value
}
