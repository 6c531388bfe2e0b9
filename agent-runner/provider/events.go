package provider

import (
	"bytes"
	"encoding/json"
	"iter"

	"github.com/tidwall/gjson"
)

// events yields the data of each server-sent event that a blank line has ended. It stops at [DONE],
// and at other data that is not JSON, since a reply with a piece missing must not pass for a whole one.
func events(stream []byte) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		var data []byte
		for line := range bytes.Lines(stream) {
			if value, isData := bytes.CutPrefix(line, []byte("data:")); isData {
				data = append(data, value...)
			}
			if len(bytes.TrimRight(line, "\r\n")) > 0 {
				continue
			}
			event := bytes.TrimSpace(data)
			if len(event) > 0 && (!json.Valid(event) || !yield(gjson.ParseBytes(event))) {
				return
			}
			data = data[:0]
		}
	}
}

// has reports whether a value has a field that is not null.
func has(value gjson.Result, path string) bool { return value.Get(path).Type != gjson.Null }
