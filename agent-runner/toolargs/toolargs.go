// Package toolargs describes the arguments of Belay's own tools to a model, and reads a call's input
// as the model meant it.
package toolargs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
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

// Decode reads a call's input into a struct whose JSON names are those of the parameters. It takes what
// Conform does, and one item for a list. An error names the argument, and is meant for the model.
func Decode[T any](parameters Parameters, input json.RawMessage) (T, error) {
	var decoded T
	given := gjson.ParseBytes(Conform(parameters.Schema(), input)).Map()
	fields := map[string]json.RawMessage{}
	for _, p := range parameters {
		value := given[p.Name]
		missing := value.Type == gjson.Null
		blank := strings.TrimSpace(value.String()) == ""
		if p.required && (missing || blank && !p.mayBeBlank) {
			return decoded, fmt.Errorf("%s is required", p.Name)
		}
		if missing || (p.Type == Integer || p.Type == Boolean) && standsForNothing(value) {
			continue
		}
		converted, err := convert(value, p.Type)
		if err != nil {
			return decoded, fmt.Errorf("%s %w", p.Name, err)
		}
		fields[p.Name] = converted
	}
	err := json.Unmarshal(marshal(fields), &decoded)
	return decoded, err
}

// standsForNothing knows the texts with which models fill in a number or a flag that they do not mean to give.
func standsForNothing(value gjson.Result) bool {
	return value.Type == gjson.String && slices.Contains([]string{"", "null", "None"}, strings.TrimSpace(value.Str))
}

// CheckNames fails for an argument that the tool does not have, since the model would think it obeyed.
// It lets pass a null, and the description with which models label their calls.
func (parameters Parameters) CheckNames(input json.RawMessage) error {
	var names []string
	for _, p := range parameters {
		names = append(names, p.Name)
	}
	for key, value := range gjson.ParseBytes(input).ForEach {
		if value.Type == gjson.Null || key.Str == "description" || slices.Contains(names, Resolve(key.Str, names)) {
			continue
		}
		return fmt.Errorf("the call did not run, since there is no argument %.40q; the tool takes %s",
			key.Str, cmp.Or(strings.Join(names, ", "), "none"))
	}
	return nil
}

func convert(value gjson.Result, to Type) (json.RawMessage, error) {
	switch to {
	case Boolean:
		flag, err := strconv.ParseBool(value.String())
		if err != nil {
			return nil, errors.New("must be of type boolean")
		}
		return marshal(flag), nil
	case Integer:
		if value.Type != gjson.Number || value.Num < 0 {
			return nil, errors.New("must be of type integer, and not negative")
		}
		return marshal(int64(min(value.Num, maxInteger))), nil
	case List:
		items := []string{}
		for _, item := range value.Array() {
			if strings.TrimSpace(item.String()) != "" {
				items = append(items, item.String())
			}
		}
		return marshal(items), nil
	default:
		return marshal(value.String()), nil
	}
}

// marshal is for values that always encode.
func marshal[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}
