package plan

import (
	"errors"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// applyRequest carries out or refuses the annotation that asks for a retry or a rewind, once for each id.
func (p *pass) applyRequest() {
	request := p.world.Request
	if !p.isPending(request) {
		return
	}
	p.Scope.Request = &v1alpha1.RequestStatus{ID: request.ID, By: p.actor(p.world.Names.Request).Name}
	if refusal := p.carryOut(*request); refusal != nil {
		p.Scope.Request.Refusal = refusal.Error()
		p.tell(statelog.Transition{Cause: statelog.RequestRefused, Request: request.ID, Detail: refusal.Error()})
	}
}

// carryOut changes nothing if it refuses.
func (p *pass) carryOut(request v1alpha1.Request) (refusal error) {
	switch {
	case p.world.RequestEndsHold && p.Scope.Halt.Cause != statelog.HaltRestored:
		p.tell(statelog.Transition{Cause: statelog.Retried, Request: request.ID})
		return nil
	case p.world.Invalid != nil:
		return errors.New("the spec is invalid")
	case request.Action != v1alpha1.ActionRetry && request.Action != v1alpha1.ActionRewind:
		return errors.New(`the annotation must be JSON such as {"id": "1", "action": "Retry"}, ` +
			"with Retry or Rewind as the action, and no other keys than task, round and turn")
	case p.world.Cancel:
		return errors.New("spec.cancel is set; unset it first")
	case request.Action == v1alpha1.ActionRetry:
		return p.retry(request)
	}
	return p.rewind(request)
}

// isPending reports whether there is a request, and it is yet to be acknowledged.
func (s *State) isPending(request *v1alpha1.Request) bool {
	return request != nil && !s.requests[request.ID]
}

// NeedsPast reports whether Decide will read World.Past for the request.
func (s *State) NeedsPast(request *v1alpha1.Request) bool {
	return s.isPending(request) && request.Action == v1alpha1.ActionRewind && s.Spec != nil
}
