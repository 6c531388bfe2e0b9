package mcptools

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/internal/outputschema"
)

const maxSchema = 64 << 10

// portableSchema returns a schema that every provider takes: an object with no choice at its top.
// It may allow more than the original, which the server still holds each call to.
func portableSchema(original any, secrets redact.Values) (json.RawMessage, error) {
	root, _ := original.(outputschema.Object)
	if root == nil {
		root = outputschema.Object{}
	}
	merged := merger{root: root, properties: outputschema.Object{}, followed: map[string]bool{"#": true}}
	required := merged.add(root)
	for _, key := range []string{"allOf", "anyOf", "oneOf", "not", "enum", "required", "$schema", "$ref"} {
		delete(root, key)
	}
	root["type"], root["properties"] = "object", merged.properties
	if len(required) > 0 {
		slices.Sort(required)
		root["required"] = slices.Compact(required)
	}
	outputschema.Walk(root, outputschema.FillItems)
	portable, err := json.Marshal(redacted(root, secrets))
	if err == nil && len(portable) > maxSchema {
		err = fmt.Errorf("its schema has %d bytes, and the limit is %d; leave it out of tools",
			len(portable), maxSchema)
	}
	return portable, err
}

// merger gathers the properties of a schema's top and of its branches.
type merger struct {
	root, properties outputschema.Object
	followed         map[string]bool
}

// add returns the properties that are always required. One that the branches differ on becomes a choice of its own.
func (m merger) add(value any) (required []string) {
	part, _ := value.(outputschema.Object)
	own, _ := part["properties"].(outputschema.Object)
	for name, property := range own {
		if known, ok := m.properties[name]; !ok {
			m.properties[name] = property
		} else if !reflect.DeepEqual(known, property) {
			m.properties[name] = outputschema.Object{"anyOf": []any{known, property}}
		}
	}
	names, _ := part["required"].([]any)
	for _, name := range names {
		required = append(required, fmt.Sprint(name))
	}
	ref, ok := part["$ref"].(string)
	if ok && !m.followed[ref] {
		m.followed[ref] = true
		required = append(required, m.add(outputschema.Pointee(m.root, ref))...)
	}
	for _, key := range []string{"allOf", "anyOf", "oneOf"} {
		branches, _ := part[key].([]any)
		for _, branch := range branches {
			needs := m.add(branch)
			if key == "allOf" {
				required = append(required, needs...)
			}
		}
	}
	return required
}

func redacted(value any, secrets redact.Values) any {
	switch v := value.(type) {
	case string:
		return secrets.String(v)
	case []any:
		for i := range v {
			v[i] = redacted(v[i], secrets)
		}
	case outputschema.Object:
		for key := range v {
			v[key] = redacted(v[key], secrets)
		}
	}
	return value
}
