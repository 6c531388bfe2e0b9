package webhooks_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	testclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/secrets"
	"belay.dev/belay/internal/manager/webhooks"
	"belay.dev/belay/internal/webhookrules"
	"belay.dev/belay/test/deliveries"
)

func TestWebhooks(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	RunSpecs(t, "Webhooks")
}

var templateKey = types.NamespacedName{Namespace: "team", Name: "triage"}

// site is a Handler with a real journal, and stands in for its cache and its API server.
type site struct {
	client.Reader
	template    atomic.Pointer[v1alpha1.AgentWorkflowTemplate]
	secret      string
	secretReads atomic.Int64
	journal     *journal.Journal
	clock       *testclock.FakePassiveClock
	server      *httptest.Server
}

func (s *site) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if secret, isSecret := into.(*corev1.Secret); isSecret {
		s.secretReads.Add(1)
		secret.Data = map[string][]byte{"secret": []byte(s.secret)}
		return nil
	}
	if key != templateKey {
		return fmt.Errorf("there is no %s", key)
	}
	*into.(*v1alpha1.AgentWorkflowTemplate) = *s.template.Load()
	return nil
}

// newSite has a webhook for each scheme, which is named after it in lower case and takes any JSON.
func newSite(ctx context.Context) *site {
	GinkgoHelper()
	// The time is that of the Standard Webhooks test vector.
	s := &site{secret: deliveries.Secret, clock: testclock.NewFakePassiveClock(time.Unix(1614265330, 0))}
	template := &v1alpha1.AgentWorkflowTemplate{Namespace: templateKey.Namespace, Name: templateKey.Name}
	template.Spec.Parameters = []v1alpha1.Parameter{{Name: "x", Default: new(v1alpha1.Text("none"))}}
	template.Spec.Workflow.Budget.Tokens = 1000
	template.Spec.Workflow.Tasks = []v1alpha1.WorkflowTask{{Name: "look", Description: "Look.", Human: true}}
	for _, scheme := range []v1alpha1.WebhookScheme{"GitHub", "GitLab", "Standard", "Bearer"} {
		template.Spec.Webhooks = append(template.Spec.Webhooks, v1alpha1.Webhook{
			Name: v1alpha1.Name(strings.ToLower(string(scheme))), Scheme: scheme, When: "true",
			SecretRef: v1alpha1.SecretKeyRef{Name: "hook", Key: "secret"},
		})
	}
	s.template.Store(template)
	var err error
	s.journal, err = journal.OpenSQLite(ctx, GinkgoT().TempDir())
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(s.journal.Close)
	s.server = httptest.NewServer(webhooks.NewHandler(s, secrets.NewReader(s), s.journal, 16<<20, s.clock))
	DeferCleanup(s.server.Close)
	return s
}

func (s *site) edit(change func(*v1alpha1.AgentWorkflowTemplateSpec)) {
	template := s.template.Load().DeepCopy()
	template.Generation++
	change(&template.Spec)
	s.template.Store(template)
}

// setRules gives every webhook a when, and an expression for the parameter x.
func (s *site) setRules(when, x v1alpha1.Expression) {
	s.edit(func(spec *v1alpha1.AgentWorkflowTemplateSpec) {
		for i := range spec.Webhooks {
			spec.Webhooks[i].When, spec.Webhooks[i].InputsFrom = when, map[string]v1alpha1.Expression{"x": x}
		}
	})
}

func (s *site) send(ctx context.Context, webhook string, d deliveries.Delivery) deliveries.Answer {
	GinkgoHelper()
	answer, err := d.Send(ctx, deliveries.Direct, s.server.URL+"/hooks/team/triage/"+webhook)
	Expect(err).NotTo(HaveOccurred())
	return answer
}

// open sends the headers of a delivery to the webhook "github", and leaves the body to the caller.
func (s *site) open(length string) net.Conn {
	GinkgoHelper()
	connection, err := net.Dial("tcp", s.server.Listener.Addr().String())
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { _ = connection.Close() })
	const head = "POST /hooks/team/triage/github HTTP/1.1\r\nHost: belay\r\nX-Hub-Signature-256: sha256=00\r\n%s\r\n\r\n"
	Expect(fmt.Fprintf(connection, head, length)).Error().NotTo(HaveOccurred())
	return connection
}

