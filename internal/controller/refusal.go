package controller

import (
	"time"

	"belay.dev/belay/internal/pods"
)

const (
	// retryCreate is how soon a create that was refused is tried again.
	retryCreate = 2 * time.Second
	// rewordEvery is how often a refusal's message is renewed. It names a new object each time, and status
	// would otherwise be written again and again.
	rewordEvery = 30 * time.Second
)

// refusal is the API server's last objection to creating one sort of object, such as a quota or a Pod Security
// level. Its zero value is none.
type refusal struct {
	message  string
	forQuota bool
	// worded is when the message was taken, and tried when the create was last refused.
	worded, tried time.Time
}

// mayTry holds back a create that was refused a moment ago.
func (r *refusal) mayTry(p *pass) bool {
	next := r.tried.Add(retryCreate)
	if next.After(p.now) {
		p.wakeAt(next)
		return false
	}
	return true
}

// note keeps the result of a create, for the status of the tasks that wait for the object.
func (r *refusal) note(p *pass, err error) {
	was := r.message
	switch {
	case err == nil:
		*r = refusal{}
	case p.now.Sub(r.worded) > rewordEvery || r.forQuota != pods.QuotaFull(err):
		*r = refusal{message: err.Error(), forQuota: pods.QuotaFull(err), worded: p.now, tried: p.now}
	default:
		r.tried = p.now
	}
	if r.message != was {
		p.wakeIn(0)
	} else if err != nil {
		p.wakeIn(retryCreate)
	}
}
