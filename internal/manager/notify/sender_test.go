package notify_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	corev1 "k8s.io/api/core/v1"
	testclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/addresses"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/notify"
	"belay.dev/belay/internal/manager/secrets"
	"belay.dev/belay/test/postgres"
)

func TestNotify(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	RunSpecs(t, "Notify")
}

var loopback = addresses.Policy{netip.MustParsePrefix("127.0.0.1/32")}

// values stands in for the API server. Each entry is a Secret that has its value under the key "key".
type values struct {
	client.Reader
	byName map[string]string
}

func (v values) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	into.(*corev1.Secret).Data = map[string][]byte{"key": []byte(v.byName[key.Name])}
	return nil
}

func reading(byName map[string]string) *secrets.Reader {
	return secrets.NewReader(values{byName: byName})
}

func message(id, secret string, at time.Time) journal.Notification {
	return journal.Notification{ID: id, Created: at, Body: json.RawMessage(`{"text":"hello"}`),
		About: journal.Object{Kind: v1alpha1.KindWorkflow, Namespace: "team", Name: "wf", UID: "scope"},
		To:    v1alpha1.Notify{URLSecretRef: v1alpha1.SecretKeyRef{Name: secret, Key: "key"}}}
}

func serve(handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	DeferCleanup(server.Close)
	return server
}

var _ = Describe("A try", func() {
	var reached atomic.Int32
	var counting *httptest.Server
	BeforeEach(func() {
		reached.Store(0)
		counting = serve(func(http.ResponseWriter, *http.Request) { reached.Add(1) })
	})
	post := func(ctx context.Context, policy addresses.Policy, address string) error {
		poster := notify.NewPoster(reading(map[string]string{"chat": address}), policy, nil)
		return poster.Post(ctx, message("id", "chat", time.Now()))
	}

	It("is signed so that the Standard Webhooks library accepts it", func(ctx context.Context) {
		const secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
		verdicts := make(chan error, 1)
		server := serve(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			verifier, _ := standardwebhooks.NewWebhook(secret)
			verdicts <- verifier.Verify(body, r.Header)
		})
		poster := notify.NewPoster(reading(map[string]string{"chat": server.URL, "good": secret, "bad": "?"}), loopback, nil)
		signed := message("id", "chat", time.Now())
		signed.To.SigningSecretRef = &v1alpha1.SecretKeyRef{Name: "good", Key: "key"}
		Expect(poster.Post(ctx, signed)).To(Succeed())
		Expect(verdicts).To(Receive(Succeed()))

		signed.To.SigningSecretRef.Name = "bad"
		Expect(poster.Post(ctx, signed)).To(MatchError(ContainSubstring(`Secret "bad" does not hold whsec_`)))
		Expect(verdicts).To(BeEmpty())
	})

	It("reaches a private address only if that is allowed, also where a name leads to it", func(ctx context.Context) {
		byName := strings.Replace(counting.URL, "127.0.0.1", "localhost", 1)
		Expect(post(ctx, nil, counting.URL)).To(MatchError(addresses.ErrPrivate))
		Expect(post(ctx, nil, byName)).To(MatchError(addresses.ErrPrivate))
		Expect(reached.Load()).To(BeZero())
		Expect(post(ctx, loopback, byName)).To(Succeed())
		Expect(reached.Load()).To(BeEquivalentTo(1))
	})

	It("goes through a proxy only for https, and only to an address that is allowed", func(ctx context.Context) {
		asked := make(chan string, 2)
		proxy, _ := url.Parse(serve(func(w http.ResponseWriter, r *http.Request) {
			asked <- r.Method + " " + r.Host
			w.WriteHeader(http.StatusForbidden)
		}).URL)
		secure := "https://" + counting.Listener.Addr().String()
		through := func(policy addresses.Policy, address string) error {
			poster := notify.NewPoster(reading(map[string]string{"chat": address}), policy, http.ProxyURL(proxy))
			return poster.Post(ctx, message("id", "chat", time.Now()))
		}
		Expect(through(nil, secure)).To(MatchError(addresses.ErrPrivate))
		Expect(through(loopback, counting.URL)).To(Succeed())
		Expect(asked).To(BeEmpty())
		Expect(through(loopback, secure)).NotTo(Succeed())
		Expect(asked).To(Receive(Equal("CONNECT " + counting.Listener.Addr().String())))
	})

	It("follows no redirect", func(ctx context.Context) {
		server := serve(http.RedirectHandler(counting.URL, http.StatusTemporaryRedirect).ServeHTTP)
		Expect(post(ctx, loopback, server.URL)).To(MatchError(ContainSubstring("HTTP 307")))
		Expect(reached.Load()).To(BeZero())
	})

	It("shows neither the URL nor the response when it fails", func(ctx context.Context) {
		refusing := serve(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "private", http.StatusNotFound) })
		garbling := serve(func(w http.ResponseWriter, _ *http.Request) {
			connection, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(connection, "private banner\r\n\r\n")
			_ = connection.Close()
		})
		untrusted := httptest.NewTLSServer(nil)
		DeferCleanup(untrusted.Close)
		for address, want := range map[string]string{
			refusing.URL + "/token":  "the receiver answered with HTTP 404",
			garbling.URL + "/token":  "the connection to the receiver failed",
			untrusted.URL + "/token": "the receiver's certificate is not trusted",
			"token":                  `the key "key" does not hold an http or https URL`,
			"http://token\x7f":       `the key "key" does not hold an http or https URL`,
			"":                       `Secret "chat" has no value for the key "key"`,
		} {
			Expect(post(ctx, loopback, address)).To(MatchError(want))
		}
	})
})

