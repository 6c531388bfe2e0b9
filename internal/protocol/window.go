package protocol

import (
	"fmt"
	"mime"
	"net/http"
	"strconv"
)

// windowParameter is a parameter of a model reply's Content-Type. That is the one header that is recorded with a
// reply, and a replay must be judged as the reply was.
const windowParameter = "belay-context-window"

// SetContextWindow notes on a model's reply how many tokens its server's context window has.
func SetContextWindow(reply http.Header, tokens int) {
	reply.Set("Content-Type", fmt.Sprintf("%s; %s=%d", reply.Get("Content-Type"), windowParameter, tokens))
}

// ContextWindow returns what SetContextWindow noted, or zero.
func ContextWindow(reply http.Header) int {
	_, parameters, _ := mime.ParseMediaType(reply.Get("Content-Type"))
	tokens, _ := strconv.Atoi(parameters[windowParameter])
	return tokens
}
