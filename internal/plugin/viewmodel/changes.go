package viewmodel

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"belay.dev/belay/internal/statelog"
)

// Change is one field that an edit has changed.
type Change struct {
	// Field is a path such as tasks[write].description.
	Field string `json:"field"`
	// From is nil for a field that was added, and To for one that was removed.
	From json.RawMessage `json:"from,omitempty"`
	To   json.RawMessage `json:"to,omitempty"`
}

// changesBetween lists what differs between two specs, in the order of their fields.
func changesBetween(was, now *statelog.Spec) []Change {
	parse := func(spec *statelog.Spec) gjson.Result {
		data, _ := json.Marshal(spec) // It was read from JSON.
		return gjson.ParseBytes(data)
	}
	changes := compare("", parse(was), parse(now))
	if now.Lone {
		for i := range changes {
			changes[i].Field = loneField(changes[i].Field)
		}
	}
	return changes
}

// loneField returns the field of an AgentTask that a field of its stored spec comes from.
func loneField(field string) string {
	if field == "external" {
		return "blockedBy"
	}
	if strings.HasPrefix(field, "agents[") {
		_, rest, _ := strings.Cut(field, "]")
		return "agent" + rest
	}
	return strings.TrimPrefix(field, "tasks["+statelog.LoneID+"].")
}

func compare(path string, was, now gjson.Result) (changes []Change) {
	if was.Raw == now.Raw {
		return nil
	}
	before, beforeOK := partsOf(was)
	after, afterOK := partsOf(now)
	// A task or an agent that comes or goes is one change.
	isWhole := strings.HasSuffix(path, "]") && was.Exists() != now.Exists()
	if beforeOK && afterOK && !isWhole {
		for _, key := range slices.Concat(after.keys, before.keysNotIn(after)) {
			field := strings.TrimPrefix(path+key, ".")
			changes = append(changes, compare(field, before.values[key], after.values[key])...)
		}
	}
	if len(changes) > 0 || path == "" {
		return changes
	}
	if beforeOK && afterOK && was.IsArray() && now.IsArray() {
		return []Change{{Field: path + " (order)", From: namesIn(was), To: namesIn(now)}}
	}
	return []Change{{Field: path, From: rawOf(was), To: rawOf(now)}}
}

func rawOf(value gjson.Result) json.RawMessage {
	if !value.Exists() {
		return nil
	}
	return json.RawMessage(value.Raw)
}

func namesIn(list gjson.Result) json.RawMessage { return rawOf(list.Get("#.name")) }

// parts are the fields of an object, or the items of a list that each have a name. A key goes at the end of a path.
type parts struct {
	keys   []string
	values map[string]gjson.Result
}

// partsOf returns false for a value that is compared as a whole. One that is missing has no parts.
func partsOf(value gjson.Result) (parts, bool) {
	p := parts{values: map[string]gjson.Result{}}
	if !value.IsObject() && !value.IsArray() {
		return p, !value.Exists()
	}
	for name, part := range value.ForEach {
		key := "." + name.Str
		if value.IsArray() {
			key = "[" + part.Get("name").Str + "]"
		}
		if key == "[]" || p.values[key].Exists() {
			return p, false
		}
		p.keys = append(p.keys, key)
		p.values[key] = part
	}
	return p, true
}

func (p parts) keysNotIn(other parts) []string {
	return slices.DeleteFunc(slices.Clone(p.keys), func(key string) bool { return other.values[key].Exists() })
}