var _ = DescribeTableSubtree("The queue", func(open func(context.Context) (*journal.Journal, error)) {
	var j *journal.Journal
	var now *testclock.FakePassiveClock
	BeforeEach(func(ctx context.Context) {
		var err error
		j, err = open(ctx)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(j.Close)
		now = testclock.NewFakePassiveClock(time.Now())
	})
	commit := func(ctx context.Context, messages ...journal.Notification) {
		GinkgoHelper()
		Expect(j.Commit(ctx, journal.Commit{Scope: journal.Scope{ID: "scope"}, Notifications: messages})).To(Succeed())
	}
	startSender := func(urls map[string]string) {
		ctx, cancel := context.WithCancel(context.Background())
		sender := &notify.Sender{Journal: j, Poster: notify.NewPoster(reading(urls), loopback, nil), Clock: now,
			Leading: func() bool { return true }}
		stopped := make(chan error, 1)
		go func() { stopped <- sender.Start(ctx) }()
		DeferCleanup(func() {
			cancel()
			Eventually(stopped).Should(Receive(Succeed()))
		})
	}
	dueIn := func(wait time.Duration) func(context.Context) ([]journal.Receiver, error) {
		return func(ctx context.Context) ([]journal.Receiver, error) { return j.DueReceivers(ctx, now.Now().Add(wait)) }
	}

	It("delivers in order beside a receiver that hangs, even for a scope that is deleted", func(ctx context.Context) {
		release, ids := make(chan struct{}), make(chan string, 20)
		hanging := serve(func(http.ResponseWriter, *http.Request) { <-release })
		quick := serve(func(_ http.ResponseWriter, r *http.Request) { ids <- r.Header.Get("Webhook-Id") })
		var messages []journal.Notification
		for i := range 12 {
			messages = append(messages,
				message(fmt.Sprint("slow", i), "slow", now.Now()), message(fmt.Sprint(i), "quick", now.Now()))
		}
		commit(ctx, messages...)
		Expect(j.Delete(ctx, "scope")).To(Succeed())
		startSender(map[string]string{"slow": hanging.URL, "quick": quick.URL})
		for i := range 12 {
			Eventually(ids).Should(Receive(Equal(fmt.Sprint(i))))
		}
		close(release)
		Eventually(ctx, dueIn(time.Hour)).WithTimeout(time.Minute).Should(BeEmpty())
	})

	It("tries again under the same id, heeds Retry-After, and gives up after a day", func(ctx context.Context) {
		ids := make(chan string, 10)
		busy := serve(func(w http.ResponseWriter, r *http.Request) {
			ids <- r.Header.Get("Webhook-Id")
			w.Header().Set("Retry-After", "30")
			w.WriteHeader(http.StatusTooManyRequests)
		})
		startSender(map[string]string{"chat": busy.URL})
		commit(ctx, message("one", "chat", now.Now()))
		for range 2 {
			Eventually(ids).Should(Receive(Equal("one")))
			Eventually(ctx, dueIn(29*time.Second)).WithTimeout(time.Minute).Should(BeEmpty())
			now.SetTime(now.Now().Add(12 * time.Hour))
		}
		Eventually(ctx, dueIn(time.Hour)).WithTimeout(time.Minute).Should(BeEmpty())
		Expect(ids).To(BeEmpty())
		Expect(j.Outbox(ctx, "scope")).To(HaveExactElements(
			And(HaveField("Reason", v1alpha1.ReasonNotifyFailed), HaveField("Message", HaveSuffix("HTTP 429"))),
			And(HaveField("Reason", v1alpha1.ReasonNotifyAbandoned), HaveField("Message", HaveSuffix("HTTP 429")))))
	})
},
	Entry("in SQLite", func(ctx context.Context) (*journal.Journal, error) {
		return journal.OpenSQLite(ctx, GinkgoT().TempDir())
	}),
	Entry("in PostgreSQL", func(ctx context.Context) (*journal.Journal, error) {
		url, err := server.NewDatabase(ctx)
		Expect(err).NotTo(HaveOccurred())
		return journal.OpenPostgres(ctx, url)
	}),
)

var server *postgres.Server

var _ = BeforeSuite(func(ctx context.Context) {
	var err error
	server, err = postgres.New(ctx)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(server.Close)
})
