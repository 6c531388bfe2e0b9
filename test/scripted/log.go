package scripted

import (
	"slices"
	"time"
)

// Call is an entry of the server's log.
type Call struct {
	// Request holds what was parsed before a refusal.
	*Request
	// Digest identifies the run id and the body together.
	Digest string
	// End is zero while the call is in flight.
	Start, End time.Time
	Status     int
	// Refused is the server's own reason for an error, such as an invalid request or the rate limit.
	Refused string
	// Failed is whether the call was refused or scripted to go wrong, so that trying again is right.
	Failed bool
	// Repeat is whether an earlier call had the same Digest and had not Failed: the user pays twice.
	Repeat bool
	Usage  Usage
}

// Calls returns the model calls so far, oldest first, with those in flight.
func (s *Server) Calls() []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// Count is the number of Calls.
func (s *Server) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.calls)
}

// Repeats is the number of calls that repeated another.
func (s *Server) Repeats() int {
	return len(slices.DeleteFunc(s.Calls(), func(c Call) bool { return !c.Repeat }))
}

// Refusals lists the reason for each call that the server itself refused.
func (s *Server) Refusals() []string {
	var reasons []string
	for _, c := range s.Calls() {
		if c.Refused != "" {
			reasons = append(reasons, c.Refused)
		}
	}
	return reasons
}

// PeakConcurrency is the most calls that were in flight at once.
func (s *Server) PeakConcurrency() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peak
}

// log adds a call, and returns the function that marks its end.
func (s *Server) log(call Call) (end func()) {
	full := call.Request
	if s.options.ForgetContent {
		call.Request = &Request{API: full.API, Model: full.Model, RunID: full.RunID, InputTokens: full.InputTokens}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	call.Repeat = s.answered[call.Digest]
	s.answered[call.Digest] = call.Repeat || !call.Failed
	i := len(s.calls)
	s.calls = append(s.calls, call)
	return func() {
		call.Request, call.End = full, time.Now()
		s.mu.Lock()
		s.calls[i].End = call.End
		s.mu.Unlock()
		if s.options.OnCall != nil {
			s.options.OnCall(call)
		}
	}
}