func (s *site) triggers(ctx context.Context, stage journal.TriggerStage) []journal.Trigger {
	GinkgoHelper()
	triggers, err := s.journal.OldestTriggers(ctx, templateKey, stage, 10_000)
	Expect(err).NotTo(HaveOccurred())
	return triggers
}

// starts are the triggers that will start a run, and notes those that only say why a delivery did not.
func (s *site) starts(ctx context.Context) []journal.Trigger {
	return s.triggers(ctx, journal.TriggerWaiting)
}

func (s *site) notes(ctx context.Context) []journal.Trigger {
	return s.triggers(ctx, journal.TriggerSettled)
}

func answered(status int, result string) OmegaMatcher {
	return And(HaveField("Status", status), HaveField("Result", result))
}

func with(d deliveries.Delivery, header, value string) deliveries.Delivery {
	d.Header[header] = value
	return d
}

var _ = Describe("A delivery", func() {
	var s *site
	BeforeEach(func(ctx context.Context) { s = newSite(ctx) })

	It("passes with the test vector of Standard Webhooks, for five minutes", func(ctx context.Context) {
		vector := deliveries.Delivery{Body: `{"test": 2432232314}`, Header: map[string]string{
			"webhook-id":        "msg_p5jXN8AQM9LWM0D4loKWxJek",
			"webhook-timestamp": "1614265330",
			"webhook-signature": "v1,Ceo5qEr07ixe2NLpvHk3FH9bwy/WavXrAFQ/9tdO6mc= v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
		}}
		s.setRules("true", "body.test")
		Expect(s.send(ctx, "standard", vector)).To(answered(202, "Accepted"))
		Expect(s.starts(ctx)).To(HaveExactElements(And(
			HaveField("Inputs", map[string]string{"x": "2432232314"}), HaveField("Untrusted", []string{"x"}))))
		for _, seconds := range []int64{1614265330 - 301, 1614265330 + 301} {
			s.clock.SetTime(time.Unix(seconds, 0))
			Expect(s.send(ctx, "standard", vector)).To(answered(401, "Unauthorized"))
		}
	})

	It("passes with the signature that GitHub's documentation gives", func(ctx context.Context) {
		s.secret = "It's a Secret to Everybody"
		vector := deliveries.Delivery{Body: "Hello, World!", Header: map[string]string{
			"X-Hub-Signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}}
		// Only a delivery that has passed is told about its body.
		Expect(s.send(ctx, "github", vector)).To(answered(400, "InvalidPayload"))
		vector.Body = "Hello, World?"
		Expect(s.send(ctx, "github", vector)).To(answered(401, "Unauthorized"))
	})

	It("is refused, and leaves no trace, without the right proof", func(ctx context.Context) {
		now := s.clock.Now()
		tampered := deliveries.Standard("id", now, "{}")
		tampered.Body = "{ }"
		for webhook, all := range map[string][]deliveries.Delivery{
			"github": {{}, deliveries.Bearer("{}"), with(deliveries.GitHub("issues", "{}"), "X-Hub-Signature-256", "sha256=")},
			"gitlab": {{}, with(deliveries.GitLab("Issue Hook", "1", "{}"), "X-Gitlab-Token", deliveries.Secret[1:])},
			"bearer": {{}, with(deliveries.Bearer("{}"), "Authorization", "Basic "+deliveries.Secret),
				with(deliveries.Bearer("{}"), "Authorization", "Bearer")},
			"standard": {{}, tampered, with(deliveries.Standard("id", now, "{}"), "webhook-id", "another")},
		} {
			for _, d := range all {
				Expect(s.send(ctx, webhook, d)).To(answered(401, "Unauthorized"), "%s %v", webhook, d)
			}
		}
		Expect(s.send(ctx, "other", deliveries.Bearer("{}"))).To(answered(404, "NotFound"))
		Expect(append(s.starts(ctx), s.notes(ctx)...)).To(BeEmpty())
	})

	It("is refused if the secret is blank, and only status says more", func(ctx context.Context) {
		s.secret = " \n"
		for range 2 {
			Expect(s.send(ctx, "gitlab", deliveries.Delivery{})).To(And(
				answered(503, "SecretMissing"), HaveField("Message", Not(ContainSubstring(`"hook"`)))))
		}
		Expect(s.notes(ctx)).To(HaveExactElements(HaveField("Message", `Secret "hook" has no value for the key "secret"`)))
	})

	It("is known again by what its scheme vouches for", func(ctx context.Context) {
		now, one, two := s.clock.Now(), `{"n": 1}`, `{"n": 2}`
		keyed := func(key string) deliveries.Delivery { return with(deliveries.Bearer(one), "Idempotency-Key", key) }
		old := func(body string) deliveries.Delivery { return deliveries.GitLab("Push Hook", "", body) }
		for _, c := range []struct {
			webhook              string
			first, repeat, other deliveries.Delivery
		}{
			{"github", deliveries.GitHub("issues", one), deliveries.GitHub("push", one), deliveries.GitHub("issues", two)},
			{"gitlab", deliveries.GitLab("Push Hook", "a", one), deliveries.GitLab("Push Hook", "a", one),
				deliveries.GitLab("Push Hook", "b", one)},
			{"gitlab", old(one), old(one), old(two)},
			{"standard", deliveries.Standard("a", now, one), deliveries.Standard("a", now.Add(time.Minute), one),
				deliveries.Standard("b", now, one)},
			{"bearer", deliveries.Bearer(one), deliveries.Bearer(one), deliveries.Bearer("")},
			{"bearer", keyed("a"), keyed("a"), keyed("b")},
		} {
			first := s.send(ctx, c.webhook, c.first)
			Expect(first).To(answered(202, "Accepted"), c.webhook)
			Expect(s.send(ctx, c.webhook, c.repeat)).To(And(answered(202, "Duplicate"), HaveField("Run", first.Run)), c.webhook)
			Expect(s.send(ctx, c.webhook, c.other)).To(answered(202, "Accepted"), c.webhook)
		}
		Expect(s.starts(ctx)).To(HaveLen(12))
	})

	It("from GitHub may be a form, and starts nothing if it is a ping", func(ctx context.Context) {
		s.setRules("true", "body.issue.title")
		Expect(s.send(ctx, "github", deliveries.GitHub("ping", "{}"))).To(answered(200, "DeliveryIgnored"))
		form := url.Values{"payload": {deliveries.Payload("github-issues", "issue.title", "a+b & c")}}
		Expect(s.send(ctx, "github", deliveries.GitHub("issues", form.Encode()))).To(answered(202, "Accepted"))
		Expect(s.starts(ctx)).To(HaveExactElements(HaveField("Inputs", map[string]string{"x": "a+b & c"})))
	})

	type spec = v1alpha1.AgentWorkflowTemplateSpec
	DescribeTable("starts nothing, with a note, until the template is mended",
		func(ctx context.Context, when, x string, change func(*spec), status int, reason, message string) {
			sound := s.template.Load().DeepCopy().Spec
			s.setRules(v1alpha1.Expression(when), v1alpha1.Expression(x))
			if change != nil {
				s.edit(change)
			}
			d := deliveries.Bearer(fmt.Sprintf(`{"none": null, "ref": "--upload-pack=x", "list": [%s0], "long": %q}`,
				strings.Repeat("0,", 20), strings.Repeat("a", 600<<10)))
			said := HaveField("Message", ContainSubstring(message))
			Expect(s.send(ctx, "bearer", d)).To(And(answered(status, reason), said))
			Expect(s.starts(ctx)).To(BeEmpty())
			Expect(s.notes(ctx)).To(HaveExactElements(And(HaveField("Reason", reason), said)))

			s.edit(func(broken *spec) { *broken = sound })
			Expect(s.send(ctx, "bearer", d)).To(answered(202, "Accepted"))
		},
		Entry("when is false", "false", "1", nil, 200, "DeliveryIgnored", "when is false"),
		Entry("it is of another event", "body.issue.open", "1", nil, 200, "DeliveryIgnored", "no such key: issue"),
		Entry("suspended", "true", "1", func(s *spec) { s.Suspend = true }, 200, "Suspended", "suspended"),
		Entry("a costly expression", `body.list.all(a, body.list.all(b, !body.long.contains("b")))`, "1", nil, 422, "ExpressionFailed", "too costly"),
		Entry("a missing field", "true", "body.repo", nil, 422, "ExpressionFailed", "inputsFrom.x: no such key: repo"),
		Entry("a missing parameter", "true", "body.none", func(s *spec) { s.Parameters[0].Default = nil },
			422, "InvalidInputs", `parameter "x"`),
		Entry("an input that is too large", "true", "body.long", nil, 422, "InvalidInputs", "600 KiB"),
		Entry("a revision that Git would take for an option", "true", "body.ref", func(s *spec) {
			s.Workflow.Workspace.Git = &v1alpha1.GitSource{URL: "https://git.example.com/a.git", RevisionInput: "x"}
		}, 422, "InvalidInputs", "not the name of a Git branch"),
		Entry("a list that forEach cannot use", "true", "body.ref", func(s *spec) {
			s.Parameters[0].Default = new(v1alpha1.Text("[]"))
			s.Workflow.Tasks[0].ForEach = &v1alpha1.ForEach{Input: "x"}
		}, 422, "InvalidInputs", `takes its list from the input "x", which is not JSON`),
		Entry("no budget", "true", "1", func(s *spec) { s.Workflow.Budget.Tokens = 0 }, 503, "InvalidSpec", "budget"),
	)

	It("is refused past 25 MiB: by its headers alone, or else as soon as it has sent that much", func(ctx context.Context) {
		status := func(connection net.Conn) (string, error) { return bufio.NewReader(connection).ReadString('\n') }
		Expect(status(s.open(fmt.Sprint("Content-Length: ", webhookrules.MaxBody+1)))).To(HavePrefix("HTTP/1.1 413"))

		endless := s.open("Transfer-Encoding: chunked")
		chunk := fmt.Sprintf("%x\r\n%s\r\n", 1<<20, strings.Repeat(" ", 1<<20))
		go func() {
			for err := error(nil); err == nil; {
				_, err = io.WriteString(endless, chunk)
			}
		}()
		Expect(status(endless)).To(HavePrefix("HTTP/1.1 413"))

		largest := deliveries.GitHub("push", strings.Repeat(" ", webhookrules.MaxBody-2)+"{}")
		Expect(s.send(ctx, "github", largest)).To(answered(202, "Accepted"))
	})

	It("gets through to its webhook while strangers hold all of another's share", func(ctx context.Context) {
		for range 40 {
			s.open("Content-Length: 10")
		}
		Eventually(func() deliveries.Answer { return s.send(ctx, "github", deliveries.Delivery{}) }).Should(answered(429, "Busy"))
		Expect(s.send(ctx, "bearer", deliveries.Bearer("{}"))).To(answered(202, "Accepted"))
		Expect(s.starts(ctx)).To(HaveLen(1))
	})

	It("is refused in a flood, which neither forged nor repeated deliveries add to", func(ctx context.Context) {
		numbered := func(n int) deliveries.Delivery { return deliveries.Bearer(fmt.Sprint(n)) }
		var senders sync.WaitGroup
		for sender := range 10 {
			senders.Go(func() {
				defer GinkgoRecover()
				for n := sender; n < 1000; n += 10 {
					Expect(s.send(ctx, "bearer", deliveries.Delivery{})).To(answered(401, "Unauthorized"))
					Expect(s.send(ctx, "bearer", numbered(n))).To(answered(202, "Accepted"))
					Expect(s.send(ctx, "bearer", numbered(n))).To(answered(202, "Duplicate"))
				}
			})
		}
		senders.Wait()
		for n := 1000; n < 1120; n++ {
			Expect(s.send(ctx, "bearer", numbered(n))).To(answered(429, "TooManyDeliveries"))
		}
		Expect(s.starts(ctx)).To(HaveLen(1000))
		Expect(s.notes(ctx)).To(HaveLen(100))
		Expect(s.secretReads.Load()).To(BeNumerically("<", 500))

		s.clock.SetTime(s.clock.Now().Add(time.Second))
		Expect(s.send(ctx, "bearer", numbered(1000))).To(answered(202, "Accepted"))
	})
})
