package modelproxy

import (
	"cmp"
	"net/http"
	"time"

	"belay.dev/belay/internal/providererror"
)

// A 429 pauses the limit for the time that it names, within these bounds.
const (
	defaultPause = time.Second
	maxPause     = time.Minute
)

// verdict is what a call's error means for the model's other users. Recovering is the caller's business.
type verdict struct {
	// pause is how long the shared limit must hold everyone back.
	pause time.Duration
	// problem is set if no call will work until someone acts.
	problem string
}

func (x *exchange) verdict() verdict {
	if x.broken != nil || x.meter.complete() {
		return verdict{}
	}
	f := providererror.OfError(x.status, x.header, x.errorBody(), time.Now())
	refused := func(what string) verdict { return verdict{problem: x.base.Host + " " + what + ": " + f.Words} }
	// Within a stream, OpenAI's rate limit has no status, but names a wait.
	limited := f.Status == http.StatusTooManyRequests || f.Status == http.StatusOK && f.RetryAfter > 0
	switch {
	case f.Class == providererror.NoMoney:
		return refused("refused to bill the account")
	case f.Class == providererror.Unauthorized:
		return refused("refused the key")
	case f.Class == providererror.Invalid && f.Status == http.StatusNotFound && x.endpoint.generates:
		return refused("has no such model or endpoint")
	case f.Class == providererror.Busy && limited:
		return verdict{pause: min(cmp.Or(f.RetryAfter, defaultPause), maxPause)}
	}
	return verdict{}
}
