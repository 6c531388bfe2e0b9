// Package toolargs describes the arguments of Belay's own tools to a model, and reads a call's input
// as the model meant it.
package toolargs

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Type is the JSON type of an argument.
type Type string

// The types. A List is one of strings.
const (
	Text    Type = "string"
	List    Type = "array"
	Boolean Type = "boolean"
	Integer Type = "integer"
)

// maxInteger keeps a count of milliseconds within a time.Duration.
const maxInteger = 1 << 40

// Parameter is one argument of a tool.
type Parameter struct {
	Name        string
	Type        Type
	Description string
	Enum        []string

	required, mayBeBlank bool
}

// Optional returns an argument that a call may leave out.
func Optional(name string, kind Type, description string, enum ...string) Parameter {
	return Parameter{Name: name, Type: kind, Description: description, Enum: enum}
}

// Required returns a text that every call must give, and that must not be blank.
func Required(name, description string, enum ...string) Parameter {
	return Parameter{Name: name, Type: Text, Description: description, Enum: enum, required: true}
}

// RequiredMayBeBlank returns a text that every call must give, such as a file's content.
func RequiredMayBeBlank(name, description string) Parameter {
	return Parameter{Name: name, Type: Text, Description: description, required: true, mayBeBlank: true}
}

// Parameters are all the arguments of a tool.
type Parameters []Parameter

// property is the JSON Schema of one argument.
type property struct {
	Type        Type      `json:"type"`
	Description string    `json:"description,omitempty"`
	Enum        []string  `json:"enum,omitempty"`
	Items       *property `json:"items,omitempty"`
}

// Schema returns the JSON Schema of the tool's input. It lists the arguments in their order, since a
// model tends to write them in that order, and should name a file before it writes the content.
func (parameters Parameters) Schema() json.RawMessage {
	var properties, required []string
	for _, p := range parameters {
		schema := property{Type: p.Type, Description: p.Description, Enum: p.Enum}
		if p.Type == List {
			schema.Items = &property{Type: Text}
		}
		properties = append(properties, fmt.Sprintf("%s:%s", marshal(p.Name), marshal(schema)))
		if p.required {
			required = append(required, p.Name)
		}
	}
	return marshal(struct {
		Type       string          `json:"type"`
		Properties json.RawMessage `json:"properties"`
		Required   []string        `json:"required,omitempty"`
	}{"object", json.RawMessage("{" + strings.Join(properties, ",") + "}"), required})
}

// Decode reads a call's input into a struct whose JSON names are those of the parameters. It takes
// task_id for taskId, 3 for "3", "true" for true and one item for a list, and passes over nulls and
// unknown names. An error names the argument, and is meant for the model.
func Decode[T any](parameters Parameters, input json.RawMessage) (T, error) {
	var decoded T
	exact, loose := map[string]gjson.Result{}, map[string]gjson.Result{}
	for name, value := range gjson.ParseBytes(input).ForEach {
		exact[name.Str] = value
		loose[looseName(name.Str)] = value
	}
	fields := map[string]json.RawMessage{}
	for _, p := range parameters {
		value, given := exact[p.Name]
		if !given {
			value = loose[looseName(p.Name)]
		}
		missing := value.Type == gjson.Null
		blank := strings.TrimSpace(value.String()) == ""
		if p.required && (missing || blank && !p.mayBeBlank) {
			return decoded, fmt.Errorf("%s is required", p.Name)
		}
		if missing {
			continue
		}
		converted, err := convert(value, p.Type)
		if err != nil {
			return decoded, fmt.Errorf("%s must be of type %s", p.Name, p.Type)
		}
		fields[p.Name] = converted
	}
	err := json.Unmarshal(marshal(fields), &decoded)
	return decoded, err
}

func looseName(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

func convert(value gjson.Result, to Type) (json.RawMessage, error) {
	switch to {
	case Boolean:
		flag, err := strconv.ParseBool(value.String())
		return marshal(flag), err
	case Integer:
		number, err := strconv.ParseFloat(value.String(), 64)
		return marshal(max(int64(min(number, maxInteger)), 0)), err
	case List:
		return marshal(items(value)), nil
	default:
		return marshal(text(value)), nil
	}
}

// items also reads a list that the model has put in a string.
func items(list gjson.Result) []string {
	if strings.HasPrefix(list.Str, "[") && gjson.Valid(list.Str) {
		list = gjson.Parse(list.Str)
	}
	texts := []string{}
	for _, item := range list.Array() {
		if strings.TrimSpace(text(item)) != "" {
			texts = append(texts, text(item))
		}
	}
	return texts
}

// text keeps the spelling of a number, so that 1.10 does not become "1.1".
func text(value gjson.Result) string {
	if value.Type == gjson.Number {
		return value.Raw
	}
	return value.String()
}

// marshal is for values that always encode.
func marshal[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}
