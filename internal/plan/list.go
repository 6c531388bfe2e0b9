package plan

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strconv"
)

// The limits of a fan-out's list.
const (
	maxItems    = 1000
	maxItemSize = 32 << 10
)

// ParseList returns the items of the JSON list that a pointer leads to, each as compact JSON. An error reads on
// from the name of the text, as in `the input "tickets" ...`.
func ParseList(text, path string) ([]string, error) {
	value := jsontext.Value(text)
	// A program that cuts a title short may leave half an emoji. That becomes U+FFFD, and does not sink the list.
	if err := value.Format(jsontext.AllowInvalidUTF8(true)); err != nil {
		return nil, notJSON(text, err)
	}
	for token := range jsontext.Pointer(path).Tokens() {
		value = member(value, token)
		if value == nil {
			return nil, fmt.Errorf("has nothing at %q", path)
		}
	}
	switch {
	case value.Kind() == '[':
		return splitList(value)
	case path == "":
		return nil, errors.New("is not a list; if it holds one, set forEach.path")
	}
	return nil, fmt.Errorf("has no list at %q, but %.60s", path, value)
}

// notJSON names the fault too if it lies past the start, where the text looks right.
func notJSON(text string, err error) error {
	fault, isPlaced := errors.AsType[*jsontext.SyntacticError](err)
	if !isPlaced || fault.ByteOffset == 0 {
		return fmt.Errorf("is not JSON; it starts with %.60q", text)
	}
	return fmt.Errorf("is not JSON after %d bytes: %w; it starts with %.60q", fault.ByteOffset, fault.Err, text)
}

// member returns what a token of a pointer names in an object or a list, or nil.
func member(value jsontext.Value, token string) jsontext.Value {
	var object map[string]jsontext.Value
	if json.Unmarshal(value, &object) == nil {
		return object[token]
	}
	var list []jsontext.Value
	index, err := strconv.ParseUint(token, 10, 31)
	if err != nil || json.Unmarshal(value, &list) != nil || int(index) >= len(list) {
		return nil
	}
	return list[index]
}

func splitList(value jsontext.Value) ([]string, error) {
	var list []jsontext.Value
	if err := json.Unmarshal(value, &list); err != nil {
		return nil, fmt.Errorf("is not JSON: %w", err)
	}
	if len(list) > maxItems {
		return nil, fmt.Errorf("has %d items, and the limit is %d", len(list), maxItems)
	}
	items := make([]string, len(list))
	for i, item := range list {
		if len(item) > maxItemSize {
			return nil, fmt.Errorf("has %d bytes in item %d, and the limit is %d", len(item), i+1, maxItemSize)
		}
		items[i] = string(item)
	}
	return items, nil
}

// contentOf returns what an item is known by. The order of an object's keys makes no difference.
func contentOf(item string) string {
	value := jsontext.Value(item)
	_ = value.Format(jsontext.ReorderRawObjects(true)) // ParseList has found it valid.
	return string(value)
}
