package modelproxy

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"belay.dev/belay/internal/protocol"
)

// verdict is what a call's error means for the model's other users. Recovering is the caller's business.
type verdict struct {
	rateLimited bool
	retryAfter  time.Duration
	// problem is set if no call will work until someone acts.
	problem string
}

var (
	noMoney = regexp.MustCompile(`insufficient_quota|billing_error|credit balance is too low|credit_balance_exhausted|` +
		`specified API usage limits|(spend|usage)_limit_(reached|exceeded)|organization_on_hold|budget_exceeded|crossed budget`)
	// askedTooMuch matches refusals that a smaller request avoids.
	askedTooMuch = regexp.MustCompile(`Request too large|fewer max_tokens`)
	limitEvent   = regexp.MustCompile(`rate_limit|"code": ?"?429`)
)

func (x *exchange) verdict() verdict {
	if x.broken != nil || x.meter.complete() {
		return verdict{}
	}
	body, wait := x.errorBody(), retryAfter(x.header)
	refused := func(what string) verdict {
		words := cmp.Or(gjson.Get(body, "error.message").Str, body)
		return verdict{problem: fmt.Sprintf("%s %s (HTTP %d): %s", x.base.Host, what, x.status,
			strings.Join(strings.Fields(strings.ToValidUTF8(protocol.Cut(words, 300), "")), " "))}
	}
	switch {
	case askedTooMuch.MatchString(body):
		return verdict{}
	case noMoney.MatchString(body), x.status == http.StatusPaymentRequired && wait == 0:
		return refused("refused to bill the account")
	case x.status == http.StatusUnauthorized, x.status == http.StatusForbidden:
		return refused("refused the key")
	case x.status == http.StatusNotFound && x.endpoint.generates && !strings.Contains(body, "not persisted"):
		return refused("has no such model or endpoint")
	}
	return verdict{rateLimited: x.status == http.StatusTooManyRequests || limitEvent.MatchString(body), retryAfter: wait}
}

// retryAfter is at most maxPause, and 0 if the headers name no time.
func retryAfter(header http.Header) time.Duration {
	seconds, _ := strconv.ParseFloat(header.Get("Retry-After"), 64)
	if ms, err := strconv.ParseFloat(header.Get("Retry-After-Ms"), 64); err == nil {
		seconds = ms / 1000
	} else if date, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		seconds = time.Until(date).Seconds()
	}
	if seconds > 0 {
		return time.Duration(min(seconds, maxPause.Seconds()) * float64(time.Second))
	}
	return 0
}
