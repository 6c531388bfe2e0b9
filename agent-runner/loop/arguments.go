package loop

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// The JSON types of arguments. A list is one of strings.
const (
	typeText    = "string"
	typeList    = "array"
	typeBoolean = "boolean"
	typeInteger = "integer"
)

// A parameter is an argument of a tool that lives in the loop, and its JSON Schema.
type parameter struct {
	name     string
	required bool

	Type        string     `json:"type"`
	Description string     `json:"description,omitempty"`
	Enum        []string   `json:"enum,omitempty"`
	Items       *parameter `json:"items,omitempty"`
}

func optional(name, kind, description string, enum ...string) parameter {
	p := parameter{name: name, Type: kind, Description: description, Enum: enum}
	if kind == typeList {
		p.Items = &parameter{Type: typeText}
	}
	return p
}

func required(name, description string, enum ...string) parameter {
	p := optional(name, typeText, description, enum...)
	p.required = true
	return p
}

func schemaOf(parameters []parameter) json.RawMessage {
	schema := struct {
		Type       string               `json:"type"`
		Properties map[string]parameter `json:"properties"`
		Required   []string             `json:"required,omitempty"`
	}{Type: "object", Properties: map[string]parameter{}}
	for _, p := range parameters {
		if schema.Properties[p.name] = p; p.required {
			schema.Required = append(schema.Required, p.name)
		}
	}
	return marshal(schema)
}

// decode reads a call's input into a struct, as the model meant it: it takes task_id for taskId, 3
// for "3", "true" for true and one item for a list, and passes over nulls and unknown names.
func decode[T any](parameters []parameter, input json.RawMessage, into *T) error {
	loose := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
	given := map[string]gjson.Result{}
	for name, value := range gjson.ParseBytes(input).ForEach {
		given[loose(name.Str)] = value
	}
	fields := map[string]json.RawMessage{}
	for _, p := range parameters {
		value := given[loose(p.name)]
		if p.required && blank(value.String()) {
			return fmt.Errorf("%s is required", p.name)
		}
		if value.Type == gjson.Null {
			continue
		}
		var err error
		if fields[p.name], err = coerce(p.Type, value); err != nil {
			return fmt.Errorf("%s must be of type %s", p.name, p.Type)
		}
	}
	return json.Unmarshal(marshal(fields), into)
}

func coerce(kind string, value gjson.Result) (json.RawMessage, error) {
	switch kind {
	case typeBoolean:
		flag, err := strconv.ParseBool(value.String())
		return marshal(flag), err
	case typeInteger:
		number, err := strconv.ParseFloat(value.String(), 64)
		// The bound keeps a count of milliseconds within a time.Duration.
		return marshal(max(int64(min(number, 1<<40)), 0)), err
	case typeList:
		if strings.HasPrefix(value.Str, "[") && json.Valid([]byte(value.Str)) {
			value = gjson.Parse(value.Str)
		}
		items := []string{}
		for _, item := range value.Array() {
			if !blank(item.String()) {
				items = append(items, item.String())
			}
		}
		return marshal(items), nil
	default:
		return marshal(value.String()), nil
	}
}
