package webhooks

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"belay.dev/belay/api/v1alpha1"
)

const (
	headerGitHubSignature = "X-Hub-Signature-256"
	headerGitHubEvent     = "X-GitHub-Event"
	headerGitLabToken     = "X-Gitlab-Token"
	headerGitLabEventID   = "X-Gitlab-Event-UUID"
	headerIdempotencyKey  = "Idempotency-Key"
	// tolerance is how far the timestamp of a Standard delivery may be from now.
	tolerance = 5 * time.Minute
)

// scheme knows how one kind of sender proves itself. Its errors are for whoever sent the delivery.
type scheme interface {
	// checkHeader refuses what it can before the body is read, and checkBody the rest.
	checkHeader(header http.Header, now time.Time) error
	checkBody(header http.Header, body []byte) error
	// identity is the same for a delivery and for its repeats.
	identity(header http.Header, body []byte) string
}

func newScheme(kind v1alpha1.WebhookScheme, secret string) (scheme, error) {
	switch kind {
	case v1alpha1.SchemeGitHub:
		return gitHub{secret}, nil
	case v1alpha1.SchemeGitLab:
		return gitLab{secret}, nil
	case v1alpha1.SchemeBearer:
		return bearer{secret}, nil
	}
	verifier, err := standardwebhooks.NewWebhook(secret)
	return standard{verifier}, err
}

func hash(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// sameSecret takes a time that tells nothing of the secret, not even its length.
func sameSecret(given, secret string) bool {
	return hmac.Equal([]byte(hash([]byte(given))), []byte(hash([]byte(secret))))
}

type gitHub struct{ secret string }

func (gitHub) checkHeader(header http.Header, _ time.Time) error {
	if !strings.HasPrefix(header.Get(headerGitHubSignature), "sha256=") {
		return errors.New("the header " + headerGitHubSignature + " is missing; give the webhook its secret on GitHub")
	}
	return nil
}

func (s gitHub) checkBody(header http.Header, body []byte) error {
	mac := hmac.New(sha256.New, []byte(s.secret))
	mac.Write(body)
	if !sameSecret(header.Get(headerGitHubSignature), "sha256="+hex.EncodeToString(mac.Sum(nil))) {
		return errors.New("the signature in " + headerGitHubSignature + " is wrong")
	}
	return nil
}

// identity is the body's hash. GitHub does not sign its delivery's id, so a replay could have any.
func (gitHub) identity(_ http.Header, body []byte) string { return hash(body) }

// isPing reports whether GitHub only tries out a webhook that has just been set up.
func isPing(kind v1alpha1.WebhookScheme, header http.Header) bool {
	return kind == v1alpha1.SchemeGitHub && header.Get(headerGitHubEvent) == "ping"
}

// withoutForm returns the JSON of a body. GitHub wraps it in a form unless it is told otherwise.
func withoutForm(kind v1alpha1.WebhookScheme, body []byte) []byte {
	escaped, isForm := bytes.CutPrefix(body, []byte("payload="))
	if kind != v1alpha1.SchemeGitHub || !isForm {
		return body
	}
	text, err := url.QueryUnescape(string(escaped))
	if err != nil {
		return body
	}
	return []byte(text)
}

type gitLab struct{ secret string }

func (s gitLab) checkHeader(header http.Header, _ time.Time) error {
	if !sameSecret(header.Get(headerGitLabToken), s.secret) {
		return errors.New("the token in " + headerGitLabToken + " is missing or wrong")
	}
	return nil
}

func (gitLab) checkBody(http.Header, []byte) error { return nil }

// identity falls back on the event's id for a GitLab that sends no key. Events that set one another off share that id,
// so the body counts too.
func (gitLab) identity(header http.Header, body []byte) string {
	return cmp.Or(header.Get(headerIdempotencyKey), header.Get(headerGitLabEventID)+hash(body))
}

type bearer struct{ secret string }

func (s bearer) checkHeader(header http.Header, _ time.Time) error {
	kind, token, _ := strings.Cut(header.Get("Authorization"), " ")
	if !strings.EqualFold(kind, "Bearer") || !sameSecret(strings.TrimSpace(token), s.secret) {
		return errors.New("the bearer token in Authorization is missing or wrong")
	}
	return nil
}

func (bearer) checkBody(http.Header, []byte) error { return nil }

func (bearer) identity(header http.Header, body []byte) string {
	return cmp.Or(header.Get(headerIdempotencyKey), hash(body))
}

type standard struct{ verifier *standardwebhooks.Webhook }

// checkHeader checks the time itself, since the library would do so only once the body has been read.
func (standard) checkHeader(header http.Header, now time.Time) error {
	seconds, err := strconv.ParseInt(header.Get(standardwebhooks.HeaderWebhookTimestamp), 10, 64)
	if err != nil || now.Sub(time.Unix(seconds, 0)).Abs() > tolerance {
		return errors.New("the time in webhook-timestamp is missing, or more than five minutes from now")
	}
	return nil
}

func (s standard) checkBody(header http.Header, body []byte) error {
	return s.verifier.VerifyIgnoringTimestamp(body, header)
}

func (standard) identity(header http.Header, _ []byte) string {
	return header.Get(standardwebhooks.HeaderWebhookID)
}
