// Package outputschema checks outputs against a task's JSON Schema, and makes schemas fit for providers.
package outputschema

import (
	"net/url"
	"strconv"
	"strings"
)

// Object is part of a decoded schema, which may be of any draft, or of none.
type Object = map[string]any

// Walk calls visit with every object in a decoded schema, parents first.
func Walk(value any, visit func(Object)) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			Walk(item, visit)
		}
	case Object:
		visit(v)
		for _, field := range v {
			Walk(field, visit)
		}
	}
}

// FillItems gives an array the items that OpenAI insists on.
func FillItems(o Object) {
	if o["type"] == "array" && o["items"] == nil {
		o["items"] = Object{}
	}
}

var unescape = strings.NewReplacer("~1", "/", "~0", "~")

// Pointee returns what a reference such as #/$defs/a points to, or nil for any other kind of reference.
func Pointee(root any, ref string) any {
	ref, _ = url.PathUnescape(ref)
	steps := strings.Split(ref, "/")
	if steps[0] != "#" {
		return nil
	}
	for _, step := range steps[1:] {
		list, _ := root.([]any)
		object, _ := root.(Object)
		if i, err := strconv.Atoi(step); err == nil && 0 <= i && i < len(list) {
			root = list[i]
		} else {
			root = object[unescape.Replace(step)]
		}
	}
	return root
}
