package outputschema

import (
	"encoding/json"
	"strings"
)

// Plain returns a tool's schema without the parts that llama.cpp cannot make a grammar of. It may allow more
// than the original, which whoever runs the tool still holds each call to.
func Plain(schema json.RawMessage) json.RawMessage {
	var root Object
	if json.Unmarshal(schema, &root) != nil {
		return schema
	}
	Walk(root, func(part Object) {
		describePattern(part)
		replaceBooleanSchemas(part)
	})
	plain, _ := json.Marshal(root) // What was decoded can be encoded.
	return plain
}

// describePattern moves a pattern into the description, so that the model still reads it.
func describePattern(part Object) {
	pattern, ok := part["pattern"].(string)
	if !ok {
		return
	}
	description, _ := part["description"].(string)
	part["description"] = strings.TrimSpace(description + " It must match the regular expression " + pattern)
	delete(part, "pattern")
}

// replaceBooleanSchemas puts {} where a part has the schema true or false for a property, an item or a choice.
func replaceBooleanSchemas(part Object) {
	if _, ok := part["items"].(bool); ok {
		part["items"] = Object{}
	}
	for _, keyword := range []string{"properties", "$defs", "definitions"} {
		schemas, _ := part[keyword].(Object)
		for name, schema := range schemas {
			if _, ok := schema.(bool); ok {
				schemas[name] = Object{}
			}
		}
	}
	for _, keyword := range []string{"anyOf", "oneOf", "allOf", "prefixItems"} {
		schemas, _ := part[keyword].([]any)
		for i, schema := range schemas {
			if _, ok := schema.(bool); ok {
				schemas[i] = Object{}
			}
		}
	}
}
