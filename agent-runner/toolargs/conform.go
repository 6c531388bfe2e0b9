package toolargs

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// maxDepth ends a schema that refers to itself.
const maxDepth = 32

// Conform returns a value as the model meant it, going by a JSON Schema. It takes "5" for 5, 5 for "5",
// "false" for false, a list or an object that was put in a string, task_id for taskId, and "Done" for
// "done". It drops a null that stands for a missing property. What it cannot mend stays as it is, so
// the result must still be checked.
func Conform(schema, value json.RawMessage) json.RawMessage {
	c := conformer{root: gjson.ParseBytes(schema)}
	return json.RawMessage(c.conform(c.root, gjson.ParseBytes(value), 0))
}

// Resolve returns the one of the names that the model means by a name, or else that name.
func Resolve(name string, names []string) string {
	if slices.Contains(names, name) {
		return name
	}
	var alike []string
	for _, known := range names {
		if looseName(known) == looseName(name) {
			alike = append(alike, known)
		}
	}
	if len(alike) == 1 {
		return alike[0]
	}
	return name
}

// looseName keeps the case of a flag, since -c is not -C.
func looseName(name string) string {
	if len(name) == 2 && name[0] == '-' {
		return name
	}
	return strings.ToLower(strings.ReplaceAll(strings.TrimSpace(name), "_", ""))
}

type conformer struct{ root gjson.Result }

func (c conformer) conform(schema, value gjson.Result, depth int) string {
	if depth > maxDepth || value.Type == gjson.Null {
		return value.Raw
	}
	inner := c.standsFor(schema)
	if inner.Exists() {
		return c.conform(inner, value, depth+1)
	}
	value = toType(value, texts(schema.Get("type")))
	switch {
	case value.IsObject() && schema.Get("properties").IsObject():
		return c.object(schema, value, depth)
	case value.IsArray() && schema.Get("items").IsObject() && !schema.Get("prefixItems").Exists():
		var items []string
		for _, item := range value.Array() {
			items = append(items, c.conform(schema.Get("items"), item, depth+1))
		}
		return "[" + strings.Join(items, ",") + "]"
	case value.Type == gjson.String:
		meant := Resolve(value.Str, texts(schema.Get("enum")))
		if meant != value.Str {
			return string(marshal(meant))
		}
	}
	return value.Raw
}

// standsFor returns what a schema refers to, or its only choice besides null, if it has one.
func (c conformer) standsFor(schema gjson.Result) gjson.Result {
	pointer, isLocal := strings.CutPrefix(schema.Get("$ref").Str, "#")
	if isLocal {
		target := c.root
		for _, step := range strings.Split(pointer, "/")[1:] {
			target = target.Get(gjson.Escape(step))
		}
		return target
	}
	choices := slices.Concat(schema.Get("anyOf").Array(), schema.Get("oneOf").Array())
	choices = slices.DeleteFunc(choices, func(choice gjson.Result) bool { return choice.Get("type").Str == "null" })
	if len(choices) == 1 && !schema.Get("type").Exists() {
		return choices[0]
	}
	return gjson.Result{}
}

func (c conformer) object(schema, value gjson.Result, depth int) string {
	properties, given := schema.Get("properties").Map(), value.Map()
	names, required := texts(schema.Get("properties.@keys")), texts(schema.Get("required"))
	// A schema that invites other names may mean them as they are.
	takesOthers := schema.Get("additionalProperties").IsObject() || schema.Get("patternProperties").Exists()
	var fields []string
	for key, field := range value.ForEach {
		name := key.Str
		meant := Resolve(name, names)
		if _, taken := given[meant]; !taken && !takesOthers {
			name, given[meant] = meant, field
		}
		property := properties[name]
		types := texts(property.Get("type"))
		refusesNull := len(types) > 0 && !slices.Contains(types, "null") && !property.Get("nullable").Bool()
		if field.Type == gjson.Null && refusesNull && !slices.Contains(required, name) {
			continue
		}
		fields = append(fields, string(marshal(name))+":"+c.conform(property, field, depth+1))
	}
	return "{" + strings.Join(fields, ",") + "}"
}

// toType returns a value as one of the types, if it is not one already and can be read so.
func toType(value gjson.Result, types []string) gjson.Result {
	switch {
	case len(types) == 0 || hasType(value, types):
	case value.Type == gjson.String:
		inner := strings.TrimSpace(value.Str)
		if strings.EqualFold(inner, "true") || strings.EqualFold(inner, "false") {
			inner = strings.ToLower(inner)
		}
		if gjson.Valid(inner) && hasType(gjson.Parse(inner), types) {
			return gjson.Parse(inner)
		}
	case value.Type != gjson.JSON && slices.Contains(types, string(Text)):
		// The spelling is kept, so that 1.10 does not become "1.1".
		return gjson.ParseBytes(marshal(value.Raw))
	}
	return value
}

func hasType(value gjson.Result, types []string) bool {
	switch {
	case value.IsObject():
		return slices.Contains(types, "object")
	case value.IsArray():
		return slices.Contains(types, string(List))
	case value.IsBool():
		return slices.Contains(types, string(Boolean))
	case value.Type == gjson.Number:
		return slices.Contains(types, "number") || slices.Contains(types, string(Integer))
	}
	return value.Type == gjson.String && slices.Contains(types, string(Text))
}

// texts returns the strings in a list, or a single one as a list.
func texts(list gjson.Result) (all []string) {
	for _, item := range list.Array() {
		if item.Type == gjson.String {
			all = append(all, item.Str)
		}
	}
	return all
}
