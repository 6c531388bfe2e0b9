package gateway

import (
	"context"
	"crypto/sha256"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/protocol"
)

// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create

const (
	// reviewEvery is how long a token is trusted without asking the API server again. What a Pod may
	// do is decided by its leases, which are checked on every request.
	reviewEvery = time.Minute
	// requestsPerSecond is what one token may send, in bursts of as many.
	requestsPerSecond = 2000
	// bytesInFlight bounds the bodies of one token's open requests, which count as at least leastBytes.
	bytesInFlight = 256 << 20
	leastBytes    = 256 << 10
	// openPolls is how many polls one token may have open. A runner has one.
	openPolls = 8
)

// pod is a Pod that has proved who it is.
type pod struct {
	types.NamespacedName
	UID types.UID
}

// identity is what the API server said of a token.
type identity struct {
	pod
	account string
	expires time.Time
	limiter *rate.Limiter
	bytes   *semaphore.Weighted
	polls   *semaphore.Weighted
}

type authenticator struct {
	client client.Client
	known  *lru.Cache
	// reviews keeps made-up tokens from flooding the API server.
	reviews *rate.Limiter
}

func newAuthenticator(c client.Client) *authenticator {
	return &authenticator{client: c, known: lru.New(20000), reviews: rate.NewLimiter(200, 1000)}
}

// pod identifies the calling Pod, and counts the request against that Pod's limits until it ends.
func (a *authenticator) pod(r *http.Request) (pod, error) {
	id, err := a.podIdentity(r)
	if err != nil {
		return pod{}, err
	}
	size := max(r.ContentLength, leastBytes)
	if r.ContentLength < 0 {
		size = protocol.MaxBody
	}
	if size > protocol.MaxBody {
		return pod{}, refuse(http.StatusRequestEntityTooLarge,
			"request too large: the gateway takes %d bytes", protocol.MaxBody)
	}
	return id.pod, holdWhileOpen(r, id.bytes, size)
}

// pollingPod is pod for a poll. Polls have a limit of their own, so that a Pod whose tasks have used up its other
// limit still has a heartbeat.
func (a *authenticator) pollingPod(r *http.Request) (pod, error) {
	id, err := a.podIdentity(r)
	if err != nil {
		return pod{}, err
	}
	return id.pod, holdWhileOpen(r, id.polls, 1)
}

func holdWhileOpen(r *http.Request, limit *semaphore.Weighted, amount int64) error {
	if !limit.TryAcquire(amount) {
		return refuse(http.StatusTooManyRequests, "this Pod has too many requests open")
	}
	context.AfterFunc(r.Context(), func() { limit.Release(amount) })
	return nil
}

func (a *authenticator) podIdentity(r *http.Request) (identity, error) {
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	id, err := a.identify(r.Context(), token, protocol.Audience)
	if err == nil && id.UID == "" {
		err = refuse(http.StatusForbidden, "the token is not bound to a Pod")
	}
	return id, err
}

// user returns the namespace in which the caller may make tokens of the given ServiceAccount.
func (a *authenticator) user(r *http.Request, account string) (string, error) {
	id, err := a.identify(r.Context(), r.Header.Get(protocol.HeaderToken), protocol.ReaderAudience)
	if err == nil && id.account != account {
		err = refuse(http.StatusForbidden, "the token is not that of the ServiceAccount %s", account)
	}
	return id.Namespace, err
}

// isApprover reports whether a user's request has the token that reads only evidence.
func (a *authenticator) isApprover(r *http.Request) bool {
	_, err := a.user(r, protocol.EvidenceUser)
	return err == nil
}

func (a *authenticator) identify(ctx context.Context, token, audience string) (identity, error) {
	if token == "" {
		return identity{}, refuse(http.StatusUnauthorized, "the request has no token")
	}
	key := sha256.Sum256([]byte(audience + " " + token))
	entry, known := a.known.Get(key)
	id, _ := entry.(identity)
	now := time.Now()
	if now.After(id.expires) {
		fresh, valid, err := a.review(ctx, token, audience)
		switch {
		case err != nil && known && audience == protocol.Audience:
			// The last review stands, so that an outage of the API server expires no lease.
			id.expires = now.Add(protocol.Heartbeat)
		case err != nil:
			return identity{}, err
		case !valid:
			a.known.Remove(key)
			return identity{}, refuse(http.StatusUnauthorized, "the token is not valid for the audience %s", audience)
		case known:
			id.expires = now.Add(reviewEvery)
		default:
			id = fresh
			id.expires = now.Add(reviewEvery)
			id.limiter = rate.NewLimiter(requestsPerSecond, requestsPerSecond)
			id.bytes = semaphore.NewWeighted(bytesInFlight)
			id.polls = semaphore.NewWeighted(openPolls)
		}
		a.known.Add(key, id)
	}
	if !id.limiter.Allow() {
		return identity{}, refuse(http.StatusTooManyRequests, "more than %d requests a second", requestsPerSecond)
	}
	return id, nil
}

func (a *authenticator) review(ctx context.Context, token, audience string) (id identity, valid bool, err error) {
	if !a.reviews.Allow() {
		return id, false, refuse(http.StatusTooManyRequests, "too many new tokens at once")
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	review := &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{audience}},
	}
	if err := a.client.Create(ctx, review); err != nil {
		return id, false, err
	}
	user := review.Status.User
	extra := func(key string) string { return strings.Join(user.Extra["authentication.kubernetes.io/"+key], ",") }
	account, isAccount := strings.CutPrefix(user.Username, "system:serviceaccount:")
	id.Namespace, id.account, _ = strings.Cut(account, ":")
	id.Name, id.UID = extra("pod-name"), types.UID(extra("pod-uid"))
	return id, review.Status.Authenticated && isAccount && slices.Contains(review.Status.Audiences, audience), nil
}
