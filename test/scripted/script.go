package scripted

import (
	"net/http"
	"sync/atomic"
)

// Script answers a valid request. The server calls it from many goroutines at once.
type Script func(*Request) Reply

// Always gives every request the same reply.
func Always(reply Reply) Script { return func(*Request) Reply { return reply } }

// Turns gives the reply whose index is the number of assistant turns so far, and the last one after that.
// It keeps no state, so it serves any number of conversations.
func Turns(replies ...Reply) Script {
	return func(r *Request) Reply { return replies[min(r.Turn(), len(replies)-1)] }
}

// Sequence gives the replies in the order that requests arrive, and the last one after that.
func Sequence(replies ...Reply) Script {
	var calls atomic.Int64
	return func(*Request) Reply { return replies[min(int(calls.Add(1)), len(replies))-1] }
}

// Case is a branch of Route.
type Case struct {
	// Match lists texts that the request must all mention. An empty list matches every request.
	Match  []string
	Script Script
}

// When is the case that plays Turns of replies for requests that mention text.
func When(text string, replies ...Reply) Case {
	return Case{Match: []string{text}, Script: Turns(replies...)}
}

// Route hands each request to the first case that matches, and refuses it if none does.
func Route(cases ...Case) Script {
	return func(r *Request) Reply {
		for _, c := range cases {
			if c.matches(r) {
				return c.Script(r)
			}
		}
		return Fail(http.StatusBadRequest, "the script has no case for this prompt: "+clip(r.Prompt(), 200))
	}
}

func (c Case) matches(r *Request) bool {
	for _, text := range c.Match {
		if !r.Mentions(text) {
			return false
		}
	}
	return true
}
