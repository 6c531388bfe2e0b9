package speccheck

import (
	strictjson "sigs.k8s.io/json"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// ReadRequest returns the request in an object's annotations, or nil. One that cannot be read has no action, and so
// is refused.
func ReadRequest(annotations map[string]string) *v1alpha1.Request {
	const longestID, longestTask = 128, 256
	text := annotations[v1alpha1.AnnotationRequest]
	if text == "" {
		return nil
	}
	var request v1alpha1.Request
	unknownKeys, err := strictjson.UnmarshalStrict([]byte(text), &request)
	if err != nil || request.ID == "" || len(request.ID) > longestID {
		return &v1alpha1.Request{ID: protocol.Cut(text, longestID)}
	}
	if len(unknownKeys) > 0 {
		// With a misspelt "round" or "turn", a rewind would undo other work than was meant.
		return &v1alpha1.Request{ID: request.ID}
	}
	request.Task = protocol.Cut(request.Task, longestTask)
	return &request
}

// NewRequest is ReadRequest, unless status has answered the request.
func NewRequest(annotations map[string]string, answered *v1alpha1.RequestStatus) *v1alpha1.Request {
	request := ReadRequest(annotations)
	if request == nil || answered != nil && answered.ID == request.ID {
		return nil
	}
	return request
}
