package scripted

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/tidwall/gjson"
)

// dialect is one API's wire format.
type dialect interface {
	// parse fills in the request from its body, or refuses it as the real API would.
	parse(req *Request, body gjson.Result) *Error
	whole(req *Request, reply Reply, id string) string
	events(req *Request, reply Reply, id string) []string
	errorBody(e *Error) string
	errorEvent(e *Error) string
	ping() string
	overflow(req *Request, window int) Reply
	aboveCap(req *Request, limit int) *Error
}

// object is a JSON object under construction.
type object = map[string]any

func encode(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("scripted: %v", err))
	}
	return string(data)
}

// named is a server-sent event that has its name in its data too.
func named(name string, data object) string {
	data["type"] = name
	return "event: " + name + "\ndata: " + encode(data) + "\n\n"
}

func digest(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		h.Write([]byte(part))
		h.Write([]byte{0})
	}
	return hex.EncodeToString(h.Sum(nil)[:12])
}

// textOf reads content that is a string or a list of parts.
func textOf(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var text string
	for _, part := range content.Array() {
		text = joinLines(text, part.Get("text").Str)
	}
	return text
}

var identifier = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)

// topLevelUnion reports whether a tool's schema has what no provider takes at its top level.
func topLevelUnion(schema gjson.Result) bool {
	return schema.Get("oneOf").Exists() || schema.Get("allOf").Exists() || schema.Get("anyOf").Exists()
}
