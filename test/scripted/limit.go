package scripted

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"
)

// bucket enforces a minute's limit over seconds, as providers do: use may run a second ahead of an even pace.
type bucket struct {
	// paidUntil is when an even pace would have got through all use so far.
	paidUntil time.Time
}

func (b *bucket) wait(now time.Time) time.Duration { return b.paidUntil.Sub(now.Add(time.Second)) }

func (b *bucket) spend(now time.Time, n, perMinute int) {
	if perMinute == 0 {
		return
	}
	if b.paidUntil.Before(now) {
		b.paidUntil = now
	}
	b.paidUntil = b.paidUntil.Add(time.Minute * time.Duration(n) / time.Duration(perMinute))
}

// admit takes a place for the request, or refuses it with a 429. leave gives the place back.
func (s *Server) admit(req *Request) *Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	wait := max(s.requests.wait(now), s.tokens.wait(now))
	if s.options.Concurrency > 0 && s.active >= s.options.Concurrency {
		wait = max(wait, time.Second)
	}
	if wait > 0 {
		return &Error{
			Status:  http.StatusTooManyRequests,
			Message: fmt.Sprintf("Rate limit reached for %s. Please try again in %s.", req.Model, wait.Round(time.Millisecond)),
			Header:  http.Header{"Retry-After": {strconv.Itoa(int(math.Ceil(wait.Seconds())))}},
		}
	}
	s.requests.spend(now, 1, s.options.RequestsPerMinute)
	s.tokens.spend(now, req.InputTokens, s.options.TokensPerMinute)
	s.active++
	s.peak = max(s.peak, s.active)
	return nil
}

func (s *Server) leave(output int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens.spend(time.Now(), output, s.options.TokensPerMinute)
	s.active--
}
